"""Pitfalls 1 to 7: what the stored numbers mean. Also reducers, masks and amounts."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from covercube import InputError
from covercube.cube import composite
from tests.rasters import CLEAR, CLOUD, FILL, SEASON, catalog, cubed, flat, grids, item, netcdf, tif

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN|Mean of empty")

LANDSAT = {"scale": 2.75e-5, "offset": -0.2, "nodata": 0}
QA = {"asset": "qa", "reject_bits": [0, 3], "nodata": 1}
NDVI = {"ndvi": {"expr": "(nir - red) / (nir + red)"}}
DAY = "2020-04-01T00:10:00Z"


@pytest.mark.parametrize("declared", ["catalog", "catalog 1.1", "recipe", "file", "all three"])
def test_pitfall_01_scale_and_offset_apply_exactly_once(tmp_path, declared):
    in_catalog = LANDSAT if declared in ("catalog", "all three") else None
    scene = item(tmp_path, "a", DAY, {"red": flat(10909), "nir": flat(18182)}, bands=in_catalog)
    for asset, value in zip(scene["assets"].values(), (10909, 18182), strict=True):
        if declared in ("file", "all three"):
            tif(asset["href"], flat(value), scales=[2.75e-5], offsets=[-0.2])
        if declared == "catalog 1.1":
            asset["bands"] = [{"raster:scale": 2.75e-5, "raster:offset": -0.2}]
    band = LANDSAT if declared in ("recipe", "all three") else {}
    source = {"stac": catalog(tmp_path, [scene]), "bands": {"red": band, "nir": band, **NDVI}}
    cube = cubed(tmp_path, source, {"sr": "s", "ndvi": "s.ndvi"})
    assert_allclose([cube.sr_red.mean(), cube.sr_nir.mean(), cube.ndvi.mean()], [0.1, 0.3, 0.5], atol=3e-5)


def test_an_offset_alone_on_a_packed_file_is_refused(tmp_path):
    path = tif(tmp_path / "t.tif", flat(10), scales=[0.5], offsets=[280])
    with pytest.raises(InputError, match="own offset"):
        cubed(tmp_path, {"files": path, "bands": {"t": {"offset": -273.15}}})


def test_pitfall_02_fill_and_uncovered_pixels_stay_missing(tmp_path):
    ndvi = flat(5000, "int16")
    ndvi[0, :2] = -3000, 0
    tif(tmp_path / "a_20200401.ndvi.tif", ndvi)
    tif(tmp_path / "a_20200401.qa.tif", flat(0, "int8"))
    source = {
        "files": f"{tmp_path}/a_{{time:%Y%m%d}}.{{asset}}.tif",
        "bands": {"ndvi": {"scale": 1e-4, "nodata": -3000}},
        "mask": {"asset": "qa", "keep": [0]},
    }
    wider = {"bounds": [563085, -2406105, 563385, -2405985], "crs": "EPSG:32655"}
    cube = cubed(tmp_path, source, area=wider)
    assert_allclose(cube.v[0, 0], [np.nan, 0, 0.5, 0.5, 0.5, 0.5, *[np.nan] * 4])
    assert cube.v_count[0, 0].values.tolist() == [0, 1, 1, 1, 1, 1, 0, 0, 0, 0]


def test_pitfall_03_unsigned_bands_do_not_wrap(tmp_path):
    scene = item(tmp_path, "a", DAY, {"red": np.uint16([[3000, 0]]), "nir": np.uint16([[1000, 0]])})
    source = {"stac": catalog(tmp_path, [scene]), "bands": {"red": {}, "nir": {}, **NDVI}}
    cube = cubed(
        tmp_path, source, {"v": "s.ndvi", "sr": "s", "after": {"expr": "(sr_nir - sr_red) / (sr_nir + sr_red)"}}
    )
    assert_array_equal([cube.v[0, 0], cube.after[0, 0]], [[-0.5, np.nan]] * 2)


def test_pitfall_04_each_scene_is_masked_with_its_own_qa_before_merging(tmp_path):
    north = {"red": np.uint16([[0, 100, 100, 100]]), "qa": np.uint16([[FILL, CLEAR, CLOUD, CLOUD]])}
    south = {"red": np.uint16([[200, 0, 200, 0]]), "qa": np.uint16([[CLEAR, FILL, CLEAR, FILL]])}
    scenes = [item(tmp_path, name, DAY, assets) for name, assets in (("north", north), ("south", south))]
    cube = cubed(tmp_path, {"stac": catalog(tmp_path, scenes), "bands": {"red": {"nodata": 0}}, "mask": QA})
    assert_array_equal(cube.v[0, 0], [200, 100, 200, np.nan])


def test_pitfall_05_a_mask_from_another_product_is_paired_by_scene(tmp_path):
    def scene(collection, day, assets):
        fields = {"collection": collection, "platform": "landsat-8", "odc:region_code": "091086"}
        return item(tmp_path, f"{collection}-{day}", f"2020-04-{day}T00:10:00Z", assets, **fields)

    scenes = [
        scene("ga_ls_fc_3", "01", {"bs": flat(30, "uint8", (1, 5))}),
        scene("ga_ls_wo_3", "01", {"water": np.uint8([[0, 1, 16, 64, 128]])}),  # dry, edge, steep, cloud, wet
        scene("ga_ls_fc_3", "17", {"bs": flat(90, "uint8", (1, 5))}),  # its mask is not out yet
    ]
    source = {"use": "dea-fractional-cover", "stac": {"url": catalog(tmp_path, scenes)}}
    assert_array_equal(cubed(tmp_path, source, {"v": "s.cover"}).v[0, 0], [70, np.nan, 70, np.nan, np.nan])


@pytest.mark.parametrize("reduce", ["geomedian", "medoid"])
def test_pitfall_06_identical_observations_give_that_observation(tmp_path, reduce):
    assets = {"red": np.int16([[10909, -999]]), "nir": np.int16([[18182, -999]])}
    scenes = [item(tmp_path, f"s{day}", f"2020-04-0{day}T00:10:00Z", assets) for day in range(1, 6)]
    band = {**LANDSAT, "nodata": -999}
    source = {"stac": catalog(tmp_path, scenes), "bands": {"red": band, "nir": band}}
    cube = cubed(tmp_path, source, {"v": {"from": "s", "reduce": reduce}}, time=SEASON)
    assert_allclose([cube.v_red[0, 0], cube.v_nir[0, 0]], [[0.1, np.nan], [0.3, np.nan]], atol=1e-5)
    assert cube.v_count[0, 0].values.tolist() == [5, 0]


@pytest.mark.parametrize("time", ["time", "valid_time"])
def test_pitfall_07_running_totals_are_taken_at_the_next_midnight(tmp_path, time):
    hours = pd.date_range("2020-03-31T00", "2020-05-01T00", freq="h")
    daily = np.where(hours > "2020-04-01T00", 1.0, 9.0)  # the last day of March is much wetter
    netcdf(tmp_path / "era/tp.nc", grids(hours, time=time, tp=daily * ((hours.hour - 1) % 24 + 1) / 1000))
    source = {"use": "era5-land", "grids": str(tmp_path / "era")}
    layers = {"total": {"from": "s.rain", "reduce": "sum"}, "wettest": {"from": "s.rain", "reduce": "max"}}
    cube = cubed(tmp_path, source, layers, time={"step": "month"})
    assert_allclose(
        [cube.total.squeeze(), cube.wettest.squeeze()], np.full((2, 2, 2), [[[30 * 24]], [[24]]]), rtol=1e-6
    )


@pytest.fixture
def series(tmp_path):
    """Nine scenes with gaps, as a source and as the array that they hold."""
    rng = np.random.default_rng(1)
    stack = rng.integers(1, 6, (9, 70, 90)).astype("int16")
    stack[rng.random(stack.shape) < 0.4] = -1
    for day, image in zip((1, 2, 5, 9, 10, 16, 20, 27, 29), stack, strict=True):
        tif(tmp_path / f"2020-04-{day:02}.tif", image, nodata=-1, tiled=True, blockxsize=16, blockysize=16)
    return {"files": f"{tmp_path}/{{time:%Y-%m-%d}}.tif", "every": "scene"}, np.where(stack < 0, np.nan, stack)


@pytest.mark.parametrize("memory", [composite.MEMORY, 1])
def test_reducers_equal_numpy_however_little_memory_there_is(tmp_path, series, monkeypatch, memory):
    monkeypatch.setattr(composite, "MEMORY", memory)
    source, stack = series
    count = (~np.isnan(stack)).sum(axis=0)
    running = {"mean": np.nanmean, "min": np.nanmin, "max": np.nanmax, "sum": np.nansum}
    ranked = {"median": np.nanmedian, "p10": lambda values, axis: np.nanpercentile(values, 10, axis)}
    for reducers in (running, ranked):
        cube = cubed(
            tmp_path, source, {name: {"from": "s", "reduce": name, "min_count": 3} for name in reducers}, time=SEASON
        )
        for name, reducer in reducers.items():
            assert_allclose(cube[name][0], np.where(count >= 3, reducer(stack, axis=0), np.nan), rtol=1e-6)
            assert_array_equal(cube[f"{name}_count"][0], count)


def test_mode_is_stored_as_classes(tmp_path, series):
    source, stack = series
    cube = cubed(tmp_path, source, {"v": {"from": "s", "classes": dict(enumerate("abcde", 1))}}, time=SEASON)
    assert_array_equal(cube.v[0], stats.mode(stack, nan_policy="omit").mode)
    assert (cube.v.encoding["dtype"], cube.v.flag_meanings) == (np.uint8, "a b c d e")


def test_cloud_is_buffered_across_tiles_but_fill_is_not(tmp_path):
    qa = flat(CLEAR, shape=(40, 40))
    qa[15, 16] = qa[0, 39] = CLOUD
    qa[30] = FILL
    source = {"stac": catalog(tmp_path, [item(tmp_path, "a", DAY, {"value": flat(7, shape=qa.shape), "qa": qa})])}
    cube = cubed(tmp_path, source | {"mask": {**QA, "buffer": 3}}, grid={"tile": 16})
    assert_array_equal(cube.v[0].isnull(), (ndimage.distance_transform_edt(qa != CLOUD) <= 3) | (qa == FILL))


@pytest.mark.parametrize(
    ("step", "units", "value", "total"),
    [
        ("D", "mm", 2, 184),
        ("MS", "mm", 2, 6),
        ("ME", "mm/month", 2, 6),
        ("MS", "mm/day", 2, 184),
        ("6h", "kg m-2 s-1", 2 / 86400, 184),
        ("16D", "mm d-1", 2, 184),
    ],
)
def test_a_sum_is_the_periods_amount(tmp_path, step, units, value, total):
    path = netcdf(
        tmp_path / "r.nc", grids(pd.date_range("2020-01-01", "2020-07-01", freq=step), rain=value, units=units)
    )
    cube = cubed(tmp_path, {"grids": path}, {"v": {"from": "s", "reduce": "sum"}}, time=SEASON)
    assert_allclose(cube.v, total, rtol=1e-6)
    assert cube.v.units == ("kg m-2" if "kg" in units else "mm")


def test_summing_scenes_of_unknown_length_is_refused(tmp_path, series):
    with pytest.raises(InputError, match="`every: day`"):
        cubed(tmp_path, {"files": series[0]["files"]}, {"v": {"from": "s", "reduce": "sum"}}, time=SEASON)


def test_decadal_climate_layers_equal_pandas(tmp_path):
    days = pd.date_range("1990-01-01", "1999-12-31")
    rng = np.random.default_rng(0)
    weather = pd.DataFrame({"rain": rng.gamma(0.3, 4, len(days)), "t": 15 * np.cos(days.dayofyear / 58.1) + 3}, days)
    source = {"grids": netcdf(tmp_path / "w.nc", grids(days, **weather)), "bands": {"rain": {}, "t": {}}}
    layers = {
        "rain": {"from": "s.rain", "reduce": "sum", "per": "year"},
        "warmth": {"from": "s.t", "reduce": "degree_days", "per": "year"},
        "k": {"expr": "rain / (0.1 * warmth)"},
        "t": {"from": "s.t", "reduce": "mean", "by": "month"},
        "summer": {"from": "s.rain", "reduce": "sum", "months": [6, 7, 8], "per": "year"},
    }
    cell = cubed(tmp_path, source, layers, time={"step": "decade"}).isel(time=0, x=0, y=0)
    rain, warmth = weather.rain.sum() / 10, weather.t.clip(0).sum() / 10
    assert_allclose([cell.rain, cell.warmth, cell.k], [rain, warmth, rain / (0.1 * warmth)], rtol=1e-5)
    assert_allclose([cell[f"t_{month:02}"] for month in range(1, 13)], weather.t.groupby(days.month).mean(), rtol=1e-5)
    assert_allclose(cell.summer, weather.rain[days.month.isin([6, 7, 8])].sum() / 10, rtol=1e-5)


def test_sources_are_pooled_and_static_maps_follow_their_eras(tmp_path):
    tif(tmp_path / "old.tif", flat(1))
    tif(tmp_path / "new.tif", flat(2))
    sources = {
        "old": {"files": f"{tmp_path}/old.tif", "last": 1999},
        "new": {"files": f"{tmp_path}/new.tif", "first": 2000},
    }
    layers = {"soil": {"from": ["old", "new"]}}
    cube = cubed(tmp_path, None, layers, sources=sources, time={"periods": [1985, 1999, 2003]})
    assert cube.soil[:, 0, 0].values.tolist() == [1, 1, 2]


def test_values_outside_the_expected_range_stop_the_run(tmp_path):
    source = {"files": tif(tmp_path / "c.tif", flat(143, "uint8")), "bands": {"bare": {"expect": [0, 100]}}}
    with pytest.raises(InputError, match=r"c\.tif holds values near 143, where 0 to 100"):
        cubed(tmp_path, source)
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(tmp_path / "out/cube.zarr")
