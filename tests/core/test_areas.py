import numpy as np
import pytest
from affine import Affine
from pyproj import Geod, Transformer

from covercube.core.areas import pixel_hectares, pixel_metres
from covercube.core.grid import Grid, Window

GRIDS = {
    "degrees": Grid("EPSG:4326", Affine(0.01, 0, 140, 0, -0.01, -30), (700, 600)),
    "south up": Grid("EPSG:4326", Affine(0.01, 0, 140, 0, 0.01, 60), (700, 600)),
    "albers": Grid("EPSG:3577", Affine(30, 0, 1_500_000, 0, -30, -2_300_000), (700, 600)),
    "utm": Grid("EPSG:32755", Affine(250, 0, 650_000, 0, -250, 7_000_000), (700, 600)),
    "web mercator": Grid("EPSG:3857", Affine(500, 0, 1_000_000, 0, -500, 8_400_000), (700, 600)),
    "feet": Grid("EPSG:2264", Affine(100, 0, 2_000_000, 0, -100, 750_000), (700, 600)),
}


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_a_pixel_has_its_geodesic_area(grid):
    areas = np.broadcast_to(pixel_hectares(grid, grid.window), grid.shape)
    degrees = Transformer.from_crs(grid.crs, 4326, always_xy=True)
    for row, col in ((0, 0), (333, 471), (699, 599)):
        corners = [grid.transform @ (col + x, row + y) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
        expected = Geod(ellps="WGS84").polygon_area_perimeter(*degrees.transform(*zip(*corners, strict=True)))[0]
        assert areas[row, col] == pytest.approx(abs(expected) / 1e4, rel=1e-5)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_areas_do_not_depend_on_the_window(grid):
    window, whole = Window(257, 130, 300, 1), np.broadcast_to(pixel_hectares(grid, grid.window), grid.shape)
    np.testing.assert_allclose(pixel_hectares(grid, window), whole[window.inside(grid.window)], rtol=1e-7)


def test_the_globe_has_the_area_of_the_ellipsoid():
    globe = Grid("EPSG:4326", Affine(5, 0, -180, 0, -5, 90), (36, 72))
    assert pixel_hectares(globe, globe.window).sum() * 72 == pytest.approx(51_006_562_172, rel=1e-9)


def test_pixel_metres_converts_feet():
    assert pixel_metres(GRIDS["feet"]) == pytest.approx(30.48, rel=1e-3)
