"""Random forests, grown by scikit-learn and judged on the points that each tree left out."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor

from covercube.benchmark.model import Values
from covercube.benchmark.samples import Samples
from covercube.benchmark.scores import importances, mean_square
from covercube.learn.trees import Trees

LEAF = 5  # points, as in R's randomForest


@dataclass(frozen=True)
class Forester:
    """Grows forests on these samples, each from a new seed."""

    samples: Samples
    rng: np.random.Generator
    threads: int

    def grow(self, features: NDArray[np.int64], trees: int, mtry: int | None = None) -> "Forest":
        """`mtry`, the number of features tried at a split, defaults to a third of them."""
        estimator = RandomForestRegressor(
            max_features=mtry or max(1, len(features) // 3),
            min_samples_leaf=LEAF,
            warm_start=True,
            n_jobs=self.threads,
            random_state=self.rng.integers(2**31),
        )
        forest = Forest(estimator, self.samples.features[features], self.samples.change)
        forest.add(trees)
        return forest


class Forest:
    """A forest that can be given more trees."""

    def __init__(self, estimator: RandomForestRegressor, features: Values, change: Values) -> None:
        self.size = 0
        self._estimator = estimator
        self._features = features
        self._change = change
        self._left_out: list[NDArray[np.bool_]] = []
        self._total, self._votes = np.zeros((2, len(change)))

    def add(self, count: int) -> None:
        self._estimator.set_params(n_estimators=self.size + count).fit(self._features.T.copy(), self._change)
        self.trees = Trees.of(self._estimator)
        for index, bag in enumerate(self._estimator.estimators_samples_[self.size :], self.size):
            out = np.bincount(bag, minlength=len(self._change)) == 0
            self._total[out] += self._predict(index, self._features[:, out])
            self._votes += out
            self._left_out.append(out)
        self.size += count

    @property
    def errors(self) -> NDArray[np.float64]:
        """Each point's error by the trees that did not learn from it, if there are any."""
        judged = self._votes > 0
        return np.asarray(self._change[judged] - self._total[judged] / self._votes[judged])

    @property
    def error(self) -> float:
        return mean_square(self.errors)

    def importances(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """Breiman's: the growth of each tree's out-of-bag error when a feature is shuffled, averaged over trees."""
        growth = [
            importances(partial(self._predict, index), self._features[:, out], self._change[out], rng)
            for index, out in enumerate(self._left_out)
        ]
        return np.asarray(np.mean(growth, axis=0))

    def _predict(self, tree: int, features: Values) -> NDArray[np.float64]:
        return np.asarray(self.trees.select(slice(tree, tree + 1)).predict(features)[0])
