"""Carrying pixels from a source's lattice to the output grid.

`knots` is (2, rows, cols): the source row and column, in fractional pixels, of the centre of every
`step`th output pixel. `origin` is the first output pixel's offset from the first knot. Between knots,
positions are interpolated.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

Floats = NDArray[np.float32]
_RUN = np.uint64(256)


@kernel
def _positions(knots: NDArray[np.float64], step: int, row: int, col: int, out: NDArray[np.float64]) -> None:
    """Fill `out` (2, pixel) with the source positions along one output row."""
    above, down = row // step, row % step / step
    for axis in range(2):
        upper, lower = knots[axis, above], knots[axis, above + 1]
        for knot in range(col // step, (col + out.shape[1] - 1) // step + 1):
            left = upper[knot] + down * (lower[knot] - upper[knot])
            rise = (upper[knot + 1] + down * (lower[knot + 1] - upper[knot + 1]) - left) / step
            first = knot * step - col
            for pixel in range(max(first, 0), min(first + step, out.shape[1])):
                out[axis, pixel] = left + (pixel - first) * rise


@kernel
def nearest_cells(
    knots: NDArray[np.float64],
    step: int,
    origin: tuple[int, int],
    shape: tuple[int, int],
    window: tuple[int, int, int, int],
) -> NDArray[np.int32]:
    """Each output pixel's flat index in the source window (row, col, height, width), or -1 outside it."""
    top, left, height, width = window
    cells, line = np.empty(shape, np.int32), np.empty((2, shape[1]))
    for row in range(shape[0]):
        _positions(knots, step, origin[0] + row, origin[1], line)
        for col in range(shape[1]):
            y, x = np.floor(line[0, col]) - top, np.floor(line[1, col]) - left
            cells[row, col] = y * width + x if 0 <= y < height and 0 <= x < width else -1
    return cells.reshape(-1)


@kernel
def bilinear(
    values: Floats,
    corner: tuple[int, int],
    knots: NDArray[np.float64],
    step: int,
    origin: tuple[int, int],
    shape: tuple[int, int],
) -> Floats:
    """Interpolate `values` (y, x), whose first cell is `corner` of the source, between cell centres.

    A pixel is NaN if its own cell is. Other missing neighbours give their weight to those present.
    """
    out, line = np.full(shape, np.nan, np.float32), np.empty((2, shape[1]))
    height, width = values.shape
    for row in range(shape[0]):
        _positions(knots, step, origin[0] + row, origin[1], line)
        for col in range(shape[1]):
            y, x = line[0, col] - 0.5, line[1, col] - 0.5
            top, left = np.floor(y) - corner[0], np.floor(x) - corner[1]
            if not (0 <= top < height - 1 and 0 <= left < width - 1):
                continue
            down, across = y - np.floor(y), x - np.floor(x)
            if np.isnan(values[int(top) + (down >= 0.5), int(left) + (across >= 0.5)]):
                continue
            total = weights = 0.0
            for i in range(2):
                for j in range(2):
                    value = values[int(top) + i, int(left) + j]
                    if not np.isnan(value):
                        weight = (down if i else 1 - down) * (across if j else 1 - across)
                        total += weight * value
                        weights += weight
            out[row, col] = total / weights
    return out


