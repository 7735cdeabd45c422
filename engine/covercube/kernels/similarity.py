"""How alike two images are."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

_SIDE = 7


@kernel
def structural_similarity(first: NDArray[np.float32], second: NDArray[np.float32], span: float) -> tuple[float, int]:
    """The sum of SSIM (Wang et al. 2004) over the 7 x 7 windows of two (y, x) images, and how many there are.

    `span` is the range of the values. A window uses the pixels that are not NaN in either image, and counts if
    those include its centre and are more than half of it.
    """
    height, width = first.shape
    if min(height, width) < _SIDE:
        return 0.0, 0
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    columns, sums = np.zeros((5, width)), np.empty((5, width - _SIDE + 1))
    totals, counts = np.zeros((2, width - _SIDE + 1))
    for y in range(height):
        _add_row(columns, first[y], second[y], 1.0)
        if y < _SIDE - 1:
            continue
        for moment in range(5):
            column, row = columns[moment], sums[moment]
            for x in range(len(row)):
                total = 0.0
                for offset in range(_SIDE):
                    total += column[x + offset]
                row[x] = total
        centres = first[y - _SIDE // 2, _SIDE // 2 :] + second[y - _SIDE // 2, _SIDE // 2 :]
        for x in range(len(totals)):
            n, a, b = sums[0, x], sums[1, x], sums[2, x]
            cross, own, pairs = 2 * a * b, a * a + b * b, n * (n - 1)
            above = (cross + c1 * n * n) * (2 * n * sums[4, x] - cross + c2 * pairs)
            under = (own + c1 * n * n) * (n * sums[3, x] - own + c2 * pairs)
            counted = (2 * n > _SIDE * _SIDE) & (not np.isnan(centres[x]))
            totals[x] += above / under if counted else 0.0
            counts[x] += counted
        _add_row(columns, first[y - _SIDE + 1], second[y - _SIDE + 1], -1.0)
    return totals.sum(), int(counts.sum())


@kernel
def _add_row(
    columns: NDArray[np.float64], first: NDArray[np.float32], second: NDArray[np.float32], sign: float
) -> None:
    """Add to each column's count, two sums, sum of squares and sum of products."""
    for x in range(len(first)):
        gap = np.isnan(first[x] + second[x])
        a, b = 0.0 if gap else np.float64(first[x]), 0.0 if gap else np.float64(second[x])
        columns[0, x] += 0.0 if gap else sign
        columns[1, x] += sign * a
        columns[2, x] += sign * b
        columns[3, x] += sign * (a * a + b * b)
        columns[4, x] += sign * a * b
