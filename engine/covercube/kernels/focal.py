"""Means over square windows."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel


@kernel
def focal_means(image: NDArray[np.float32], sides: NDArray[np.intp], out: NDArray[np.float32]) -> None:
    """Each pixel's mean over a window of each odd side, leaving NaN out, in a time that no side affects.

    `out` is (side, y, x). `image` is (y, x) with a halo of half the largest side all round.
    """
    halo = (image.shape[0] - out.shape[1]) // 2
    sums = np.zeros((image.shape[0] + 1, image.shape[1] + 1))
    counts = np.zeros(sums.shape, np.int32)
    for row in range(image.shape[0]):
        total, count = 0.0, 0
        for col, value in enumerate(image[row]):
            if not np.isnan(value):
                total, count = total + value, count + 1
            sums[row + 1, col + 1] = sums[row, col + 1] + total
            counts[row + 1, col + 1] = counts[row, col + 1] + count
    for index, side in enumerate(sides):
        near, far = halo - side // 2, halo + side // 2 + 1
        for row in range(out.shape[1]):
            top, bottom = sums[row + near], sums[row + far]
            above, below = counts[row + near], counts[row + far]
            for col in range(out.shape[2]):
                left, right = np.uintp(col + near), np.uintp(col + far)
                seen = below[right] - below[left] - above[right] + above[left]
                mean = (bottom[right] - bottom[left] - top[right] + top[left]) / seen
                out[index, row, col] = mean if seen else np.nan
