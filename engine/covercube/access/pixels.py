"""Where polygons lie on a grid, in its pixels."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.projection import apply

LARGEST = 200_000_000
"""Pixels in one zone. Its percentiles need a whole period of it in memory."""


def on_grid(zones: Any, grid: Grid) -> NDArray[np.intp]:
    """The places of the zones that overlap the grid. They are refused if none does, or if one is too large."""
    geometries, extent = zones.geometry.to_numpy(), grid.geobox.extent.geom
    areas, limit = shapely.area(geometries), LARGEST * abs(grid.transform.determinant)
    for place in np.flatnonzero(areas > limit):
        if (geometries[place] & extent).area > limit:
            raise InputError(
                f"Zone '{zones['zone'].iloc[place]}' covers more than {LARGEST:,} pixels, the limit for one zone. "
                "Divide it, or use a coarser grid."
            )
    if not (places := np.flatnonzero(shapely.intersects(geometries, extent) & (areas > 0))).size:
        raise InputError("None of the zones overlaps the data. Check their CRS, and the recipe's `area`.")
    return places


def in_pixels(geometries: NDArray[Any], grid: Grid) -> NDArray[Any]:
    """With columns and rows for coordinates."""
    return np.asarray(shapely.transform(geometries, lambda x, y: apply(~grid.transform, x, y), interleaved=False))


def window_round(outlines: NDArray[Any]) -> Window:
    """The pixels that hold these geometries, which are in pixels. It may reach past the grid."""
    left, top, right, bottom = shapely.total_bounds(outlines)
    row, col = int(np.floor(top)), int(np.floor(left))
    return Window(row, col, int(np.ceil(bottom)) - row, int(np.ceil(right)) - col)
