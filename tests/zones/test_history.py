import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from affine import Affine
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource

import covercube
from covercube import InputError
from covercube.access import coverage, pixels, stores
from covercube.core.grid import Grid
from covercube.core.zones import Zones
from covercube.store import Variable
from covercube.zones.stage import run
from tests.outputs import PERCENT, fences
from tests.stores import albers, job_at, publish

GRID = albers((50, 70), tile=32)
SHAPES = {
    "across tiles": shapely.Point(33.3, 28.1).buffer(17.2),
    "overlapping": shapely.Polygon([(20.2, 5.1), (60.7, 12.3), (35.5, 44.9)]),
    "with a hole": shapely.box(2.5, 2.25, 18.1, 20.7) - shapely.Point(9, 9).buffer(3.3),
    "two parts": shapely.box(1.1, 40.2, 4.4, 47.7) | shapely.box(62.6, 1.5, 68.3, 6.2),
    "under a pixel": shapely.box(50.2, 40.3, 50.5, 40.7),
    "half off": shapely.box(60.5, 30.5, 79.5, 45.5),
    "off": shapely.box(90, 0, 95, 5),
}
RNG = np.random.default_rng(0)
COVER = np.where(RNG.random((4, 50, 70)) < 0.2, np.nan, RNG.uniform(0, 100, (4, 50, 70))).astype(np.float32)
COVER[:, 40, 50], COVER[1, :25, :25] = 33, np.nan
TYPES = RNG.choice([1, 4, 255], (50, 70)).astype(np.uint8)
VARIABLES = Variable("cover", attrs=PERCENT), Variable.of_classes("type", {1: "Downs", 4: "Ridges"}, static=True)


@pytest.fixture
def job(tmp_path, runner):
    fences(SHAPES, GRID).to_file(tmp_path / "paddocks.gpkg")
    with job_at(tmp_path / "out", runner) as job:
        publish(job, {"cover": COVER[:3], "type": TYPES}, grid=GRID, variables=VARIABLES)
        yield job


def zones(job, **settings):
    outcome = run(job, Zones(path=f"{job.output}/../paddocks.gpkg", **settings))
    return outcome, covercube.open(job.output.url, "zones")


def extracted(image, figures):
    source = NumPyRasterSource(image.astype(float), *GRID.geobox.boundingbox)
    return exact_extract(source, fences(SHAPES, GRID)[:-1], figures, output="pandas").to_numpy(float)


@pytest.mark.parametrize("block", [4096, 16])
def test_figures_equal_exactextracts(job, monkeypatch, block):
    monkeypatch.setattr(coverage, "_BLOCK", block)
    outcome, table = zones(job)
    assert "1 off the grid, such as 'off'" in outcome.summary
    for image, (_, rows) in zip(COVER, table.groupby("time"), strict=False):
        assert list(rows["zone"]) == list(SHAPES)[:-1]
        count, mean = extracted(image, ["count", "mean"]).T
        np.testing.assert_allclose(rows[["valid_hectares", "mean"]].T, [0.09 * count, mean], 1e-5)
        for threshold in (50, 70):
            (below,) = extracted(np.where(np.isnan(image), np.nan, image < threshold), ["mean"]).T
            np.testing.assert_allclose(rows[f"share_below_{threshold}"], below, 1e-5)
            np.testing.assert_allclose(rows[f"hectares_below_{threshold}"], 0.09 * count * below, 1e-5)
    levels = extracted(COVER[0], [f"quantile(q={level})" for level in (0.05, 0.25, 0.5, 0.75, 0.95)])
    first = table[table["time"] == "2000-03-01"]
    np.testing.assert_allclose(first[["p05", "p25", "p50", "p75", "p95"]], levels, 1e-5)
    np.testing.assert_allclose(first["hectares"], [0.09 * shape.area for shape in SHAPES.values()][:-1], 1e-5)


def test_class_areas_equal_exactextracts(job):
    zones(job)
    table = covercube.open(job.output.url, "zone_classes")
    found = table[table["name"] == "Ridges"].set_index("zone").reindex(list(SHAPES)[:-1])
    hectares, share = extracted(np.where(TYPES == 255, np.nan, TYPES == 4), ["sum", "mean"]).T * [[0.09], [1]]
    np.testing.assert_allclose(found[["hectares", "share"]].fillna(0).T, np.nan_to_num([hectares, share]), 1e-5)


def test_hectares_and_means_are_by_true_area_on_a_grid_in_degrees(tmp_path, runner):
    grid = Grid("EPSG:4326", Affine(1, 0, 10, 0, -1, 70), (60, 4))
    fences({"strip": shapely.box(0, 0, 4, 60)}, grid).to_file(tmp_path / "paddocks.gpkg")
    with job_at(tmp_path / "out", runner) as job:
        publish(job, {"north": np.indices(grid.shape)[0] < 30.0}, grid=grid)
        (row,) = zones(job)[1].to_dict("records")
    areas = [shapely.box(10, south, 14, 70).segmentize(0.01) for south in (10, 40)]
    whole, north = (pyproj.Geod(ellps="WGS84").geometry_area_perimeter(area)[0] / 1e4 for area in areas)
    assert (row["hectares"], row["mean"]) == pytest.approx((whole, north / whole), 1e-5)


