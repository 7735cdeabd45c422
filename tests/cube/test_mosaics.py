"""Scenes that overlap, end inside a tile or lie on several lattices, against a pixel-by-pixel lookup."""

import warnings

import numpy as np
import pytest
import rioxarray  # noqa: F401
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from scipy import ndimage

import covercube
from covercube.sources import cogs, shelf
from tests.rasters import CLEAR, CLOUD, ORIGIN, SEASON, UTM, catalog, cubed, item, recipe, tif

BLOCKS = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate", "predictor": 2}
ALBERS = {"crs": "EPSG:3577", "resolution": 30}


def blocked_item(folder, name, day, assets, transform, bands_transform=None):
    scene = item(folder, name, f"2020-04-{day:02d}T00:10:00Z", assets, transform=transform, platform="one")
    for key, values in assets.items():
        tif(scene["assets"][key]["href"], values, transform=(key != "qa" and bands_transform) or transform, **BLOCKS)
    return scene


def looked_up(image, transform, cube):
    """The value under each pixel's centre, and whether that centre is well inside its cell."""
    centres = Transformer.from_crs(cube.rio.crs, UTM, always_xy=True).transform(*np.meshgrid(cube.x, cube.y))
    places = np.array(~transform @ centres)[::-1]
    values = ndimage.map_coordinates(image.astype(float), np.floor(places), order=0, cval=np.nan)
    return values, (abs(places - places.round()) > 2e-3).all(axis=0)


@pytest.mark.parametrize("lattices", ["shared", "different", "not as the catalog says"])
@pytest.mark.parametrize("grid", [{}, ALBERS], ids=["own grid", "turned"])
def test_the_median_of_a_mosaic_takes_one_value_from_each_pass(tmp_path, monkeypatch, grid, lattices):
    rng, items, scenes = np.random.default_rng(1), [], []
    monkeypatch.setattr(shelf, "MOST_BYTES", 60_000)  # some blocks are dropped before a neighbour comes for them
    for number in range(12):
        shape, fraction = rng.integers(20, 70, 2).tolist(), Affine.translation(0.3, 0.6)
        transform = ORIGIN @ Affine.translation(*rng.integers(0, 50, 2).tolist())
        transform = transform @ fraction if lattices == "different" and number == 5 else transform
        true = transform @ fraction if lattices == "not as the catalog says" and number == 5 else transform
        value, qa = rng.integers(1, 999, shape, "uint16"), rng.choice(np.uint16([CLEAR, CLEAR, CLOUD]), shape)
        items.append(
            blocked_item(tmp_path, f"s{number:02d}", 1 + number // 3, {"qa": qa, "value": value}, transform, true)
        )
        scenes.append((value, true, qa, transform))
    source = {"stac": catalog(tmp_path, items), "mask": {"asset": "qa", "keep": CLEAR}, "every": "scene"}
    cube = cubed(tmp_path, source, time=SEASON, grid={**grid, "tile": 40})

    passes, sure = np.full((4, *cube.v.shape[1:]), np.nan), True
    for number, (value, true, qa, transform) in enumerate(scenes):
        (values, inside), (codes, within) = looked_up(value, true, cube), looked_up(qa, transform, cube)
        np.copyto(passes[number // 3], values, where=(codes == CLEAR) & ~np.isnan(values))  # the last name wins
        sure = sure & inside & within
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(cube.v.values[0, sure], np.nanmedian(passes, axis=0)[sure])
    assert_array_equal(cube.v_count.values[0, sure], np.isfinite(passes).sum(axis=0)[sure])
    assert sure.mean() > 0.9
    assert cube.v_count.max() == 4


def test_a_worker_that_outlives_a_run_does_not_show_a_file_as_it_was(tmp_path, server, monkeypatch):
    """The catalog gives no version, and the new file has blocks of the same lengths."""
    monkeypatch.setattr(shelf.shelf, "clear", lambda: None)
    monkeypatch.setattr(cogs, "forget", lambda: None)
    scene = blocked_item(tmp_path, "a", 1, {"value": np.full((64, 64), 5, "uint16")}, ORIGIN)
    server.publish([scene])
    settings = recipe(tmp_path, {"stac": catalog(tmp_path, server.items)}, time=SEASON, grid={"tile": 24})
    assert (covercube.cube(settings).store.dataset().v == 5).all()
    tif(scene["assets"]["value"]["href"], np.full((64, 64), 6, "uint16"), scales=[10], **BLOCKS)
    assert (covercube.cube(settings, overwrite=True).store.dataset().v == 60).all()
