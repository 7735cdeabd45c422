"""Weights on a model's probabilities, so that it maps as much of each class as there is.

The likeliest class is the best guess for one pixel, but the commonest class wins most doubtful ones, and so a count
of the map overstates it. A balanced forest errs as far the other way.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.learn.accuracy import confusion

MOST_PIXELS = 50_000

_SWEEPS = 30
_WIDEST = np.log(30)


def area_weights(chances: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.float32]:
    """From held-out (class, pixel) probabilities and their true classes, a weight for each class.

    A weight moves from 1 only as far as it takes to bring the class's count within a standard error of the true one.
    So a few errors among a few points change nothing, and nor does a class that the pixels lack.
    """
    every = -(-len(classes) // MOST_PIXELS)
    logs, kinds = np.log(chances[:, ::every].clip(1e-6), dtype=np.float32), np.arange(len(chances))
    matrix = confusion(logs.argmax(0), classes[::every], len(kinds))
    true = matrix.sum(0)
    error = np.ceil(np.sqrt(true + matrix.sum(1) - 2 * matrix.diagonal())).astype(int)
    fewest, most = (true - error).clip(0), (true + error + 1).clip(max=true.sum() + 1)
    shifts = np.zeros(len(kinds), np.float32)
    for _ in range(_SWEEPS):
        scores = logs + shifts[:, None]
        second, best = np.partition(scores, -2, axis=0)[-2:]
        # The shift at which a class gains its first pixel, its second, and so on.
        gains = np.sort(np.where(scores == best, second, best) - logs)
        gains = np.pad(gains, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        needed = np.clip(0, gains[kinds, fewest], gains[kinds, most]).clip(-_WIDEST, _WIDEST) * (true > 0)
        shifts = (shifts + needed) / 2
    return np.exp(shifts)


def weighted(chances: NDArray[Any], weights: NDArray[np.float32]) -> NDArray[Any]:
    """(class, pixel) probabilities that still add up to 1."""
    scaled = chances * weights[:, None]
    return np.asarray(np.divide(scaled, scaled.sum(0), out=scaled))
