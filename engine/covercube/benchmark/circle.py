"""A circle round each pixel, made of square cells that grow with the radius, so that its cost does not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS

from covercube.core.areas import pixel_metres
from covercube.core.grid import Grid, Window

_CELLS_IN_A_RADIUS = 16
_DEGREE = 111_195  # metres, on a sphere of the Earth's mean radius


@dataclass(frozen=True)
class Circle:
    """Cells are `side` pixels square, counted from the grid's corner. A pixel's circle holds the cells whose
    centres lie within `radius` metres of its own cell's centre.

    `height` and `width` are a pixel's, in metres. On a grid of degrees `width` is that at the equator.
    """

    grid: Grid
    radius: float
    height: float
    width: float
    geographic: bool

    @staticmethod
    def of(grid: Grid, radius: float) -> "Circle":
        across, down, geographic = abs(grid.transform.a), abs(grid.transform.e), CRS(grid.crs).is_geographic
        unit = _DEGREE if geographic else pixel_metres(grid) / (across * down) ** 0.5
        return Circle(grid, radius, down * unit, across * unit, geographic)

    @property
    def side(self) -> int:
        return int(np.ceil(self.radius / self.height / _CELLS_IN_A_RADIUS))

    def widths(self, rows: Any) -> NDArray[np.float64]:
        """The width in metres of the pixels at these distances, in pixels, from the top of the grid."""
        latitudes = self.grid.transform.f + self.grid.transform.e * np.asarray(rows, np.float64)
        return np.asarray(self.width * np.cos(np.radians(latitudes.clip(-85, 85) * self.geographic)))

    def cells(self, window: Window) -> Window:
        """The cells that a window of pixels touches."""
        row, col = window.row // self.side, window.col // self.side
        bottom, right = (-(-end // self.side) for end in (window.row + window.height, window.col + window.width))
        return Window(row, col, bottom - row, right - col)

    def reach(self, cells: Window) -> NDArray[np.int64]:
        """How many cells each row's circles extend to either side, as (row of cells, row of the circle)."""
        above = int(self.radius / self.height / self.side)
        chords = np.sqrt(np.maximum(self.radius**2 - (np.arange(-above, above + 1) * self.side * self.height) ** 2, 0))
        widths = self.side * self.widths((cells.row + np.arange(cells.height) + 0.5) * self.side)
        return np.asarray(chords / widths[:, None], np.int64)

    def around(self, cells: Window) -> Window:
        """These cells and all their circles."""
        reach = self.reach(cells)
        rows, cols = reach.shape[1] // 2, int(reach.max())
        return Window(cells.row - rows, cells.col - cols, cells.height + 2 * rows, cells.width + 2 * cols)

    def sums(self, values: NDArray[Any], cells: Window) -> NDArray[np.float64]:
        """The sum over each cell's circle, of values that are (..., y, x) on `around(cells)`."""
        running = np.cumulative_sum(values, axis=-1, include_initial=True)
        reach, totals = self.reach(cells), np.zeros((*values.shape[:-2], *cells.shape))
        margin = int(reach.max())
        for line, halves in enumerate(reach.T):
            # Rows of equal reach are adjacent, and on a projected grid they are all of the rows.
            for rows in np.split(np.arange(cells.height), np.flatnonzero(np.diff(halves)) + 1):
                half, band = halves[rows[0]], running[..., rows[0] + line : rows[-1] + line + 1, :]
                ahead, behind = band[..., margin + half + 1 :], band[..., margin - half :]
                totals[..., rows[0] : rows[-1] + 1, :] += ahead[..., : cells.width] - behind[..., : cells.width]
        return totals
