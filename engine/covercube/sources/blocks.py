"""Reads a window of a raster block by block: only the blocks in use, and those on a tile's edge only once.

A grid that is turned or shifted against a file cuts through its blocks, so neighbouring tiles need the same
ones. Without the shelf, they would fetch and decode about 1.7 times the bytes that they use.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covercube.core import spares
from covercube.core.grid import Window
from covercube.kernels.sampling import blocks_in_use
from covercube.sources.placing import Placement, copies
from covercube.sources.rasters import Raster

Flags = NDArray[np.bool_]

SHELF_BYTES = 400e6


class Block(NamedTuple):
    values: NDArray[Any]
    done: Future[None]


class Shelf:
    """Decoded blocks that another tile may want. Those that have been wanted already are dropped first."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[Hashable, Block] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def claim(self, file: Hashable, cell: Window, like: NDArray[Any], done: Future[None]) -> Block:
        """The first to want a block gets it empty, with its own `done`, and must fill it. A failed one is forgotten."""
        with self._lock:
            if block := self._blocks.get((file, cell)):
                if not (block.done.done() and block.done.exception()):
                    self._blocks.move_to_end((file, cell), last=False)
                    return block
                self._bytes -= self._blocks.pop((file, cell)).values.nbytes
            block = self._blocks[file, cell] = Block(_like(like, cell), done)
            self._bytes += block.values.nbytes
            while self._bytes > SHELF_BYTES:
                self._bytes -= self._blocks.popitem(last=False)[1].values.nbytes
            return block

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

    @cached_property
    def edge(self) -> list[tuple[tuple[int, int], Window]]:
        return [((row, col), self.window(Window(row, col, 1, 1))) for row, col in np.argwhere(self.shared).tolist()]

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
    parts = {part: part.shift(0, -copy.col) for copy in copies(raster.lattice) if (part := window & copy).size}
    if wanted is None:
        raster.read(planes, {cells: stored[part.inside(window)] for part, cells in parts.items()})
    elif parts:
        _read_blocks(raster, (file, *planes), planes, window, wanted, stored)
    masks = {part: valid for part, cells in parts.items() if (valid := raster.valid(planes, cells)) is not None}
    held = None if window in parts and not masks else _covered(window, *parts)
    if held is not None and masks:
        held = held.copy()
        for part, valid in masks.items():
            held[part.inside(window)] = valid
    return stored, held


@lru_cache(maxsize=16)
def _covered(window: Window, *parts: Window) -> Flags:
    """The same array for each of a scene's bands, so that they can share what follows from it."""
    covered = np.zeros(window.shape, np.bool_)
    for part in parts:
        covered[part.inside(window)] = True
    return covered


def _read_blocks(
    raster: Raster, key: Hashable, planes: list[int], window: Window, wanted: Wanted, stored: NDArray[Any]
) -> None:
    """A tile supplies its own share of the edge before it waits for its neighbours', so none waits in a circle."""
    whole, missing, done = Window(0, 0, *raster.lattice.shape), wanted.used.copy(), Future[None]()
    own, borrowed = dict[Window, Block](), dict[Window, Block]()
    try:
        for place, cell in wanted.edge:
            if (cell := cell & whole).size:
                block = shelf.claim(key, cell, stored, done)
                missing[place] = block.done is done
                (own if block.done is done else borrowed)[cell] = block
        parts = {
            part: stored[part.inside(window)] if part & window == part else _like(stored, part)
            for part in (wanted.window(blocks) & whole for blocks in _join(missing))
            if part.size
        }
        raster.read(planes, parts)
        for part, values in parts.items():
            if part & window != part:
                _copy(values, part, stored, window)
            for cell, block in own.items():
                if cell & part == cell:
                    _copy(values, part, block.values, cell)
    except BaseException as error:
        done.set_exception(error)
        raise
    done.set_result(None)
    for cell, block in borrowed.items():
        block.done.result()
        _copy(block.values, cell, stored, window)


def _like(stored: NDArray[Any], window: Window) -> NDArray[Any]:
    return spares.empty((len(stored), *window.shape), stored.dtype)


def _copy(values: NDArray[Any], held: Window, out: NDArray[Any], wanted: Window) -> None:
    """The cells that the two windows share."""
    both = held & wanted
    out[both.inside(wanted)] = values[both.inside(held)]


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
