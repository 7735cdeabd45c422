"""Weights on a model's probabilities, so that it maps as much of each class as there is.

The likeliest class is the best guess for one pixel, but the commonest class wins most doubtful ones, and so a count
of the map overstates it. A balanced forest errs as far the other way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.learn.accuracy import confusion

MOST_PIXELS = 50_000

_STEPS = np.geomspace(0.4, 0.002, 50)  # in the logarithm of a weight, which can so move some fiftyfold

Weights = NDArray[np.float32]


def matching_weights(mapped: Callable[[Weights], NDArray[Any]], classes: NDArray[Any], count: int) -> Weights:
    """A weight for each of `count` classes. `mapped` classifies held-out pixels, whose true `classes` are given.

    A weight moves from 1 only while its class's count is more than a standard error from the true one. So a few
    errors among a few points change nothing, and nor does a class that the pixels lack.
    """
    weights = np.ones(count, np.float32)
    matrix = confusion(mapped(weights), classes, count)
    true, found = matrix.sum(0), matrix.sum(1)
    error = np.where(true, np.sqrt(true + found - 2 * matrix.diagonal()), np.inf)
    for step in _STEPS:
        if not (excess := np.sign(found - true) * (abs(found - true) > error)).any():
            break
        weights *= np.exp(-step * excess)
        found = np.bincount(mapped(weights), minlength=count)
    return weights


def area_weights(chances: NDArray[Any], classes: NDArray[Any]) -> Weights:
    """From (class, pixel) probabilities."""
    every = -(-len(classes) // MOST_PIXELS)
    rows = np.ascontiguousarray(chances.T[::every], np.float32)
    return matching_weights(lambda weights: (rows * weights).argmax(1), classes[::every], len(chances))


def weighted(chances: NDArray[Any], weights: Weights) -> NDArray[Any]:
    """(class, pixel) probabilities that still add up to 1."""
    scaled = chances * weights[:, None]
    return np.asarray(np.divide(scaled, scaled.sum(0), out=scaled))
