import json
from dataclasses import replace
from datetime import date

import geopandas
import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import rasterio.features
import xarray as xr

from covercube import InputError
from covercube.simulate import Ground, Landscape, write, write_scene

SMALL = {"shape": (48, 64), "first": "2010-12", "last": "2012-11", "scenes_per_season": 2, "paddock_side": 12}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    return folder, write(folder, **SMALL)


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def scene(path):
    assets = pystac.Item.from_file(path).assets
    return {key: read(asset.get_absolute_href()) for key, asset in assets.items()}


def test_poor_management_costs_eight_points_and_a_switch_takes_years():
    landscape = Landscape(shape=(64, 64), paddock_side=8, first="2016-12", switch_years=(2020, 2020))
    cover, ungrazed = (replace(landscape, management=m).arrays()["cover"] for m in (8, 0))
    loss = np.where((ungrazed > 25) & (ungrazed < 85), ungrazed - cover, np.nan)[3::4]
    poor, switches = (landscape.paddocks[key].to_numpy()[landscape.land.paddock] for key in ("poor", "switches"))

    def by_year(where):
        return np.nanmean(loss[:, where], axis=1)

    np.testing.assert_allclose(by_year(poor & np.isinf(switches)), 8, atol=0.01)
    np.testing.assert_allclose(by_year(~poor & np.isinf(switches)), 0, atol=0.01)
    np.testing.assert_allclose(by_year(~poor & (switches == 2020))[[2, 3, 7]], [0, 4.72, 7.91], atol=0.01)
    assert np.isfinite(landscape.paddocks["switches"]).sum() == 21


def test_cover_follows_rain_and_falls_in_a_fire():
    truth = Landscape(seed=3, shape=(64, 64), paddock_side=6).arrays()
    rain, cover = truth["rain"][3:79].reshape(19, -1).mean(axis=1), truth["cover"][6::4].mean(axis=(1, 2))
    assert np.corrcoef(rain, cover)[0, 1] > 0.5
    assert np.diff(truth["cover"], axis=0)[truth["burnt"][1:] == 1].mean() < -25
    assert 0 < truth["cover"].min() < truth["cover"].max() < 100


def test_the_catalog_describes_the_files_as_the_real_archive_does(written):
    items = list(pystac.Catalog.from_file(written[0] / "catalog.json").get_items(recursive=True))
    assert len(items) == 16
    for item in items:
        assert list(item.assets) == ["blue", "green", "red", "nir08", "swir16", "swir22", "qa_pixel"]
        assert item.properties["covercube:simulated"]
        assert item.datetime.hour == 23
        with rasterio.open(item.assets["red"].get_absolute_href()) as file:
            assert (file.crs.to_epsg(), file.block_shapes, file.nodata) == (32655, [(256, 256)], 0)
            assert file.tags()["simulated"] == "true"
            assert list(file.transform[:6]) == json.loads(json.dumps(item.properties["proj:transform"]))
            assert file.transform.f < 0
            assert file.transform.c % 30 == file.transform.f % 30 == 15


def test_quality_bits_mark_the_cloud_shadow_and_gaps_that_the_bands_show(tmp_path):
    ground = Ground(np.full((128, 128), 60, np.float32))
    bands = scene(write_scene(tmp_path, ground, date(2012, 6, 1), cloud=0.3))
    quality, red = bands["qa_pixel"], bands["red"] * 2.75e-5 - 0.2
    np.testing.assert_array_equal(quality == 1, bands["red"] == 0)
    assert (quality == 1).mean() == pytest.approx(0.22, abs=0.02)
    assert (quality[quality != 1] & 0b11000 > 0).mean() == pytest.approx(0.3, abs=0.03)
    assert red[quality & 16 > 0].max() < red[quality == 5440].min() < red[quality == 5440].max() < 0.2
    assert red[quality & 8 > 0].min() > 0.4
    assert set(np.unique(scene(write_scene(tmp_path, ground, date(2024, 6, 1), cloud=0))["qa_pixel"])) == {21824}


def test_fractionalcover3_recovers_the_cover(tmp_path):
    from fractionalcover3.data import get_model
    from fractionalcover3.unmixcover import unmix_fractional_cover

    landscape = Landscape(shape=(48, 48), paddock_side=8, first="2023", last="2023")
    for season in landscape.seasons():
        ground = Ground(season.cover, season.green, types=landscape.land.types)
        *bands, _ = scene(write_scene(tmp_path, ground, season.period.start, cloud=0)).values()
        bare = unmix_fractional_cover(np.stack(bands) * 2.75e-5 - 0.2, get_model())[0]
        assert np.abs(100 * (1 - bare) - season.cover).mean() < 4


def test_the_other_files_agree_with_the_truth(written):
    folder, landscape = written
    truth, grid = landscape.arrays(), landscape.grid
    paddocks = geopandas.read_file(folder / "paddocks.gpkg").to_crs(grid.crs)
    burnt = rasterio.features.rasterize(
        zip(paddocks.geometry, paddocks.index, strict=True), grid.shape, transform=grid.transform
    )
    assert (burnt == landscape.land.paddock).mean() > 0.999
    lon, lat = grid.geobox[20:21, 30:31].extent.centroid.to_crs(4326).coords[0]
    with xr.open_dataset(folder / "climate/climate_2011.nc") as climate:
        winter = climate.rain.sel(time=slice("2011-06", "2011-08")).sum("time").interp(lon=lon, lat=lat)
    assert float(winter) == pytest.approx(truth["rain"][2, 20, 30], rel=1e-4)
    ratings = pd.read_csv(folder / "ratings.csv").dropna()
    np.testing.assert_array_equal(ratings["management"] == "poor", landscape.poor(2030)[ratings.index])
    plots = pd.read_csv(folder / "plots.csv")
    points = geopandas.GeoSeries.from_xy(plots["longitude"], plots["latitude"], crs=4326).to_crs(grid.crs)
    with rasterio.open(folder / "vegetation.tif") as file:
        mapped = [value[0] for value in file.sample(zip(points.x, points.y, strict=True))]
    cols, rows = np.array(~grid.transform @ (points.x, points.y), int)
    np.testing.assert_array_equal(plots["code"], landscape.land.vegetation(landscape.land.trees)[rows, cols])
    assert 0.7 < (plots["code"] == mapped).mean() < 1


def test_a_later_last_date_extends_the_same_history(written, tmp_path):
    write(tmp_path, **SMALL | {"last": "2012-02"})
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    write(tmp_path, **SMALL)
    rewritten = {path.name for path, time in before.items() if path.stat().st_mtime_ns != time}
    assert rewritten == {"simulation.json", "collection.json", "climate_2012.nc"}
    for path in written[0].rglob("*.*"):
        if path.suffix != ".gpkg":  # which holds the time of writing
            assert (tmp_path / path.relative_to(written[0])).read_bytes() == path.read_bytes()


def test_a_folder_that_holds_something_else_is_refused(written, tmp_path):
    with pytest.raises(InputError, match="another `seed`"):
        write(written[0], seed=1, **SMALL)
    (tmp_path / "ratings.csv").write_text("mine")
    with pytest.raises(InputError, match="not a simulation"):
        write(tmp_path, **SMALL)
