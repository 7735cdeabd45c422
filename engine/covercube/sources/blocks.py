"""Reads a window of a raster block by block: only the blocks in use, and those on a tile's edge only once.

A grid that is turned or shifted against a file cuts through its blocks, so neighbouring tiles need the same
ones. Without the shelf, they would fetch and decode about 1.7 times the bytes that they use.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core import spares
from covercube.core.grid import Window
from covercube.kernels.sampling import blocks_in_use
from covercube.sources.placing import Placement, copies
from covercube.sources.rasters import Raster

Flags = NDArray[np.bool_]
Block = Future[NDArray[Any]]

SHELF_BYTES = 400e6


class Shelf:
    """Decoded blocks that another tile may want. Those that have been wanted already are dropped first."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[Hashable, tuple[Block, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def claim(self, key: Hashable, size: int) -> tuple[Block, bool]:
        """The block, and whether the caller is the first to want it, and so must supply it or `withdraw` it."""
        with self._lock:
            if key in self._blocks:
                self._blocks.move_to_end(key, last=False)
                return self._blocks[key][0], False
            self._bytes += size
            while self._bytes > SHELF_BYTES and self._blocks:
                self._bytes -= self._blocks.popitem(last=False)[1][1]
            self._blocks[key] = (block := Block()), size
            return block, True

    def withdraw(self, key: Hashable, block: Block, error: BaseException) -> None:
        with self._lock:
            self._bytes -= self._blocks.pop(key, (block, 0))[1]
        block.set_exception(error)

    def clear(self) -> None:
        with self._lock:
            self._blocks.clear()
            self._bytes = 0


shelf = Shelf()


@dataclass(frozen=True)
class Wanted:
    """Blocks by their row and column from `corner`, the first cell of the first. `shared` ones are on the edge."""

    used: Flags
    shared: Flags
    corner: tuple[int, int]
    size: tuple[int, int]

    @staticmethod
    def under(clear: Flags, placement: Placement, raster: Raster, shape: tuple[int, int]) -> "Wanted":
        """Those under the `clear` (observation, pixel) pixels of a tile of this shape."""
        window, (height, width) = placement.window, raster.block
        first = window.row % height, window.col % width
        used = blocks_in_use(clear, placement.cells, window.shape, first, raster.block)
        shared, (rows, cols) = np.zeros_like(used), raster.lattice.shape
        if placement.cells is None:
            bottom, right = window.row + window.height, window.col + window.width
            shared[0] |= bool(first[0])
            shared[:, 0] |= bool(first[1])
            shared[-1] |= bool(bottom % height) and bottom < rows
            shared[:, -1] |= bool(right % width) and right < cols
        else:
            cells = placement.cells.reshape(shape)
            row, col = np.divmod(np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]]), window.width)
            shared[(row + first[0]) // height, (col + first[1]) // width] = True
        return Wanted(used, shared & used, (window.row - first[0], window.col - first[1]), raster.block)

    def window(self, blocks: Window) -> Window:
        height, width = self.size
        return Window(blocks.row * height, blocks.col * width, blocks.height * height, blocks.width * width).shift(
            *self.corner
        )


def read_window(
    raster: Raster, file: Hashable, planes: list[int], window: Window, wanted: Wanted | None
) -> tuple[NDArray[Any], Flags | None]:
    """Stored values (plane, y, x), and which cells the file holds if not all. Only `wanted` blocks are filled."""
    stored = spares.empty((len(planes), *window.shape), raster.dtype(planes[0]))
    held = np.zeros(window.shape, np.bool_)
    for copy in copies(raster.lattice):
        if not (part := window & copy).size:
            continue
        if wanted is None:
            raster.read(planes, {part.shift(0, -copy.col): stored[part.inside(window)]})
        else:
            _read_blocks(raster, (file, *planes), planes, window, wanted, stored)
        valid = raster.valid(planes, part.shift(0, -copy.col))
        if valid is None and part == window:
            return stored, None
        held[part.inside(window)] = True if valid is None else valid
    return stored, held


def _read_blocks(
    raster: Raster, key: Hashable, planes: list[int], window: Window, wanted: Wanted, stored: NDArray[Any]
) -> None:
    """A tile supplies its own share of the edge before it waits for its neighbours', so none waits in a circle."""
    whole, depth = Window(0, 0, *raster.lattice.shape), len(planes) * stored.itemsize
    missing, own, borrowed = wanted.used.copy(), dict[Window, Block](), dict[Window, Block]()
    for row, col in np.argwhere(wanted.shared).tolist():
        if (cell := wanted.window(Window(row, col, 1, 1)) & whole).size:
            block, missing[row, col] = shelf.claim((key, cell), depth * cell.size)
            (own if missing[row, col] else borrowed)[cell] = block
    try:
        parts = {
            part: stored[part.inside(window)] if part & window == part else _like(stored, part)
            for part in (wanted.window(blocks) & whole for blocks in _join(missing))
            if part.size
        }
        raster.read(planes, parts)
        for part, values in parts.items():
            if part & window != part:
                _copy(values, part, stored, window)
            for cell in [cell for cell in own if cell & part == cell]:
                own[cell].set_result(_copy(values, part, _like(stored, cell), cell))
                del own[cell]
    except BaseException as error:
        for cell, block in own.items():
            shelf.withdraw((key, cell), block, error)
        raise
    for cell, block in borrowed.items():
        _copy(block.result(), cell, stored, window)


def _like(stored: NDArray[Any], window: Window) -> NDArray[Any]:
    return spares.empty((len(stored), *window.shape), stored.dtype)


def _copy(values: NDArray[Any], held: Window, out: NDArray[Any], wanted: Window) -> NDArray[Any]:
    """The cells that the two windows share."""
    both = held & wanted
    out[both.inside(wanted)] = values[both.inside(held)]
    return out


def _join(used: Flags) -> Iterator[Window]:
    """Rectangles that cover exactly the set cells: runs along each row, stacked where rows agree."""
    row = 0
    for line, same in groupby(used.tolist()):
        height = len(list(same))
        edges = [
            col for col, (before, now) in enumerate(zip([False, *line], [*line, False], strict=True)) if before != now
        ]
        yield from (
            Window(row, start, height, stop - start) for start, stop in zip(edges[::2], edges[1::2], strict=True)
        )
        row += height
