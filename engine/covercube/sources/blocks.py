"""Reads a window of a raster block by block: only the blocks in use, and those on a tile's edge only once."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core import spares
from covercube.core.grid import Window
from covercube.kernels.sampling import blocks_in_use, copy_blocks
from covercube.sources.placing import Placement, copies
from covercube.sources.rasters import Raster
from covercube.sources.shelf import Block, Lot, shelf

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Wanted:
    """The blocks of a file that a tile uses, and those of them that its neighbours may use too."""

    used: frozenset[Block]
    shared: frozenset[Block]

    @staticmethod
    def under(clear: Flags, placement: Placement, raster: Raster) -> "Wanted":
        """Those under a tile's `clear` (observation, y, x) pixels."""
        window, (height, width), (rows, cols) = placement.window, raster.block, raster.lattice.shape
        first = window.row % height, window.col % width
        used = blocks_in_use(clear.reshape(len(clear), -1), placement.cells, window.shape, first, raster.block)
        shared = np.zeros_like(used)
        if placement.rim is None:
            bottom, right = window.row + window.height, window.col + window.width
            shared[0] |= bool(first[0])
            shared[:, 0] |= bool(first[1])
            shared[-1] |= bool(bottom % height) and bottom < rows
            shared[:, -1] |= bool(right % width) and right < cols
        else:
            row, col = np.divmod(placement.rim, window.width)
            shared[(row + first[0]) // height, (col + first[1]) // width] = True

        def in_file(flags: Flags) -> frozenset[Block]:
            blocks = (np.argwhere(flags) + np.array([window.row // height, window.col // width])).tolist()
            return frozenset((row, col) for row, col in blocks if 0 <= row * height < rows and 0 <= col * width < cols)

        return Wanted(in_file(used), in_file(used & shared))


def read_window(
    raster: Raster, file: Hashable, planes: list[int], window: Window, wanted: Wanted | None
) -> tuple[NDArray[Any], Flags | None]:
    """Stored values (plane, y, x), and which cells the file holds if not all. Only `wanted` blocks are filled."""
    parts = {part: part.shift(0, -copy.col) for copy in copies(raster.lattice) if (part := window & copy).size}
    if wanted and wanted.used and window.size:
        stored = _read_blocks(raster, (file, *planes), planes, window, wanted)
    else:
        stored = spares.empty((len(planes), *window.shape), raster.dtype(planes[0]))
    if wanted is None:
        raster.read(planes, {cells: stored[part.inside(window)] for part, cells in parts.items()})
    masks = {part: valid for part, cells in parts.items() if (valid := raster.valid(planes, cells)) is not None}
    held = None if (window in parts or not window.size) and not masks else _covered(window, *parts)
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


def _read_blocks(raster: Raster, key: Hashable, planes: list[int], window: Window, wanted: Wanted) -> NDArray[Any]:
    """A tile supplies its own share of the edge before it waits for its neighbours', so none waits in a circle."""
    (height, width), dtype, whole = raster.block, raster.dtype(planes[0]), Window(0, 0, *raster.lattice.shape)
    top, left = window.row // height, window.col // width
    rows, cols = -(-(window.row + window.height) // height) - top, -(-(window.col + window.width) // width) - left
    frame = Window(top * height, left * width, rows * height, cols * width)
    values, block = spares.empty((len(planes), *frame.shape), dtype), (height, width * dtype.itemsize)

    def places(lot: Lot) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The row and column of each shared block in the frame, and then in the lot."""
        pairs = [((row - top, col - left), (lot.places[row, col], 0)) for row, col in wanted.shared & lot.places.keys()]
        return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])

    own, others = shelf.claim(key, wanted.shared, (len(planes), *block))
    try:
        parts = (part & whole for part in _join(wanted.used.difference(*(lot.places for lot in others)), raster.block))
        raster.read(planes, {part: values[part.inside(frame)] for part in parts})
        if own.places:
            copy_blocks(values.view(np.uint8), own.values, *places(own), block)
    except BaseException as error:
        own.filled.set_exception(error)
        raise
    own.filled.set_result(None)
    for lot in others:
        lot.filled.result()
        copy_blocks(lot.values, values.view(np.uint8), *places(lot)[::-1], block)
    if frame == window:
        return values
    stored = spares.empty((len(planes), *window.shape), dtype)
    stored[:] = values[window.inside(frame)]
    return stored


@lru_cache(maxsize=64)
def _join(blocks: frozenset[Block], size: tuple[int, int]) -> list[Window]:
    """Rectangles of cells that cover exactly these blocks: runs along each row, stacked where rows agree."""
    runs: dict[tuple[int, int, int], int] = {}  # the first row of each, by its last row, first column and length
    for (row, _), run in groupby(enumerate(sorted(blocks)), key=lambda each: (each[1][0], each[1][1] - each[0])):
        cols = [col for _, (_, col) in run]
        runs[row, cols[0], len(cols)] = runs.pop((row - 1, cols[0], len(cols)), row)
    return [
        Window(first * size[0], col * size[1], (last - first + 1) * size[0], length * size[1])
        for (last, col, length), first in runs.items()
    ]
