"""A piece of the grid at a size that a page can hold, and the reading of pixels into it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt

from covercube.core.grid import Grid, Window
from covercube.store import Array

Images = NDArray[np.float32]
"""(frame, y, x)."""


@dataclass(frozen=True)
class Site:
    """A window of the cube's grid. With a `fence` (polygons, in pixels), nothing beyond it is ever shown."""

    grid: Grid
    window: Window
    fence: Any = None

    def view(self, side: int, pixels: float = np.inf) -> "View":
        """With at most so many cells along a side, and in all. Each shows the pixel at its middle."""
        window = self.window
        step = max(1, max(window.shape) / side, (window.size / pixels) ** 0.5)
        rows, cols = (
            (first + (np.arange(cells) + 0.5) * length / cells).astype(np.intp)
            for first, length in ((window.row, window.height), (window.col, window.width))
            for cells in [max(1, int(length / step + 1e-9))]
        )
        return View(self.grid, rows, cols, None if self.fence is None else self._sources(rows, cols))

    def _sources(self, rows: NDArray[np.intp], cols: NDArray[np.intp]) -> NDArray[np.intp]:
        """A pixel belongs to the polygon that holds its centre, or to one that is too small to hold any.

        A cell on the fence repeats the nearest that belongs, so that the picture can be cut along the line itself.
        """
        inside = np.zeros((len(rows), len(cols)), bool)
        for polygon in self.fence:
            left, top, right, bottom = polygon.bounds
            down, across = (
                slice(*np.searchsorted(*pair)) for pair in ((rows + 0.5, [top, bottom]), (cols + 0.5, [left, right]))
            )
            shapely.prepare(polygon)
            held = shapely.contains_xy(polygon, cols[across] + 0.5, rows[down, None] + 0.5)
            inside[down, across] |= held
            if not held.any():
                col, row = np.floor(polygon.point_on_surface().coords[0])
                inside[np.ix_(rows == row, cols == col)] = True
        if not inside.any():
            return np.full(inside.shape, -1)
        distance, nearest = distance_transform_edt(~inside, return_indices=True)
        return np.where(distance < 2, np.ravel_multi_index(nearest, inside.shape), -1)


@dataclass(frozen=True)
class View:
    """The rows and columns of the cube that are shown. `sources` gives the cell that each cell shows, or -1."""

    grid: Grid
    rows: NDArray[np.intp]
    cols: NDArray[np.intp]
    sources: NDArray[np.intp] | None = None

    def fenced(self, images: Images) -> Images:
        if self.sources is None:
            return images
        return np.where(self.sources >= 0, images.reshape(len(images), -1)[:, self.sources], np.float32(np.nan))


def sample(array: Array, steps: Sequence[int], views: Sequence[View]) -> list[Images]:
    """Each view's images, by step and then by lead. A chunk is read once for them all."""
    frames, (height, width) = len(steps) * max(1, array.leads), array.grid.chunks
    images, wanted = [], defaultdict(list)
    for view in views:
        zoom = view.grid.transform.a / array.grid.transform.a  # a forecast may be coarser than its cube
        images.append(image := np.full((frames, len(view.rows), len(view.cols)), np.nan, np.float32))
        for row, down, rows in _by_chunk(view.rows, zoom, height):
            for col, across, cols in _by_chunk(view.cols, zoom, width):
                if view.sources is None or (view.sources[down, across] >= 0).any():
                    wanted[row, col].append((image[:, down, across], rows, cols))
    for (row, col), parts in wanted.items():
        chunk = array.read(steps, Window(row, col, height, width)).reshape(frames, height, width)
        for part, rows, cols in parts:
            part[...] = chunk[:, rows[:, None], cols]
    return [view.fenced(image) for view, image in zip(views, images, strict=True)]


def _by_chunk(pixels: NDArray[np.intp], zoom: float, size: int) -> list[tuple[int, slice, NDArray[np.intp]]]:
    """Each chunk's first pixel, which of these pixels of the cube lie in it, and where."""
    places = ((pixels + 0.5) * zoom).astype(np.intp)
    starts, firsts = np.unique(places - places % size, return_index=True)
    parts = (slice(first, last) for first, last in zip(firsts, [*firsts[1:], len(places)], strict=True))
    return [(int(start), part, places[part] - start) for start, part in zip(starts, parts, strict=True)]
