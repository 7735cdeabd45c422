"""Area-weighted statistics of zones, each given as runs of neighbouring pixels with one weight.

`image` is flat, with NaN where it is missing. Run `r` covers `lengths[r]` pixels from `starts[r]`, each of
`weights[r]` hectares, and zone `z` owns the runs from `first[z]` up to `first[z + 1]`.

NumPy's searches, sorts and slice assignments would treble the time that these take to compile.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import fast_kernel, kernel

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Places = NDArray[np.int64]
Bins = NDArray[np.uint16]

_PIXELS_A_BIN, _MOST_BINS = 8, 65_535


@kernel
def zone_statistics(
    image: Singles, first: Places, starts: Places, lengths: Places, weights: Singles, levels: Doubles, limits: Singles
) -> Doubles:
    """(zone, [valid hectares, mean, the quantile at each level, the hectares under each limit])."""
    table = np.zeros((len(first) - 1, 2 + len(levels) + len(limits)))
    for zone in range(len(table)):
        own, row = slice(first[zone], first[zone + 1]), table[zone]
        values, areas = _gather(image, starts[own], lengths[own], weights[own])
        _sums(values, areas, limits, row)
        if not len(values):
            for column in range(1, 2 + len(levels)):
                row[column] = np.nan
        elif len(levels):
            _quantiles(values, areas, levels, row[2:])
    return table


@kernel
def class_areas(
    image: NDArray[np.int32], first: Places, starts: Places, lengths: Places, weights: Singles, codes: NDArray[np.int32]
) -> Doubles:
    """(zone, class) hectares. `codes` rise, and a pixel that holds none of them is missing."""
    table = np.zeros((len(first) - 1, len(codes)))
    for zone in range(len(table) if len(codes) else 0):
        place = 0
        for run in range(first[zone], first[zone + 1]):
            for pixel in range(starts[run], starts[run] + lengths[run]):
                if image[pixel] != codes[place]:
                    place = _last_within(codes, image[pixel])
                if image[pixel] == codes[place]:
                    table[zone, place] += weights[run]
    return table


@kernel
def _gather(image: Singles, starts: Places, lengths: Places, weights: Singles) -> tuple[Singles, Singles]:
    """A zone's valid pixels and their weights, side by side, so that every later pass is one plain loop."""
    size = 0
    for length in lengths:
        size += length
    values, areas, count = np.empty(size, np.float32), np.empty(size, np.float32), np.uint64(0)
    for run in range(len(starts)):
        weight = weights[run]
        for pixel in range(np.uint64(starts[run]), np.uint64(starts[run] + lengths[run])):  # unsigned: no wraparound
            value = image[pixel]
            values[count], areas[count] = value, weight
            count += np.uint64(abs(value) < np.float32(np.inf))
    return values[:count], areas[:count]


@fast_kernel
def _sums(values: Singles, areas: Singles, limits: Singles, row: Doubles) -> None:
    """Fills the first two places of the row, and the last one for each limit."""
    area, total = 0.0, 0.0
    for index in range(len(values)):
        area += areas[index]
        total += np.float64(areas[index]) * values[index]
    row[0], row[1] = area, total / area
    for place in range(len(limits)):
        limit, below = limits[place], 0.0
        for index in range(len(values)):
            below += areas[index] * np.float32(values[index] < limit)
        row[len(row) - len(limits) + place] = below


