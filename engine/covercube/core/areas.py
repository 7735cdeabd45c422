"""The true size of pixels, on the ellipsoid of their CRS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.grid import Grid, Window
from covercube.core.projection import locate, parse_crs

Floats = NDArray[np.float64]

_HECTARE = 10_000
_KNOT_METRES = 20_000  # a projection's scale is linear over this distance, to a few parts in a million


def pixel_hectares(grid: Grid, window: Window) -> Floats:
    """Each pixel's area, as an array that broadcasts to the window: (y, 1) where it does not vary along rows."""
    crs, transform = parse_crs(grid.crs), grid.transform
    if crs.is_geographic and transform.is_rectilinear:
        radians = crs.axis_info[0].unit_conversion_factor
        edges = (transform.f + transform.e * np.arange(window.row, window.row + window.height + 1)) * radians
        bands = np.abs(np.diff(_area_from_equator(crs.ellipsoid, np.clip(edges, -np.pi / 2, np.pi / 2))))
        return np.asarray(bands[:, None] * abs(transform.a) * radians / _HECTARE, np.float64)
    spacing = int(np.clip(_KNOT_METRES / pixel_metres(grid), 1, 256))
    rows, down = _knots(window.row, window.height, spacing)
    cols, across = _knots(window.col, window.width, spacing)
    areas = _measure(grid, rows[:, None], cols) / _HECTARE
    if np.ptp(areas, axis=1).max() < 1e-7 * areas.max():
        return np.asarray(down @ areas[:, :1], np.float64)
    return np.asarray(np.einsum("yk,kx->yx", down @ areas, across.T.copy()), np.float64)  # BLAS would start threads


def pixel_metres(grid: Grid) -> float:
    """The side of a square with the area of the grid's middle pixel."""
    return float(np.sqrt(_measure(grid, np.array([grid.shape[0] // 2]), np.array([grid.shape[1] // 2]))[0]))


def _area_from_equator(ellipsoid: Any, latitudes: Floats) -> Floats:
    """Square metres for each radian of longitude."""
    minor, sine = ellipsoid.semi_minor_metre, np.sin(latitudes)
    eccentricity = np.sqrt(1 - (minor / ellipsoid.semi_major_metre) ** 2)
    stretched = np.arctanh(eccentricity * sine) / eccentricity if eccentricity else sine
    return np.asarray(minor**2 / 2 * (sine / (1 - (eccentricity * sine) ** 2) + stretched), np.float64)


def _knots(first: int, count: int, spacing: int) -> tuple[NDArray[np.intp], Floats]:
    """Evenly spaced pixels that bracket a range, and the (pixel, knot) weights that interpolate between them."""
    knots = np.arange(first - first % spacing, first + count - 1 + spacing, spacing)
    return knots, np.maximum(0, 1 - np.abs(np.arange(first, first + count)[:, None] - knots) / spacing)


def _measure(grid: Grid, rows: NDArray[np.intp], cols: NDArray[np.intp]) -> Floats:
    """Square metres, from the diagonals between a pixel's corners in space. A pixel off the Earth has none."""
    corners = _in_space(grid, rows[..., None] + [0, 0, 1, 1], cols[..., None] + [0, 1, 1, 0])
    normals = np.cross(corners[..., 2, :] - corners[..., 0, :], corners[..., 3, :] - corners[..., 1, :])
    return np.asarray(np.nan_to_num(np.linalg.norm(normals, axis=-1) / 2), np.float64)


def _in_space(grid: Grid, rows: NDArray[Any], cols: NDArray[Any]) -> Floats:
    earth: Any = parse_crs(grid.crs).geodetic_crs
    rows, cols = np.broadcast_arrays(rows, cols)
    east, north = (angle * earth.axis_info[0].unit_conversion_factor for angle in locate(grid, cols, rows, earth.srs))
    major, minor = earth.ellipsoid.semi_major_metre, earth.ellipsoid.semi_minor_metre
    reduced = np.arctan2(minor * np.sin(north), major * np.cos(north))
    radius = major * np.cos(reduced)
    return np.stack([radius * np.cos(east), radius * np.sin(east), minor * np.sin(reduced)], axis=-1)
