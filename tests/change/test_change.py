from dataclasses import replace
from datetime import date

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from pyproj import Geod
from sklearn.metrics import cohen_kappa_score

import covercube
from covercube import InputError
from covercube.change.section import Change
from covercube.change.stage import foresee, run
from covercube.core.grid import Grid
from covercube.core.periods import Period
from covercube.core.zones import Zones
from covercube.prospect import Prospect
from covercube.store import Variable
from tests.rasters import flat, recipe, tif
from tests.stores import albers, job_at, publish

CLASSES = {1: "Meadow", 2: "Steppe", 5: "Desert", 9: "Water"}
YEARS = [Period(date(year, 1, 1), 12) for year in (1985, 1991, 1992, 2003)]
GAP = np.nan


@pytest.fixture
def job(tmp_path, runner):
    with job_at(tmp_path, runner) as job:
        yield job


def change(job, maps, classes=CLASSES, grid=None, **settings):
    variables, grid = [Variable.of_classes("types", classes)], grid or albers(maps.shape[1:], tile=16)
    publish(job, {"types": maps}, grid=grid, times=YEARS[: len(maps)], variables=variables)
    return run(job, Change(of="types", **settings))


def table(job, name):
    return pd.read_csv(f"{job.output}/tables/{name}.csv")


def patchy(codes=tuple(CLASSES), shape=(23, 40)):
    rng = np.random.default_rng(0)
    coarse = rng.choice([*codes, GAP], (4, shape[0], shape[1] // 4)).repeat(4, 2)
    return np.where(rng.random(coarse.shape) < 0.5, coarse[0], coarse)


def test_years_without_a_map_are_passed_over(tmp_path):
    for year, code in {2013: 1, 2016: 2, 2019: 5}.items():
        tif(tmp_path / f"{year}.tif", flat(code, "uint8"))
    source = {"files": f"{tmp_path}/{{time:%Y}}.tif", "bands": {"use": {"classes": CLASSES}}}
    time = {"start": 2012, "end": 2020, "step": "year"}
    outcome = covercube.change(recipe(tmp_path, source, time=time, change={"of": "v", "by": 2016}))
    assert outcome.summary.startswith("3 maps from 2013 to 2019; 100.0%")
    moves = covercube.open(tmp_path / "out", "tables/transitions")
    found = [(row["start"].year, row["end"].year, row["from"], row["to"]) for _, row in moves.iterrows()]
    assert found == [(2013, 2016, 1, 2), (2016, 2019, 2, 5), (2013, 2019, 1, 5)]
    assert covercube.open(tmp_path / "out", "tables/stability")["name"].tolist() == ["Steppe"]
    assert (outcome.store.dataset()["first_change"] == np.datetime64("2016-01-01")).all()


def test_a_period_with_no_class_anywhere_is_passed_over_whatever_made_the_layer(job):
    maps = patchy()
    maps[1] = GAP
    maps[2, :20] = GAP  # only the last row of tiles has this map
    assert change(job, maps).summary.startswith("3 maps from 1985 to 2003")
    assert table(job, "agreement")["end"].tolist() == ["1992-01-01", "2003-01-01", "2003-01-01"]
    maps[2:] = GAP
    with pytest.raises(InputError, match="has a class in 1 of its 4 periods"):
        change(job, maps)


def test_each_history_gives_its_changes_and_a_gap_is_never_one(job):
    histories = [
        ([1, 1, 1, 1], 0, "NaT", "NaT", 0),
        ([1, GAP, 1, GAP], 0, "NaT", "NaT", 0),
        ([1, GAP, 2, 2], 1, "1992", "1992", -1),
        ([GAP, 5, 5, 2], 1, "2003", "2003", 1),
        ([2, 1, 2, 2], 2, "1991", "1992", 0),
        ([1, 2, 5, 9], 3, "1991", "2003", GAP),
        ([GAP, 2, GAP, GAP], GAP, "NaT", "NaT", GAP),
        ([GAP] * 4, GAP, "NaT", "NaT", GAP),
    ]
    maps, changes, first, last, direction = zip(*histories, strict=True)
    change(job, np.transpose(maps)[:, None], order=["meadow", 2, "Desert"])
    found = xr.open_zarr(f"{job.output}/change.zarr", chunks=None).isel(y=0)
    np.testing.assert_array_equal(found.changes, changes)
    np.testing.assert_array_equal(found.category, changes)
    np.testing.assert_array_equal(found.first_change, np.array(first, "M8[ns]"))
    np.testing.assert_array_equal(found.last_change, np.array(last, "M8[ns]"))
    np.testing.assert_array_equal(found.direction, direction)
    assert table(job, "change_categories")["pixels"].tolist() == [2, 2, 1, 1]
    stability = table(job, "stability")[["name", "changes", "pixels"]].to_numpy().tolist()
    assert stability == [["Meadow", 0, 2], ["Steppe", 1, 2], ["Steppe", 2, 1], ["Water", 3, 1]]
    overall = table(job, "directions").query("start < '1986' and end > '2003'").set_index("direction")["pixels"]
    assert overall.to_dict() == {"degraded": 1, "other change": 1, "unchanged": 2}


@pytest.mark.parametrize("codes", [(1, 2, 5, 9), (-4, 0, 311, 70000)])
def test_tables_equal_plain_counts(job, codes):
    maps = patchy(codes)
    change(job, maps, dict(zip(codes, "abcd", strict=True)), by=1991)
    transitions, net = table(job, "transitions"), table(job, "net_change")
    assert list(transitions)[:6] == ["start", "end", "from", "to", "pixels", "hectares"]
    agreement = table(job, "agreement").to_dict("records")
    for (start, end), scores in zip([(0, 1), (1, 2), (2, 3), (0, 3)], agreement, strict=True):
        pairs = pd.DataFrame({"from": maps[start].ravel(), "to": maps[end].ravel()}).dropna().astype(int)
        when = f"start == '{YEARS[start].start}' and end == '{YEARS[end].start}'"
        assert transitions.query(when).set_index(["from", "to"])["pixels"].to_dict() == pairs.value_counts().to_dict()
        grown = pairs["to"].value_counts() - pairs["from"].value_counts()
        assert net.query(when).set_index("class")["net"].to_dict() == pytest.approx((0.09 * grown).to_dict())
        assert scores["kappa"] == pytest.approx(cohen_kappa_score(pairs["from"], pairs["to"]), abs=1e-6)
    assert table(job, "areas")["pixels"].tolist() == [(one == code).sum() for one in maps for code in codes]
    comparable = maps[1][(~np.isnan(maps)).sum(0) > 1]
    assert table(job, "stability").groupby("class")["pixels"].sum().tolist() == [(comparable == c).sum() for c in codes]


def test_hectares_are_true_on_a_geographic_grid(job):
    maps = np.ones((2, 40, 20))
    maps[:, 20:] = 2
    change(job, maps, grid=Grid("EPSG:4326", Affine(0.5, 0, 10, 0, -0.5, 70), (40, 20), 16))
    boxes = (shapely.box(10, south, 20, south + 10).segmentize(0.01) for south in (60, 50))
    expected = [Geod(ellps="WGS84").geometry_area_perimeter(box)[0] / 1e4 for box in boxes]
    assert table(job, "areas")["hectares"].tolist() == pytest.approx(expected * 2, rel=1e-6)


def test_zones_get_exact_fractions_and_their_tables_go_with_them(job, tmp_path):
    maps, grid = patchy(), albers((23, 40), tile=16)
    outlines = [shapely.Point(grid.transform @ centre).buffer(250) for centre in ((14, 12), (22, 13))]
    zones = geopandas.GeoDataFrame({"NAME": ["=1+1", "Río"]}, geometry=outlines, crs=grid.crs)
    zones.to_file(tmp_path / "zones.gpkg")
    change(replace(job, zones=Zones(path=tmp_path / "zones.gpkg", id="NAME")), maps)
    cleared = NumPyRasterSource(
        ((maps[0] == 1) & (maps[3] == 2)).astype(float), *grid.geobox.boundingbox, srs_wkt=zones.crs.to_wkt()
    )
    expected = exact_extract(cleared, zones, "sum", output="pandas")["sum"]
    found = table(job, "zone_transitions").query("start < '1986' and end > '2003' and `from` == 1 and to == 2")
    assert found["zone"].tolist() == ["'=1+1", "Río"]
    assert found["hectares"].tolist() == pytest.approx((0.09 * expected).tolist(), rel=1e-5)
    change(job, maps)
    assert not list((tmp_path / "tables").glob("zone_*"))


def test_only_new_maps_or_settings_cause_work(job, tmp_path):
    maps = patchy()
    first = change(job, maps[:3])
    again = change(job, maps[:3])
    assert (again.computed, again.summary, again.tables) == (0, first.summary, first.tables)
    assert "4 maps from 1985 to 2003" in change(job, maps).summary
    assert change(job, maps, order=[1, 2]).computed
    (tmp_path / "tables/areas.csv").unlink()
    change(job, maps, order=[1, 2])
    assert len(table(job, "areas")) == 16


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"of": "cover"}, "measurements, not classes"),
        ({"of": "soil"}, "one map"),
        ({}, "Add a `classify` section"),
        ({"of": "types", "order": ["Medow", "Desert"]}, "Did you mean 'Meadow'"),
        ({"of": "types", "order": ["Meadow", 1]}, "twice"),
        ({"of": "types", "by": 1990}, "no map starts in 1990"),
    ],
)
def test_bad_settings_are_named(job, settings, message):
    variables = [Variable.of_classes("types", CLASSES), Variable.of_classes("soil", CLASSES, static=True)]
    publish(job, {"types": patchy(), "cover": patchy(), "soil": patchy()[0]}, times=YEARS, variables=variables)
    for function, given in ((run, job), (foresee, Prospect(job.open("cube"), job.output))):
        with pytest.raises(InputError, match=message):
            function(given, Change(**settings))


def test_plum_island(samples, tmp_path):
    folder = samples / "plum-island"
    covercube.change(
        {
            "output": tmp_path,
            "time": {"periods": [1985, 1991, 1999]},
            "sources": {"maps": {"files": f"{folder}/lu_pie_{{time:%Y}}.tif", "bands": {"use": {"categorical": True}}}},
            "layers": {"use": "maps.use"},
            "change": {"of": "use"},
        }
    )
    overall = pd.read_csv(tmp_path / "tables/transitions.csv").query("start < '1986' and end > '1999'")
    matrix = overall.pivot(index="from", columns="to", values="pixels").to_numpy().tolist()
    assert matrix == [[44107, 4250, 656], [11, 36957, 154], [1259, 2248, 23921]]
    with rasterio.open(folder / "lu_pie_1985.tif") as source:
        assert overall["hectares"].sum() == pytest.approx(113_563 * np.prod(source.res) / 1e4, rel=1e-4)
