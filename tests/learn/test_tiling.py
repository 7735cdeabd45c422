import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from covercube.core.grid import Window
from covercube.learn.tiling import Patches


def mosaic(predict, image, patches, tile_size):
    extent = Window(0, 0, *image.shape)
    padded, out = np.pad(image, (0, patches.size), constant_values=np.nan), np.full(image.shape, np.nan)
    for tile in extent.split(tile_size):
        out[tile.inside(extent)] = patches.blend(predict, padded[patches.reach(tile).inside(extent)], tile, ())
    return out


def patch_mean(images, _):
    return np.broadcast_to(np.nanmean(images, (1, 2), keepdims=True), images.shape)


@settings(max_examples=40, deadline=None)
@given(st.tuples(st.integers(1, 40), st.integers(1, 40)), st.integers(0, 7), st.integers(5, 40))
def test_every_pixel_is_covered_and_tiles_do_not_show(shape, overlap, tile_size):
    image, patches = np.random.default_rng(0).random(shape), Patches(shape, 12, overlap)
    np.testing.assert_allclose(mosaic(lambda images, _: images, image, patches, tile_size), image, rtol=1e-5)
    np.testing.assert_array_equal(mosaic(patch_mean, image, patches, tile_size), mosaic(patch_mean, image, patches, 99))


def test_patches_that_disagree_fade_into_each_other():
    image = np.tile(np.arange(96.0), (32, 1))
    steps = [np.diff(mosaic(patch_mean, image, Patches(image.shape, 32, overlap), 99)).max() for overlap in (0, 16)]
    assert steps[1] < 2 < 31 < steps[0]
