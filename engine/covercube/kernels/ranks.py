"""Where a value stands: in a table of distributions, and among the values round it."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

BINS = 512
_GROUP = 16  # bins are also counted in groups, so that a rank adds up few counts


@kernel
def interpolate(
    table: NDArray[np.float32], limits: NDArray[np.float64], points: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Read a three-dimensional table at (3, pixel) points, linearly between its entries and level beyond them.

    Each axis is evenly spaced over its row of `limits`, and has at least two entries. NaN gives NaN.
    """
    found = np.full(points.shape[1], np.nan, np.float32)
    for pixel in range(len(found)):
        if np.isnan(points[0, pixel] + points[1, pixel] + points[2, pixel]):
            continue
        i, u = _place(points[0, pixel], limits[0, 0], limits[0, 1], table.shape[0])
        j, v = _place(points[1, pixel], limits[1, 0], limits[1, 1], table.shape[1])
        k, w = _place(points[2, pixel], limits[2, 0], limits[2, 1], table.shape[2])
        total = 0.0
        for row in range(2):
            for col in range(2):
                along = table[i + row, j + col, k] * (1 - w) + table[i + row, j + col, k + 1] * w
                total += along * (u if row else 1 - u) * (v if col else 1 - v)
        found[pixel] = total
    return found


@kernel
def _place(value: float, low: float, high: float, entries: int) -> tuple[int, float]:
    place = min(max((value - low) / (high - low), 0.0), 1.0) * (entries - 1) if high > low else 0.0
    index = min(int(place), entries - 2)
    return index, place - index


@kernel
def neighbour_percentiles(
    keys: NDArray[np.int32],
    kinds: int,
    corner: tuple[int, int],
    side: int,
    reach: NDArray[np.int64],
    starts: NDArray[np.int64],
    entries: NDArray[np.int32],
    fewest: int,
) -> NDArray[np.float32]:
    """Each pixel's percentile, 0 to 100, among the pixels of its kind in a circle of cells. Ties count half.

    keys is (y, x): kind * BINS + bin, with kind under `kinds`, or -1 for none. Its first pixel lies at `corner` in a
    lattice of cells of `side` pixels, which holds every circle. reach is (row of its cells, row of the circle): how
    many cells it extends to each side. entries[starts[row, col] : starts[row, col + 1]] holds a cell's (key, count)
    pairs. A pixel with fewer than `fewest` neighbours gets NaN. The circle slides along each row, so only its edge
    is visited.
    """
    found = np.full(keys.shape, np.nan, np.float32)
    above = reach.shape[1] // 2
    (top, left), (height, width) = corner, keys.shape
    for row in range(top // side, (top + height - 1) // side + 1):
        bins, groups = np.zeros(kinds * BINS, np.int64), np.zeros(kinds * BINS // _GROUP, np.int64)
        for col in range(left // side, (left + width - 1) // side + 1):
            for line in range(reach.shape[1]):
                cells, half = starts[row - above + line], reach[row - top // side, line]
                if col == left // side:
                    _count(bins, groups, entries, cells[col - half], cells[col + half + 1], 1)
                else:
                    _count(bins, groups, entries, cells[col - half - 1], cells[col - half], -1)
                    _count(bins, groups, entries, cells[col + half], cells[col + half + 1], 1)
            for y in range(max(row * side - top, 0), min((row + 1) * side - top, height)):
                for x in range(max(col * side - left, 0), min((col + 1) * side - left, width)):
                    if keys[y, x] >= 0:
                        found[y, x] = _percentile(bins, groups, keys[y, x], fewest)
    return found


@kernel
def _count(
    bins: NDArray[np.int64], groups: NDArray[np.int64], entries: NDArray[np.int32], first: int, last: int, sign: int
) -> None:
    for entry in range(np.uint64(first), np.uint64(last)):
        key, count = np.uint64(entries[entry, 0]), sign * entries[entry, 1]
        bins[key] += count
        groups[key // np.uint64(_GROUP)] += count


@kernel
def _percentile(bins: NDArray[np.int64], groups: NDArray[np.int64], key: int, fewest: int) -> float:
    """Both loops have a fixed length, so they compile to vector instructions without a branch."""
    first_group, first_bin = np.uint64(key // BINS * (BINS // _GROUP)), np.uint64(key - key % _GROUP)
    below, total = 0, 0
    for group in range(BINS // _GROUP):
        count = groups[first_group + np.uint64(group)]
        total += count
        below += count * (group < key % BINS // _GROUP)
    for place in range(_GROUP):
        below += bins[first_bin + np.uint64(place)] * (place < key % _GROUP)
    return float(100 * (below + bins[key] / 2) / total) if total >= fewest else np.nan