def test_a_later_run_measures_only_what_changed_and_equals_a_fresh_one(job, monkeypatch):
    zones(job)
    assert zones(job)[0].computed == 0
    cover, read = COVER.copy(), []
    cover[0] /= 2
    publish(job, {"cover": cover, "type": TYPES}, grid=GRID, variables=VARIABLES)
    array = type(job.open("cube").array("cover"))
    original = array.read_stored
    monkeypatch.setattr(array, "read_stored", lambda self, steps, at: read.extend(steps) or original(self, steps, at))
    _, table = zones(job)
    assert set(read) == {0, 3}
    pd.testing.assert_frame_equal(table, zones(replace(job, overwrite=True))[1])
    assert table["time"].nunique() == 4


def test_moved_fences_new_names_and_new_thresholds_reach_the_table(job, tmp_path):
    zones(job)
    fences({"=moved": shapely.box(50, 40, 51, 41)}, GRID).to_file(tmp_path / "paddocks.gpkg")
    assert set(zones(job)[1]["mean"]) == {33}
    table = zones(job, thresholds={"cover": [33, 33.5]}, layers="cover")[1]
    assert table[["share_below_33", "share_below_33.5"]].drop_duplicates().to_numpy().tolist() == [[0, 1]]
    assert set(pd.read_csv(tmp_path / "out/tables/zones.csv")["zone"]) == {"'=moved"}
    assert not (tmp_path / "out/tables/zone_classes.csv").exists()


def test_a_store_of_an_earlier_grid_is_left_out(job):
    publish(job, {"quantile": COVER}, grid=replace(GRID, crs="EPSG:32655"), store="benchmark")
    assert set(zones(job)[1]["store"]) == {"cube"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": "covr"}, "zones.layers: cube.zarr has no layer 'covr'"),
        ({"thresholds": {"cover": 150}}, "150 is outside its range, 0 to 100"),
        ({"thresholds": {"type": 2}}, "holds classes"),
        ({"group": "owner"}, "has no column 'owner'"),
    ],
)
def test_a_bad_setting_is_named_and_the_tables_stay(job, settings, message):
    before = zones(job)[1]
    with pytest.raises(InputError, match=message):
        zones(job, **settings)
    outcome, after = zones(job)
    assert outcome.computed == 0
    pd.testing.assert_frame_equal(before, after)


@pytest.mark.parametrize(
    ("module", "limits", "message"),
    [(stores, {"MOST_ROWS": 27}, "28 rows"), (pixels, {"LARGEST": 900}, "'across tiles' covers more")],
)
def test_zones_past_a_limit_are_refused(job, monkeypatch, module, limits, message):
    for name, value in limits.items():
        monkeypatch.setattr(module, name, value)
    with pytest.raises(InputError, match=message):
        zones(job)


@pytest.mark.parametrize(("units", "scale", "refused"), [("", 0.01, True), ("%", 1, True), ("", 1, False)])
def test_a_threshold_in_the_wrong_units_is_refused_without_a_valid_range(tmp_path, runner, units, scale, refused):
    fences(SHAPES, GRID).to_file(tmp_path / "paddocks.gpkg")
    with job_at(tmp_path / "out", runner) as job:
        publish(job, {"v": COVER * scale}, grid=GRID, variables=[Variable("v", attrs={"units": units})])
        with pytest.raises(InputError, match="300 is outside its range") if refused else nullcontext():
            zones(job, thresholds={"v": 300})
    assert (tmp_path / "out/tables/zones.csv").exists() != refused


def test_western_zones_are_found_on_a_grid_that_counts_to_360(tmp_path, runner):
    grid = Grid("EPSG:4326", Affine(10, 0, 0, 0, -10, 10), (1, 36))
    boxes = [shapely.box(west, 2, west + 4, 4) for west in (-58, -2, 143)]
    geopandas.GeoSeries(boxes, crs=4326).to_file(tmp_path / "paddocks.gpkg")
    with job_at(tmp_path / "out", runner) as job:
        publish(job, {"column": np.arange(36, dtype=np.float32).reshape(1, 1, 36)}, grid=grid)
        assert zones(job)[1]["mean"].tolist() == pytest.approx([30, 17.5, 14])
    assert covercube.query(tmp_path / "out", boxes[0])["mean"].tolist() == [30]


def test_an_up_to_date_stage_loads_no_kernel(job, tmp_path):
    zones(job)
    script = """
import sys
from covercube.core.location import Location
from covercube.core.zones import Zones
from covercube.job import Job
from covercube.zones.stage import run
outcome = run(Job(Location(sys.argv[1] + "/out"), None, None, "{}"), Zones(path=sys.argv[1] + "/paddocks.gpkg"))
print(outcome.computed, {"numba", "exactextract", "distributed", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "0 set()"
