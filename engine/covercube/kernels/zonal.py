"""Area-weighted statistics of zones, each given as runs of neighbouring pixels with one weight.

`image` is flat, with NaN where it is missing. Run `r` covers `lengths[r]` pixels from `starts[r]`, each of
`weights[r]` hectares, and zone `z` owns the runs from `first[z]` up to `first[z + 1]`.
"""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import fast_kernel, kernel

Image = NDArray[np.float32]
Places = NDArray[np.int64]
Floats = NDArray[np.float64]

_PIXELS_A_BIN, _MOST_BINS = 4, 1 << 16
_FEW = 24


@kernel
def zone_statistics(
    image: Image, first: Places, starts: Places, lengths: Places, weights: Floats, levels: Floats, thresholds: Image
) -> Floats:
    """(zone, [valid hectares, mean, the quantile at each level, the hectares under each threshold])."""
    table = np.full((len(first) - 1, 2 + len(levels) + len(thresholds)), np.nan)
    for zone in range(len(table)):
        own, row = slice(first[zone], first[zone + 1]), table[zone]
        below = row[2 + len(levels) :]
        area, total = _sums(image, starts[own], lengths[own], weights[own], thresholds, below)
        row[0] = area
        if area > 0:
            row[1] = total / area
            if len(levels):
                _quantiles(image, starts[own], lengths[own], weights[own], levels, row[2:])
    return table


@kernel
def class_areas(
    image: NDArray[np.int32], first: Places, starts: Places, lengths: Places, weights: Floats, codes: NDArray[np.int32]
) -> Floats:
    """(zone, class) hectares. `codes` rise, and a pixel that holds none of them is missing."""
    table = np.zeros((len(first) - 1, len(codes)))
    for zone in range(len(table) if len(codes) else 0):
        place = 0
        for run in range(first[zone], first[zone + 1]):
            for code in image[starts[run] : starts[run] + lengths[run]]:
                if code != codes[place]:
                    place = min(int(np.searchsorted(codes, code)), len(codes) - 1)
                if code == codes[place]:
                    table[zone, place] += weights[run]
    return table


@fast_kernel
def _sums(
    image: Image, starts: Places, lengths: Places, weights: Floats, thresholds: Image, below: Floats
) -> tuple[float, float]:
    area, total, below[:] = 0.0, 0.0, 0.0
    for run in range(len(starts)):
        values, count, amount = image[starts[run] : starts[run] + lengths[run]], 0, 0.0
        for index in range(len(values)):
            valid = abs(values[index]) < np.float32(np.inf)
            count += valid
            amount += values[index] if valid else np.float32(0)
        area += count * weights[run]
        total += amount * weights[run]
        for place in range(len(thresholds)):
            threshold, count = thresholds[place], 0
            for index in range(len(values)):
                count += (values[index] < threshold) & (values[index] > np.float32(-np.inf))
            below[place] += count * weights[run]
    return area, total


