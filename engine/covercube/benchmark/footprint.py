"""The ground that the cube really covers, and whether that is enough to compare a property with its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.benchmark.circle import Circle
from covercube.benchmark.samples import Samples
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.learn.splits import block_ids

_POINTS_IN_A_CELL = 12


@dataclass(frozen=True)
class Footprint:
    """`outline` is in metres from the grid's corner. It follows the data, which a polygon may have clipped."""

    circle: Circle
    outline: Any

    @staticmethod
    def of_samples(circle: Circle, samples: Samples) -> "Footprint":
        """The cells that hold a point, with the holes that masks leave filled in."""
        points = np.column_stack([samples.col, samples.row])
        hull = shapely.linestrings(points + 0.5).convex_hull.buffer(0.5, join_style="mitre", cap_style="square")
        side = ceil(max(circle.radius / circle.height / 4, (_POINTS_IN_A_CELL * hull.area / len(samples)) ** 0.5))
        corners = points[np.unique(block_ids(samples.row, samples.col, side), return_index=True)[1]] // side * side
        outline = _outline(np.hstack([corners, corners + side])) & hull
        return Footprint(circle, shapely.transform(outline, lambda pixels: pixels * _metres(circle)))

    @staticmethod
    def of_tiles(circle: Circle, tiles: Sequence[Window]) -> "Footprint":
        corners = np.array([(tile.col, tile.row, tile.col + tile.width, tile.row + tile.height) for tile in tiles])
        return Footprint(circle, _outline(corners * np.tile(_metres(circle), 2)))

    def check(self, zones: Any) -> None:
        """Refuse data that fill less than half of any circle. Less than all will do, since a coast may cut it."""
        centre = shapely.get_point(shapely.maximum_inscribed_circle(self.outline, self.circle.height), 0)
        wanted = centre.buffer(self.circle.radius)
        if (share := (wanted & self.outline).area / wanted.area) < 0.45:
            raise _refusal(self.circle, f"its data fill only {share:.0%} of such a circle, so a property")
        if zones is not None:
            self._check_properties(zones)

    def _check_properties(self, zones: Any) -> None:
        """Refuse a property that makes up most of its own surroundings, because the cube cuts them off."""
        a, b, c, d, e, f = (~self.circle.grid.transform)[:6]
        for name, parts in zones.geometry.groupby(zones["group" if "group" in zones else "zone"]):
            own = shapely.transform(
                parts.union_all(), lambda points: (points @ [[a, d], [b, e]] + [c, f]) * _metres(self.circle)
            )
            wanted = own.simplify(self.circle.radius / 50).buffer(self.circle.radius)
            held = (wanted & self.outline).area
            if held < 0.8 * wanted.area and (own.buffer(0) & self.outline).area > held / 2:
                raise _refusal(self.circle, f"it holds little land round '{name}', which")


def check_grid(circle: Circle) -> None:
    """Refuse, before any pixel is read, a circle that does not fit the grid or that holds too few pixels."""
    pixel, narrowest = max(_metres(circle)), min(_metres(circle) * circle.grid.shape[::-1])
    if circle.radius < 2 * pixel:
        raise InputError(
            f"benchmark.radius_km: {circle.radius / 1000:g} km holds too few of the cube's {pixel / 1000:.3g} km "
            f"pixels to compare one with. Give at least {np.ceil(pixel / 5) / 100:g}."
        )
    if narrowest < 2 * circle.radius:
        raise _refusal(circle, f"it is only {narrowest / 1000:.4g} km across, so a property")


def _outline(boxes: NDArray[Any]) -> Any:
    """The union of (box, 4) bounds, with its holes filled in."""
    parts = shapely.get_parts(shapely.union_all(shapely.box(*boxes.T)))
    return shapely.union_all(shapely.polygons(shapely.get_exterior_ring(parts)))


def _refusal(circle: Circle, cause: str) -> InputError:
    radius = f"{circle.radius / 1000:g}"
    return InputError(
        f"benchmark.radius_km: the cube does not cover a radius of {radius} km: {cause} would be compared with "
        f"itself. Give a smaller `radius_km`. Or, if the sources reach further, set `buffer_km: {radius}` in `area` "
        "and, if the cube is built, run `covercube cube` with --overwrite."
    )


def _metres(circle: Circle) -> Any:
    """The width and the height of the grid's middle pixel."""
    return np.array([circle.widths(circle.grid.shape[0] / 2), circle.height])
