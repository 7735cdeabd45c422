"""Counting in a series of class maps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel


@kernel
def run_starts(maps: NDArray[Any]) -> NDArray[np.intp]:
    """Where each row breaks into runs of pixels with one history. `maps` is (period, y, x); returns flat places."""
    periods, height, width = maps.shape
    starts, found = np.empty(height * width, np.intp), 0
    breaks = np.empty(width, np.bool_)
    for row in range(height):
        breaks[:] = False
        breaks[0] = True
        for period in range(periods):
            before, after, marks = maps[period, row, :-1], maps[period, row, 1:], breaks[1:]
            for col in range(width - 1):
                marks[col] |= before[col] != after[col]
        for col in range(width):
            if breaks[col]:
                starts[found] = row * width + col
                found += 1
    return starts[:found]


@kernel
def follow(histories: NDArray[Any], missing: int) -> NDArray[np.int32]:
    """Follow each history of (period, history) classes across its gaps.

    Returns (5, history): the number of changes, or -1 if seen less than twice; the periods in which the first and
    the last change were seen, or -1; and the first and the last class seen.
    """
    result = np.full((5, histories.shape[1]), -1, np.int32)
    changes, first_change, last_change, first, last = result[0], result[1], result[2], result[3], result[4]
    first[:], last[:] = missing, missing
    for period in range(len(histories)):
        for at, now in enumerate(histories[period]):
            again = (now != missing) & (last[at] != missing)
            changed = again & (now != last[at])
            changes[at] = max(changes[at], 0) + changed if again else changes[at]
            first_change[at] = period if changed & (first_change[at] < 0) else first_change[at]
            last_change[at] = period if changed else last_change[at]
            first[at] = now if first[at] == missing else first[at]
            last[at] = last[at] if now == missing else now
    return result


@kernel
def cross_tabulate(
    values: NDArray[Any], pairs: NDArray[np.intp], bounds: NDArray[np.intp], weights: NDArray[np.float64], size: int
) -> NDArray[np.float64]:
    """Sum weights by each pair of values that occurs.

    `values` is (layer, item), each under `size`; `pairs` is (pair, 2) layers; `weights` is (item, 2), the first
    above 0. Group g holds the items from bounds[g] to bounds[g + 1]. Returns rows of group, pair, value, value,
    and the two sums.
    """
    sums, touched = np.zeros((size * size, 2)), np.empty(size * size, np.intp)
    rows, filled = np.empty((64, 6)), 0
    for group in range(len(bounds) - 1):
        for pair in range(len(pairs)):
            before, after, found = values[pairs[pair, 0]], values[pairs[pair, 1]], 0
            for item in range(bounds[group], bounds[group + 1]):
                cell = np.intp(before[item]) * size + np.intp(after[item])
                if sums[cell, 0] == 0:
                    touched[found] = cell
                    found += 1
                sums[cell, 0] += weights[item, 0]
                sums[cell, 1] += weights[item, 1]
            while filled + found > len(rows):
                rows = np.concatenate((rows, rows))
            for cell in touched[:found]:
                row = rows[filled]
                row[0], row[1], row[2], row[3] = group, pair, cell // size, cell % size
                row[4], row[5] = sums[cell, 0], sums[cell, 1]
                sums[cell], filled = 0, filled + 1
    return rows[:filled]


@kernel
def moments_by_class(values: NDArray[np.float32], classes: NDArray[Any], size: int) -> NDArray[np.float64]:
    """From (band, pixel) values and each pixel's class, or -1, to (5, band, class): count, sum, squares, min, max."""
    result = np.zeros((5, len(values), size))
    result[3], result[4] = np.inf, -np.inf
    for band in range(len(values)):
        for pixel, kind in enumerate(classes):
            value = np.float64(values[band, pixel])
            if kind >= 0 and not np.isnan(value):
                result[0, band, kind] += 1
                result[1, band, kind] += value
                result[2, band, kind] += value * value
                result[3, band, kind] = min(result[3, band, kind], value)
                result[4, band, kind] = max(result[4, band, kind], value)
    return result