@kernel
def _quantiles(image: Image, starts: Places, lengths: Places, weights: Floats, levels: Floats, out: Floats) -> None:
    """Pixel `i` of `n`, in order of value, stands `i / (n - 1)` of the way through its own weight; a quantile
    is interpolated between two of them. With equal weights that is NumPy's default.

    A histogram finds where each level falls, so that only the pixels round it are sorted.
    """
    size = lengths.sum()
    bins = min(size // _PIXELS_A_BIN + 1, _MOST_BINS)
    low, high = _rough_range(image, starts)
    scale, cells = np.float32((bins - 1) / (high - low) if high > low else 0), np.empty(size, np.uint32)
    counts, areas, done = np.zeros(bins + 1, np.int64), np.zeros(bins + 1), 0
    for run in range(len(starts)):
        values, own = image[starts[run] : starts[run] + lengths[run]], cells[done : done + lengths[run]]
        _bin(values, low, scale, bins, own)
        for index in range(len(own)):
            counts[own[index]] += 1
            areas[own[index]] += weights[run]
        done += lengths[run]
    ranks, before = _preceding(counts[:bins]), _preceding(areas[:bins])
    spans, wanted = np.empty((len(levels), 2), np.int64), np.zeros(bins + 1, np.int64)
    for place, level in enumerate(levels):
        middle = min(int(np.searchsorted(before, level * before[bins], "right")) - 1, bins - 1)
        left = max(int(np.searchsorted(ranks, ranks[middle])) - 1, 0)
        right = min(int(np.searchsorted(ranks, ranks[middle + 1], "right")), bins)
        spans[place, 0], spans[place, 1], wanted[left:right] = left, right, counts[left:right]
    offsets = _preceding(wanted)
    picked, shares = _pick(image, starts, lengths, weights, cells, wanted, offsets)
    for place, level in enumerate(levels):
        left, right = spans[place]
        near = slice(offsets[left], offsets[right])
        _sort(picked[near], shares[near])
        out[place] = _between(picked[near], shares[near], ranks[left], ranks[bins], level * before[bins] - before[left])


@kernel
def _rough_range(image: Image, starts: Places) -> tuple[np.float32, np.float32]:
    """The range of each run's first pixel. It only sets the bins' width: what lies beyond joins the end ones."""
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for start in starts:
        if abs(image[start]) < np.inf:
            low, high = min(low, image[start]), max(high, image[start])
    return (low, high) if low <= high else (np.float32(0), np.float32(0))


@fast_kernel
def _bin(values: Image, low: np.float32, scale: np.float32, bins: int, cells: NDArray[np.uint32]) -> None:
    """A missing value goes to the one past the last."""
    last, missing = np.float32(bins - 1), np.float32(bins)
    for index in range(len(values)):
        cell = (values[index] - low) * scale
        cell = cell if cell > np.float32(0) else np.float32(0)
        cell = cell if cell < last else last
        cells[index] = np.int32(cell if abs(values[index]) < np.float32(np.inf) else missing)


@kernel
def _preceding(amounts: NDArray[np.generic]) -> NDArray[np.generic]:
    sums = np.zeros(len(amounts) + 1, amounts.dtype)
    for index in range(len(amounts)):
        sums[index + 1] = sums[index] + amounts[index]
    return sums


@kernel
def _pick(
    image: Image,
    starts: Places,
    lengths: Places,
    weights: Floats,
    cells: NDArray[np.uint32],
    wanted: Places,
    offsets: Places,
) -> tuple[Image, Floats]:
    """The values and weights of the wanted bins, bin by bin."""
    picked, shares, free, done = np.empty(offsets[-1], np.float32), np.empty(offsets[-1]), offsets.copy(), 0
    for run in range(len(starts)):
        own = cells[done : done + lengths[run]]
        for index in range(len(own)):
            if wanted[own[index]]:
                picked[free[own[index]]], shares[free[own[index]]] = image[starts[run] + index], weights[run]
                free[own[index]] += 1
        done += lengths[run]
    return picked, shares


@kernel
def _sort(values: Image, weights: Floats) -> None:
    """Both by value, in place and stably. They come nearly in order, unless one bin holds many values."""
    moves = _FEW * len(values)
    for index in range(1, len(values)):
        value, weight, place = values[index], weights[index], index
        while place and values[place - 1] > value:
            values[place], weights[place] = values[place - 1], weights[place - 1]
            place -= 1
        values[place], weights[place] = value, weight
        moves -= index - place
        if moves < 0:
            order = np.argsort(values, kind="mergesort")
            sorted_values, sorted_weights = values[order], weights[order]
            for place in range(len(order)):
                values[place], weights[place] = sorted_values[place], sorted_weights[place]
            return


@kernel
def _between(values: Image, weights: Floats, rank: int, count: int, target: float) -> float:
    """The value at `target` hectares into these sorted pixels, the first of which is number `rank` of `count`."""
    passed, previous = 0.0, 0.0
    for index in range(len(values)):
        position = passed + weights[index] * (rank + index) / max(count - 1, 1)
        if position > target:
            start = np.float64(values[max(index - 1, 0)])
            return float(start + (values[index] - start) * (target - previous) / (position - previous))
        passed, previous = passed + weights[index], position
    return float(values[-1])
