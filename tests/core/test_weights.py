import numpy as np
import pytest
import shapely
from affine import Affine

from covercube.core.grid import Grid
from covercube.core.weights import zone_weights, zones_by_tile

ZONES = np.array(
    [
        shapely.Point(150.2, -23.1).buffer(0.09, 100).difference(shapely.box(150.18, -23.12, 150.23, -23.1)),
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


def test_edges_through_pixel_corners_lose_no_area():
    grid, rng = Grid("EPSG:3577", Affine(1, 0, 0, 0, -1, 16), (16, 16), 8), np.random.default_rng(0)
    first, second, third = shapely.polygons(rng.integers(0, 17, (3, 300, 3, 2)))
    zones = shapely.buffer(shapely.buffer(first, 0) | shapely.buffer(second, 0), 0) - shapely.buffer(third, 0)
    areas = sum(zone_weights(zones, grid, tile).fractions.sum(axis=1) for tile in grid.tiles)
    np.testing.assert_allclose(areas, shapely.area(zones), atol=1e-4)
