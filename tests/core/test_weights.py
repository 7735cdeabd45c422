import numpy as np
import pytest
import shapely
from affine import Affine

from covercube.core.grid import Grid
from covercube.core.weights import zone_weights, zones_by_tile

ZONES = np.array(
    [
        shapely.Point(150.2, -23.1).buffer(0.09).difference(shapely.box(150.18, -23.12, 150.23, -23.1)),
        shapely.box(150.103, -23.107, 150.106, -23.102),
        shapely.box(149.9, -23.15, 150.155, -23.05) | shapely.box(150.25, -23.19, 150.27, -23.17),
        shapely.box(10, 10, 11, 11),
    ]
)


@pytest.mark.parametrize("transform", [Affine(0.01, 0, 150, 0, -0.01, -23), Affine(0.01, 0, 150, 0, 0.01, -23.2)])
@pytest.mark.parametrize("tile", [8, 64])
def test_sums_over_tiles_equal_sums_over_each_pixels_overlap(transform, tile):
    grid = Grid("EPSG:4326", transform, (20, 30), tile)
    image = np.random.default_rng(0).random(grid.shape)
    image[::3, ::4] = np.nan
    pixels = np.array([pixel.extent.geom for pixel in map(grid.crop, grid.window.split(1))])
    overlap = shapely.area(shapely.intersection(ZONES[:, None], pixels)) / 0.01**2
    sums = np.zeros((2, len(ZONES)))
    for window, touching in zones_by_tile(ZONES, grid, grid.tiles):
        weights = zone_weights(ZONES[touching], grid, window).scaled(np.full(window.shape, 2))
        sums[:, touching] += weights.sums(image[window.inside(grid.window)])
    expected = [overlap @ np.nan_to_num(image).ravel(), overlap @ np.isfinite(image).ravel()]
    np.testing.assert_allclose(sums / 2, expected, rtol=1e-6)
    assert sums[1, 1] == pytest.approx(2 * 0.15)


def test_a_zone_off_the_tile_has_no_weight():
    grid = Grid("EPSG:4326", Affine(0.01, 0, 150, 0, -0.01, -23), (20, 30))
    assert zone_weights(ZONES, grid, grid.window).sums(np.ones(grid.shape))[1][3] == 0
