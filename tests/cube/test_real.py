"""Real files against calculations that share no code with the cube."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.warp import Resampling, reproject

import covercube
from tests.rasters import cubed, grids, months, netcdf, recipe

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")


def read(path):
    with rasterio.open(path) as file:
        return file.read().squeeze().astype(float)


def test_mohinora_gives_99_seasons_equal_to_xarray(tmp_path, samples):
    folder = samples / "mohinora-modis-ndvi"
    source = {
        "files": f"{folder}/*/MOD13Q1.A{{time:%Y%j}}.*.{{asset}}.tif",
        "bands": {"ndvi": {"asset": "250m_16_days_NDVI", "scale": 0.0001, "nodata": -32768}},
        "mask": {"asset": "250m_16_days_pixel_reliability", "keep": [0, 1]},
    }
    cube, stack = cubed(tmp_path, source), xr.load_dataset(folder / "mohinora_mod13q1.nc")
    seasons = (
        (stack.ndvi.where(stack.pixel_reliability.isin([0, 1])) * 1e-4)
        .sel(time=slice("2000-03", "2024-11"))
        .resample(time="QS-DEC")
    )
    assert cube.v.shape == (99, 54, 88)
    assert_allclose(cube.v, seasons.median(), atol=1e-6)
    assert_array_equal(cube.v_count, seasons.count())
    assert_allclose(cube.x, stack.x, atol=1e-3, rtol=0)


def test_gpcp_rain_is_integrated_onto_the_offset_gimms_grid(tmp_path, samples):
    folder = samples / "australia-gimms-gpcp"
    sources = {"gimms": {"grids": f"{folder}/gimms_ndvi_regular.nc"}, "gpcp": {"grids": f"{folder}/gpcp*.nc"}}
    cube = cubed(tmp_path, None, {"ndvi": "gimms", "rain": {"from": "gpcp", "reduce": "sum"}}, sources=sources)
    assert (months(cube)[0], months(cube)[-1]) == ("1982-03", "2010-09")
    assert cube.rain.sel(time="2008-12-01").sel(x=146.25, y=-21.25, method="nearest") == pytest.approx(641.6, abs=0.05)
    assert_allclose(cube.ndvi[0], xr.load_dataset(sources["gimms"]["grids"]).ndvi[2:5].median("time"), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "month", "red"), [("LC08*098084*", "2021-05", 4), ("LE07*", "2021-04", 3), ("LT05*", "1998-03", 3)]
)
def test_landsat_scenes_of_each_sensor(tmp_path, samples, name, month, red):
    """The Landsat 7 scene is named for 31 March, and was taken on the morning of 1 April."""
    (folder,) = (samples / "landsat-c2l2-scenes").glob(name)
    cube = cubed(tmp_path, {"use": "usgs-landsat", "files": str(folder)}, {"v": "s.red"}, time={"step": "month"})
    numbers, qa = (read(next(folder.glob(f"*_{asset}.TIF"))) for asset in (f"SR_B{red}", "QA_PIXEL"))
    expected = np.where((qa % 64 == 0) & (numbers > 0), numbers * 2.75e-5 - 0.2, np.nan)
    assert months(cube) == [month]
    assert np.isfinite(expected).any()
    assert_allclose(cube.v[0], expected, atol=1e-6)


def test_mod09a1_state_flags(tmp_path, samples):
    folder = samples / "modis-mod09a1"
    cube = cubed(tmp_path, {"use": "modis-09a1", "files": f"{folder}/{{asset}}.tif", "first": None}, {"v": "s.nir"})
    state = read(folder / "sur_refl_state_500m.tif").astype(int)
    clear = np.isin(state & 3, [0, 3]) & (state & (4 | 1024 | 4096) == 0) & (state >> 8 & 3 != 3)
    assert 0.5 < clear.mean() < 4756 / 4818
    assert_allclose(cube.v, np.where(clear, read(folder / "sur_refl_b02.tif") / 1e4, np.nan), rtol=1e-6)


def test_era5_files_with_their_own_packings_and_a_global_0_to_360_grid(tmp_path, samples):
    folder, december = samples / "era5-layout", {"start": "2022-12", "end": "2022-12", "step": "month"}
    source = {"grids": f"{folder}/*_UK_*.nc", "bands": {"t2m": {}, "tp": {}}}
    layers = {
        "t": {"from": "s.t2m", "reduce": "mean"},
        "p": {"from": "s.tp", "reduce": "max"},
        "total": {"from": "s.tp", "reduce": "sum"},
    }
    cube = cubed(tmp_path, source, layers, time=december)
    hours = {name: [xr.load_dataarray(path)[0] for path in folder.glob(f"{name}_UK*")] for name in ("t2m", "pr")}
    assert_allclose(cube.t[0], np.mean(hours["t2m"], axis=0), rtol=1e-6)
    assert_allclose(cube.p[0], np.max(hours["pr"], axis=0), atol=1e-8)
    assert cube.total.isnull().all()  # four hours are not a month
    world = cubed(tmp_path, {"grids": f"{folder}/era5_2t_1.nc"}, area=[-50, -10, 50, 50])
    assert_allclose(
        world.v[0],
        xr.load_dataarray(folder / "era5_2t_1.nc")[0].sel(longitude=world.x % 360, latitude=world.y),
        rtol=1e-6,
    )


def test_colorado_stack_with_fmask(tmp_path, samples):
    path, bands = samples / "colorado-landsat-stack/p035r032.nc", ["red", "nir", "swir1"]
    source = {
        "grids": str(path),
        "bands": {b: {"scale": 1e-4, "nodata": -9999} for b in bands},
        "mask": {"asset": "fmask", "keep": 0},
    }
    layers = {"p": {"from": "s.nir", "reduce": "p25"}, "m": {"from": "s", "reduce": "medoid"}}
    cube, stack = (
        cubed(tmp_path, source, layers, time={"start": 1985, "end": 2012, "step": "year"}),
        xr.load_dataset(path),
    )
    stack = (stack[bands].where((stack.fmask == 0) & (stack[bands] != -9999)) * 1e-4).sel(time=slice("1985", "2012"))
    assert_allclose(cube.p, stack.nir.resample(time="YS").quantile(0.25), atol=1e-6)
    points = stack.sel(time="2005").isel(y=2, x=3).to_dataarray().dropna("time").values.T
    medoid = points[np.linalg.norm(points[:, None] - points, axis=2).sum(axis=1).argmin()]
    assert_allclose([cube[f"m_{band}"].sel(time="2005-01-01")[2, 3] for band in bands], medoid, atol=1e-6)


def test_mato_grosso_bands_are_dates(tmp_path, samples):
    folder = samples / "mato-grosso-modis"
    source = {"files": f"{folder}/{{asset}}.tif", "dates": f"{folder}/timeline.txt", "bands": {"ndvi": {}, "evi": {}}}
    cube = cubed(tmp_path, source, {"v": {"from": "s.ndvi", "reduce": "mean"}}, time={"step": "year", "year_starts": 9})
    years = (pd.to_datetime((folder / "timeline.txt").read_text().split()) - pd.DateOffset(months=8)).year
    ndvi = read(folder / "ndvi.tif")
    assert months(cube) == [f"{year}-09" for year in range(2007, 2013)]
    assert_allclose(
        cube.v,
        [np.nanmean(np.where(ndvi > -1e30, ndvi, np.nan)[years == y], axis=0) for y in range(2007, 2013)],
        rtol=1e-6,
    )


def test_zion_slope_and_land_cover_on_one_grid(tmp_path, samples):
    folder = samples / "zion"
    sources = {"dem": {"files": f"{folder}/srtm.tif"}, "nlcd": {"files": f"{folder}/nlcd2011.tif"}}
    layers = {"slope": {"from": "dem", "terrain": "slope"}, "cover": {"from": "nlcd", "reduce": "mode"}}
    grid = {"crs": "EPSG:26912", "resolution": 90, "tile": 128}
    store = covercube.cube(recipe(tmp_path, None, layers, sources=sources, area=f"{folder}/zion.gpkg", grid=grid)).store
    cube = store.dataset().load()

    def warped(name, resampling):
        with rasterio.open(folder / name) as file:
            placed = {"dst_transform": store.grid.transform, "dst_crs": store.grid.crs, "resampling": resampling}
            return reproject(rasterio.band(file, 1), np.zeros(store.grid.shape), XSCALE=1, YSCALE=1, **placed)[0]

    from scipy.ndimage import sobel

    dem, inside = warped("srtm.tif", Resampling.bilinear), cube.slope.notnull().values
    slope = np.degrees(np.arctan(np.hypot(sobel(dem, 0), sobel(dem, 1)) / (8 * 90)))
    assert inside.sum() * 90**2 / 1e6 == pytest.approx(601, rel=0.03)  # the park's square kilometres
    assert np.abs(cube.slope.values - slope)[inside].mean() < 0.3
    assert (cube.cover.values == warped("nlcd2011.tif", Resampling.mode))[inside].mean() > 0.9


def test_unmixing_recovers_field_cover_as_the_model_does(tmp_path, samples):
    sites = pd.read_csv(samples / "jrsrp-fc3-training/training_data.csv").iloc[:3900]
    bands = dict(zip(("green", "red", "nir", "swir1", "swir2"), ("b2", "b3", "b4", "b5", "b7"), strict=True))
    images = {name: sites[column].to_numpy().reshape(1, 60, 65) for name, column in bands.items()}
    path = netcdf(tmp_path / "sr.nc", grids(["2020-04-01"], lat=-np.arange(60) / 10, lon=np.arange(65) / 10, **images))
    cube = cubed(tmp_path, {"grids": path, "bands": {name: {} for name in bands}}, {"sr": "s", "fc": {"unmix": "sr"}})
    errors = [
        np.sqrt(((cube[f"fc_{ours}"].values.ravel() / 100 - sites[field]) ** 2).mean())
        for ours, field in (("bare", "bare"), ("green", "pv"), ("nongreen", "npv"))
    ]
    assert_allclose(errors, [0.123, 0.100, 0.149], atol=0.003)
