"""The three steps of VSURF (Genuer et al. 2015), with smaller and fewer forests than its defaults."""

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeRegressor

from covercube.benchmark.forest import Forester

Features = NDArray[np.int64]

_TREES = 30
_RANKINGS, _REPEATS = 5, 3


def select(forester: Forester) -> dict[str, Features]:
    """The features that each step keeps, most important first."""
    relevant = _threshold(forester)
    errors = np.array([_errors(forester, relevant[: count + 1]) for count in range(len(relevant))])
    means, best = errors.mean(axis=1), errors.mean(axis=1).argmin()
    # Interpretation: the smallest of the nested models that is within a standard deviation of the best.
    count = int(np.argmax(means <= means[best] + errors[best].std(ddof=1))) + 1
    chosen = _prediction(forester, relevant[:count], means)
    return {"threshold": relevant, "interpretation": relevant[:count], "prediction": chosen}


def _threshold(forester: Forester) -> Features:
    """Keep what matters more than the importance of a useless feature varies."""
    every = np.arange(len(forester.samples.features))
    importance = np.array([forester.grow(every, _TREES).importances(forester.rng) for _ in range(_RANKINGS)])
    ranked = np.argsort(-importance.mean(axis=0), kind="stable")
    curve = DecisionTreeRegressor(min_samples_leaf=2, random_state=0)
    noise = curve.fit(every[:, None], importance.std(axis=0, ddof=1)[ranked]).predict(every[:, None]).min()
    return ranked[: max(1, np.sum(importance.mean(axis=0) > noise))]


def _prediction(forester: Forester, features: Features, nested: NDArray[np.float64]) -> Features:
    """Add each feature in turn only if it lowers the error by more than those left out moved it."""
    jumps = np.abs(np.diff(nested[len(features) - 1 :]))
    if not jumps.size:
        return features
    kept, error = features[:1], nested[0]
    for feature in features[1:]:
        tried = np.append(kept, feature)
        if (lower := np.mean(_errors(forester, tried))) < error - jumps.mean():
            kept, error = tried, lower
    return kept


def _errors(forester: Forester, features: Features) -> list[float]:
    return [forester.grow(features, _TREES).error for _ in range(_REPEATS)]
