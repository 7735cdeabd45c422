"""Where the output grid's pixels lie on a source's lattice.

Positions are exact at knots fixed to the whole grid and interpolated between, so they never depend on tiling.
"""

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from covercube.core.errors import CovercubeError
from covercube.core.grid import Grid, Window
from covercube.core.projection import apply, in_degrees, locate
from covercube.sources.scene import Lattice

_KNOT_METRES = 1000  # interpolating over this distance errs by centimetres
_MOST_CELLS = 1.7  # for each pixel; a grid turned by 20 degrees against its source has as many
_NUDGE = 1e-4  # a centre on the edge between two cells always takes the later one


@dataclass(frozen=True)
class Knots:
    """Source (row, col) at every `step`th pixel round a window; see kernels/sampling.py."""

    positions: NDArray[np.float64]
    step: int
    origin: tuple[int, int]
    shape: tuple[int, int]

    @staticmethod
    def of(grid: Grid, window: Window, crs: str, to_cells: Affine) -> "Knots":
        metres = abs(grid.transform.a) * (111_000 if in_degrees(grid.crs) else 1)
        step = 2 ** min(5, max(0, int(math.log2(_KNOT_METRES / metres))))
        rows, cols = (
            step * np.arange(first // step, (first + length - 1) // step + 2) + 0.5
            for first, length in ((window.row, window.height), (window.col, window.width))
        )
        col, row = apply(to_cells, *locate(grid, cols[None], rows[:, None], crs))
        return Knots(np.stack([row, col]), step, (window.row % step, window.col % step), window.shape)

    def cover(self, margin: int = 0) -> Window:
        """The source cells that the window falls on, and a margin round them."""
        if np.isnan(self.positions).all():
            return Window(0, 0, 0, 0)
        top, left = np.floor(np.nanmin(self.positions, axis=(1, 2))).astype(int).tolist()
        bottom, right = np.floor(np.nanmax(self.positions, axis=(1, 2))).astype(int).tolist()
        return Window(top, left, bottom - top + 1, right - left + 1).pad(margin)


@dataclass(frozen=True)
class Placement:
    """`cells` is each pixel's flat index in the source's `window`, or None if they match one for one.

    `rim` holds the cells under the tile's outermost pixels, or is None if those are the window's own outermost.
    `shown` marks the pixels that the source's CRS can show, or is None if it can show all.
    """

    window: Window
    cells: NDArray[np.int32] | None
    rim: NDArray[np.int32] | None = None
    shown: NDArray[np.bool_] | None = None

    def on(self, lattice: Lattice) -> Window:
        """The cells to read. Where they match the pixels, a scene that ends inside the tile takes no room beyond."""
        whole, *others = copies(lattice)
        return self.window & whole if self.cells is None and not others else self.window


class Placer:
    """Places one window of the grid on each lattice once, however many scenes and bands share it."""

    def __init__(self, grid: Grid, window: Window) -> None:
        self.grid, self.window = grid, window
        self._placed: dict[tuple[str, Affine], Placement] = {}
        self._lock = threading.Lock()

    def place(self, lattice: Lattice, *, turn: bool = True) -> Placement:
        """The nearest cell to each pixel, with `window` in this raster's own rows and columns."""
        inverse = ~(facing(lattice, self.grid) if turn else lattice).transform
        (cols, across), (rows, down) = divmod(round(inverse.c + _NUDGE, 6), 1), divmod(round(inverse.f + _NUDGE, 6), 1)
        key = lattice.crs, Affine(inverse.a, inverse.b, round(across, 6), inverse.d, inverse.e, round(down, 6))
        with self._lock:
            if key not in self._placed:
                self._placed[key] = self._place(Knots.of(self.grid, self.window, *key))
        shared = self._placed[key]
        return replace(shared, window=shared.window.shift(int(rows), int(cols)))

    def _place(self, knots: Knots) -> Placement:
        from covercube.kernels.sampling import nearest_cells

        corners = np.floor(knots.positions) - knots.step * np.indices(knots.positions.shape[1:])
        if (corners == corners[:, :1, :1]).all():
            top, left = (corners[:, 0, 0] + knots.origin).astype(int).tolist()
            return Placement(Window(top, left, *knots.shape), None)
        window = knots.cover()
        bounds = window.row, window.col, *window.shape
        cells = nearest_cells(knots.positions, knots.step, knots.origin, knots.shape, bounds)
        shown = None if cells.min() >= 0 else (cells >= 0).reshape(knots.shape)
        image = np.maximum(cells, 0, out=cells).reshape(knots.shape)
        rim = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
        return Placement(window if window.size else Window(0, 0, 1, 1), cells, rim, shown)


class ElsewhereError(CovercubeError):
    """Raised by `OwnCells`, whose user then starts again with a Placer."""


class OwnCells:
    """Stands in for a Placer, to leave scenes on the `cells` that they all share.

    A pixel takes its nearest cell, so it can as well take that cell's composite: one image is then moved,
    in place of every scene.
    """

    def __init__(self, placer: Placer, cells: NDArray[np.int32], shape: tuple[int, int]) -> None:
        self._placer, self._cells, self.shape = placer, cells, shape

    @staticmethod
    def of(placer: Placer, lattices: Iterable[Lattice | None]) -> "OwnCells | None":
        """None if there is nothing to move, or the lattices differ, or so many cells would cost more than it saves."""
        first, *others = (lattice and placer.place(lattice) for lattice in {*lattices} or {None})
        if first is None or first.cells is None or first.shown is not None:
            return None
        alike = all(other and other.cells is first.cells for other in others)
        few = first.window.size <= _MOST_CELLS * len(first.cells)
        return OwnCells(placer, first.cells, first.window.shape) if alike and few else None

    def place(self, lattice: Lattice) -> Placement:
        placement = self._placer.place(lattice)
        if placement.cells is not self._cells:
            raise ElsewhereError("A file does not lie where its scene does.")
        return replace(placement, cells=None)

    def under(self, wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The cells that some wanted pixel takes."""
        cells = np.zeros(self.shape, np.bool_)
        cells.reshape(-1)[self._cells[wanted.reshape(-1)]] = True
        return cells

    def onto_grid(self, image: NDArray[Any]) -> NDArray[Any]:
        return image.take(self._cells).reshape(self._placer.window.shape)


def facing(lattice: Lattice, grid: Grid) -> Lattice:
    """A lattice in degrees, turned by whole circles to lie nearest the grid: 0 to 360 becomes -360 to 0."""
    if not in_degrees(lattice.crs):
        return lattice
    wanted = float(locate(grid, grid.shape[1] / 2, grid.shape[0] / 2, lattice.crs)[0])
    own, _ = lattice.transform @ (lattice.shape[1] / 2, 0)
    return lattice._replace(transform=Affine.translation(360 * round((wanted - own) / 360), 0) @ lattice.transform)


def copies(lattice: Lattice) -> list[Window]:
    """Where the raster's cells are. One that circles the globe repeats on each side."""
    whole = Window(0, 0, *lattice.shape)
    circle = round(360 / abs(lattice.transform.a or 1)) if in_degrees(lattice.crs) else 0
    return [whole.shift(0, -circle), whole.shift(0, circle), whole] if 0 < circle <= whole.width else [whole]


def fineness(lattice: Lattice, grid: Grid) -> float:
    """How many of the source's cells lie along one pixel of the grid, at the grid's centre."""
    rows, cols = grid.shape[0] / 2 + np.array([0, 1, 0]), grid.shape[1] / 2 + np.array([0, 0, 1])
    col, row = apply(~lattice.transform, *locate(grid, cols, rows, lattice.crs))
    return float(np.sqrt(abs((col[2] - col[0]) * (row[1] - row[0]) - (col[1] - col[0]) * (row[2] - row[0]))))