@kernel
def assemble(blocks: NDArray[Any], sample: int, differenced: bool, top: int, left: int, out: NDArray[Any]) -> None:
    """Fill `out` (y, x), which starts at `top` and `left` of the first of `blocks` (row, col, y, x, sample).

    Values are unsigned. If `differenced`, each is stored as its change from the last in its block's row.
    """
    height, width = blocks.shape[2], blocks.shape[3]
    for col in range(blocks.shape[1]):
        first = max(0, left - col * width)
        for row in range(out.shape[0]):
            values = blocks[(top + row) // height, col, (top + row) % height, :, sample]
            line, used = out[row, col * width + first - left : (col + 1) * width - left], values[first:]
            if differenced:
                total = np.uint64(values[:first].sum())
                for pixel in range(len(line)):
                    total += used[pixel]
                    line[pixel] = total
            else:
                for pixel in range(len(line)):
                    line[pixel] = used[pixel]


@kernel
def copy_blocks(
    source: NDArray[np.uint8],
    target: NDArray[np.uint8],
    origins: NDArray[np.int64],
    places: NDArray[np.int64],
    size: tuple[int, int],
) -> None:
    """Copy blocks between arrays (plane, y, byte). `origins` and `places` are (block, 2), counted in blocks."""
    height, width = size
    for plane in range(len(source)):
        for block in range(len(places)):
            for row in range(height):
                old = source[plane, origins[block, 0] * height + row, origins[block, 1] * width :]
                new = target[plane, places[block, 0] * height + row, places[block, 1] * width :]
                for byte in range(width):
                    new[byte] = old[byte]


@kernel
def decode(
    stored: NDArray[Any], corner: tuple[int, int], clear: NDArray[np.bool_], first: int, packing: Floats, out: Floats
) -> None:
    """Write physical values for the rows from `first` on into `out`. The arrays are (observation, y, x).

    `stored` covers the part of `clear` that starts at `corner`. `packing` is scale, offset, the lowest and highest
    valid stored values, and one stored value that marks a gap. Whatever is not stored, clear and valid becomes NaN.
    """
    (scale, offset, low, high, gap), (top, left) = packing, corner
    for observation in range(out.shape[0]):
        for row in range(first, first + out.shape[1]):
            line, held = out[observation, row - first], 0 <= row - top < stored.shape[1]
            if not held or stored.shape[2] < len(line):
                line.fill(np.nan)
            if held:
                values, seen, line = stored[observation, row - top], clear[observation, row, left:], line[left:]
                for pixel in range(len(values)):
                    value = np.float32(values[pixel])
                    valid = seen[pixel] & (value >= low) & (value <= high) & (value != gap)
                    line[pixel] = value * scale + offset if valid else np.float32(np.nan)


@kernel
def gather(values: NDArray[Any], cells: NDArray[np.int32], wanted: NDArray[np.bool_], out: NDArray[Any]) -> None:
    """`values` (observation, cell) to `out` (observation, pixel). Runs with no `wanted` pixel are left as they are."""
    pixels = np.uint64(len(cells))  # unsigned indices need no test for wrapping round
    for observation in range(values.shape[0]):
        row, seen, line = values[observation], wanted[observation], out[observation]
        for first in range(np.uint64(0), pixels, _RUN):
            last, found = min(first + _RUN, pixels), np.uint8(0)
            for pixel in range(first, last):
                found |= np.uint8(seen[pixel])
            for pixel in range(first, last if found else first):
                line[pixel] = row[np.uint32(cells[pixel])]


@kernel
def blocks_in_use(
    clear: NDArray[np.bool_],
    cells: NDArray[np.int32] | None,
    shape: tuple[int, int],
    first: tuple[int, int],
    block: tuple[int, int],
) -> NDArray[np.bool_]:
    """Which blocks of a file hold a clear pixel. The window `shape` starts `first` cells into block (0, 0)."""
    used = np.zeros(shape[0] * shape[1], np.uint8)
    for seen in clear:
        if cells is None:
            for pixel in range(len(seen)):
                used[pixel] |= seen[pixel]
        else:
            for pixel in range(len(seen)):
                used[np.uint32(cells[pixel])] |= seen[pixel]
    blocks = np.zeros(((first[0] + shape[0] - 1) // block[0] + 1, (first[1] + shape[1] - 1) // block[1] + 1), np.bool_)
    for row in range(shape[0]):
        line, flags = used[row * shape[1] : (row + 1) * shape[1]], blocks[(first[0] + row) // block[0]]
        for col in range(len(flags)):
            if not flags[col]:
                flags[col] = line[max(0, col * block[1] - first[1]) : (col + 1) * block[1] - first[1]].sum() > 0
    return blocks


@kernel
def dilate(flags: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Set every cell of `flags` (y, x) within a Euclidean `radius` of a set one."""
    height, width = flags.shape
    reach = np.full((height, width), radius + 1, np.uint8)  # distance up or down to a set cell
    for sweep in range(2):
        previous = np.full(width, radius + 1, np.uint8)
        for count in range(height):
            row = height - 1 - count if sweep else count
            for col in range(width):
                previous[col] = 0 if flags[row, col] else min(previous[col] + 1, reach[row, col])
                reach[row, col] = previous[col]
    out = np.zeros((height, width), np.bool_)
    for row in range(height):
        for shift in range(max(-radius, 1 - width), min(radius, width - 1) + 1):
            limit = np.uint8(np.sqrt(radius**2 - shift**2))
            line, near = out[row, max(0, -shift) :], reach[row, max(0, shift) :]
            for col in range(width - abs(shift)):
                line[col] |= near[col] <= limit
    return out
