"""Class probabilities smoothed through time."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import fast_kernel

_LANES = 256
_DOUBT = 0.5  # added to each stored probability, so that one rounded to 0 rules nothing out


@fast_kernel
def smooth_classes(
    chances: NDArray[np.uint8], missing: int, switches: NDArray[np.float32], weights: NDArray[np.float32]
) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
    """Each period's likeliest class given all periods, under a hidden Markov chain (forward-backward).

    `chances` is (period, class, pixel), in whole units of any size, each of which counts by its class's weight.
    `switches[t]` is the prior chance that a pixel changes class from period t to the next. Returns the (period, pixel)
    class and its probability: -1 and NaN where the period is missing.
    """
    periods, kinds, pixels = chances.shape
    classes, confidence = np.empty((periods, pixels), np.int16), np.empty((periods, pixels), np.float32)
    forward = np.empty((periods, kinds, _LANES), np.float32)
    belief, total = np.empty((kinds, _LANES), np.float32), np.empty(_LANES, np.float32)
    for first in range(0, pixels, _LANES):
        last = min(first + _LANES, pixels)
        belief[:] = 1
        for period in range(periods):
            _observe(belief, chances[period], missing, weights, first, last, total)
            for kind in range(kinds):
                for lane in range(last - first):
                    forward[period, kind, lane] = belief[kind, lane]
            if period + 1 < periods:
                _step(belief, switches[period], last - first)
        belief[:] = 1
        for period in range(periods - 1, -1, -1):
            best, chance = classes[period, first:last], confidence[period, first:last]
            _choose(forward[period], belief, chances[period, 0, first:last], missing, best, chance, total)
            _observe(belief, chances[period], missing, weights, first, last, total)
            if period:
                _step(belief, switches[period - 1], last - first)
    return classes, confidence


@fast_kernel
def _observe(
    belief: NDArray[np.float32],
    chances: NDArray[np.uint8],
    missing: int,
    weights: NDArray[np.float32],
    first: int,
    last: int,
    total: NDArray[np.float32],
) -> None:
    total[:] = 0
    for kind in range(len(belief)):
        for lane, chance in enumerate(chances[kind, first:last]):
            evidence = (np.float32(chance) + np.float32(_DOUBT)) * weights[kind]
            belief[kind, lane] *= np.float32(1) if chance == missing else evidence
            total[lane] += belief[kind, lane]
    for kind in range(len(belief)):
        for lane in range(last - first):
            belief[kind, lane] /= total[lane]


@fast_kernel
def _step(belief: NDArray[np.float32], switch: float, lanes: int) -> None:
    other = np.float32(switch / max(len(belief) - 1, 1))
    same = np.float32(1 - switch - other)
    for kind in range(len(belief)):
        for lane in range(lanes):
            belief[kind, lane] = belief[kind, lane] * same + other


@fast_kernel
def _choose(
    forward: NDArray[np.float32],
    backward: NDArray[np.float32],
    seen: NDArray[np.uint8],
    missing: int,
    best: NDArray[np.int16],
    chance: NDArray[np.float32],
    total: NDArray[np.float32],
) -> None:
    total[:], chance[:], best[:] = 0, 0, 0
    for kind in range(len(forward)):
        for lane in range(len(best)):
            both = forward[kind, lane] * backward[kind, lane]
            total[lane] += both
            best[lane] = kind if both > chance[lane] else best[lane]
            chance[lane] = max(chance[lane], both)
    for lane in range(len(best)):
        best[lane] = -1 if seen[lane] == missing else best[lane]
        chance[lane] = np.float32(np.nan) if seen[lane] == missing else chance[lane] / total[lane]