@kernel
def _quantiles(values: Singles, areas: Singles, levels: Doubles, out: Doubles) -> None:
    """Pixel `i` of `n`, in order of value, stands `i / (n - 1)` of the way through its own weight; a quantile
    is interpolated between two of them. With equal weights that is NumPy's default.

    A histogram finds where each level falls, so that only the pixels round it are sorted.
    """
    count = min(len(values) // _PIXELS_A_BIN + 1, _MOST_BINS)
    bins = _binned(values, count)
    ranks, before = _histogram(bins, areas, count)
    spans, offsets = np.zeros((len(levels), 2), np.int64), np.zeros(count + 1, np.int64)
    for place in range(len(levels)):
        middle = _last_within(before[:count], levels[place] * before[count])
        # The pixel before the level's bin and the one after it may be needed too.
        spans[place, 0] = _last_within(ranks[:count], ranks[middle] - 1)
        spans[place, 1] = _last_within(ranks[:count], ranks[middle + 1]) + 1
        for cell in range(spans[place, 0], spans[place, 1]):
            offsets[cell + 1] = ranks[cell + 1] - ranks[cell]
    picked, shares = _pick(values, areas, bins, offsets)
    for place in range(len(levels)):
        left, near = spans[place, 0], slice(offsets[spans[place, 0]], offsets[spans[place, 1]])
        target = levels[place] * before[count] - before[left]
        out[place] = _between(picked[near], shares[near], ranks[left], len(values), target)


@fast_kernel
def _binned(values: Singles, count: int) -> Bins:
    """A sample sets the bins' width: what lies beyond its range joins the end ones."""
    low = high = values[0]
    for index in range(0, len(values), 37):
        low, high = min(low, values[index]), max(high, values[index])
    last, bins = np.float32(count - 1), np.empty(len(values), np.uint16)
    scale = np.float32(last / (high - low) if high > low else 0)
    for index in range(len(values)):
        cell = (values[index] - low) * scale
        cell = cell if cell > np.float32(0) else np.float32(0)
        bins[index] = np.int32(cell if cell < last else last)
    return bins


@kernel
def _histogram(bins: Bins, areas: Singles, count: int) -> tuple[Places, Doubles]:
    """The pixels and the hectares that come before each bin, and then all of them."""
    ranks, before = np.zeros(count + 1, np.int64), np.zeros(count + 1)
    for index in range(len(bins)):
        cell = bins[index]
        ranks[cell] += 1
        before[cell] += areas[index]
    rank, area = 0, 0.0
    for place in range(count + 1):
        ranks[place], rank = rank, rank + ranks[place]
        before[place], area = area, area + before[place]
    return ranks, before


@kernel
def _last_within(rising: NDArray[Any], limit: Any) -> int:
    """The last place whose value is at most `limit`, or else 0."""
    low, high = 0, len(rising)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if rising[middle] <= limit else (low, middle)
    return low


@kernel
def _pick(values: Singles, areas: Singles, bins: Bins, offsets: Places) -> tuple[Singles, Singles]:
    """The values and weights of the wanted bins, in order of value.

    `offsets[bin + 1]` comes holding a wanted bin's count, and `offsets[bin]` is left holding its first place.
    """
    wanted, total = np.empty(len(offsets) - 1, np.uint16), 0
    for cell in range(len(wanted)):
        count = offsets[cell + 1]
        wanted[cell], offsets[cell + 1] = count > 0, total
        total += count
    picked, shares = np.empty(total, np.float32), np.empty(total, np.float32)
    for index in range(len(bins)):
        if wanted[bins[index]]:
            place = offsets[bins[index] + 1]
            picked[place], shares[place], offsets[bins[index] + 1] = values[index], areas[index], place + 1
    for cell in range(len(wanted)):
        if wanted[cell]:
            _sort(picked[offsets[cell] : offsets[cell + 1]], shares[offsets[cell] : offsets[cell + 1]])
    return picked, shares


@kernel
def _sort(values: Singles, weights: Singles) -> None:
    """Both by value, in place: Shell's method, as one bin can hold most of a zone."""
    gap, disorder = len(values), 0
    for index in range(1, len(values)):
        disorder += values[index - 1] > values[index]
    while gap > 1 and disorder:
        gap = max(1, gap * 2 // 7)
        for index in range(gap, len(values)):
            value, weight, place = values[index], weights[index], index
            while place >= gap and values[place - gap] > value:
                values[place], weights[place] = values[place - gap], weights[place - gap]
                place -= gap
            values[place], weights[place] = value, weight


@kernel
def _between(values: Singles, weights: Singles, rank: int, count: int, target: float) -> float:
    """The value at `target` hectares into these sorted pixels, the first of which is number `rank` of `count`."""
    passed, previous = 0.0, 0.0
    for index in range(len(values)):
        position = passed + weights[index] * (rank + index) / max(count - 1, 1)
        if position > target:
            start = np.float64(values[max(index - 1, 0)])
            return float(start + (values[index] - start) * (target - previous) / (position - previous))
        passed, previous = passed + weights[index], position
    return float(values[-1])
