"""How good a model is, and what it leans on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.benchmark.model import Values


def mean_square(errors: NDArray[Any]) -> float:
    return float(np.mean(np.square(errors, dtype=np.float64)))


def skill(held_out: str, change: Values, expected: Values) -> dict[str, Any]:
    """R² and the root mean square error, beside that of the simple answer, that cover does not change."""
    error, variance = mean_square(change - expected), mean_square(change - change.mean())
    return {
        "held out": held_out,
        "points": len(change),
        "r2": 1 - error / variance if variance else float("nan"),
        "rmse": error**0.5,
        "rmse of no change": mean_square(change) ** 0.5,
    }


def importances(
    expect: Callable[[Values], NDArray[Any]], features: Values, change: Values, rng: np.random.Generator
) -> NDArray[np.float64]:
    """How much the mean square error grows when each feature in turn is shuffled."""
    error, shuffled, growth = mean_square(change - expect(features)), features.copy(), []
    for index, values in enumerate(features):
        shuffled[index] = rng.permutation(values)
        growth.append(mean_square(change - expect(shuffled)) - error)
        shuffled[index] = values
    return np.array(growth)
