"""The medoid: a composite in which each pixel is one real observation."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import fast_kernel

Floats = NDArray[np.float32]
_LANES = 256


@fast_kernel
def medoid(stack: Floats) -> Floats:
    """Pick each pixel's observation with the least summed distance to its others (Flood 2013).

    `stack` is (band, observation, pixel), with NaN in all bands of what was not observed. Returns (band, pixel).
    """
    bands, observations, pixels = stack.shape
    out = np.full((bands, pixels), np.nan, np.float32)
    squared, totals = np.empty(_LANES, np.float32), np.empty((observations, _LANES), np.float32)
    for first in range(0, pixels, _LANES):
        lanes = min(_LANES, pixels - first)
        totals.fill(0)
        for one in range(observations):
            for other in range(one):
                squared.fill(0)
                for band in range(bands):
                    a, b = stack[band, one, first:], stack[band, other, first:]
                    for lane in range(lanes):
                        squared[lane] += (a[lane] - b[lane]) ** 2
                mine, theirs = totals[one], totals[other]
                for lane in range(lanes):
                    distance = np.sqrt(squared[lane]) if squared[lane] == squared[lane] else np.float32(0)
                    mine[lane] += distance
                    theirs[lane] += distance
        for lane in range(lanes):
            least, best = np.inf, 0
            for one in range(observations):
                if totals[one, lane] < least and not np.isnan(stack[0, one, first + lane]):
                    least, best = totals[one, lane], one
            for band in range(bands if observations else 0):
                out[band, first + lane] = stack[band, best, first + lane]
    return out
