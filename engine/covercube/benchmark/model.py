"""The two models of a year's change, as they are saved and as tasks use them. Neither needs what fitted it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.ranks import interpolate
from covercube.learn.files import ModelFile
from covercube.learn.trees import Trees

Values = NDArray[np.float32]
Arrays = dict[str, NDArray[Any]]

_LOADING = threading.Lock()
_USUAL_ERRORS = 5  # the training years count for this many errors, which steadies the scatter of a few


class Model(Protocol):
    """`features` is (feature, pixel): those of the study that `used` lists, in that order."""

    @property
    def used(self) -> NDArray[np.int64]: ...

    def expect(self, features: Values) -> Values:
        """The change in cover that the weather and the land predict."""

    def rank(self, change: Values, expected: Values, start: Values, rain: Values) -> Values:
        """The quantile of the observed change, from 0 to 100, with no allowance for the region's swing."""

    def arrays(self) -> Arrays: ...


@dataclass(frozen=True)
class PaperModel:
    """A random forest, and its out-of-bag errors in order (Zhang et al. 2019)."""

    used: NDArray[np.int64]
    forest: Trees
    errors: Values

    def expect(self, features: Values) -> Values:
        return np.asarray(self.forest.predict(features)[0], np.float32)

    def rank(self, change: Values, expected: Values, start: Values, rain: Values) -> Values:
        # Whole quantiles change only at a hundred of the errors.
        steps = self.errors[np.ceil((np.arange(100) + 0.5) / 100 * len(self.errors)).astype(int) - 1]
        residual = change - expected
        return np.where(np.isnan(residual), residual, np.searchsorted(steps, residual, "right").astype(np.float32))

    def arrays(self) -> Arrays:
        return {"used": self.used, "errors": self.errors, **self.forest.arrays("forest")}


@dataclass(frozen=True)
class Line:
    """A weighted sum of features, each held to `limits`. Rain enters by its `root`: more of it adds less and less."""

    weights: NDArray[np.float64]
    intercept: NDArray[np.float64]
    limits: Values
    root: NDArray[np.bool_]

    def __call__(self, features: Values) -> Values:
        # Summed in order, since a matrix product rounds differently for different numbers of pixels.
        total = np.full(features.shape[1], self.intercept, np.float64)
        for values, weight, limits, root in zip(features, self.weights, self.limits, self.root, strict=True):
            held = values.clip(*limits)
            total += weight * (np.sqrt(held) if root else held)
        return total.astype(np.float32)


@dataclass(frozen=True)
class Spread:
    """The distribution of errors for each year's rain and level, the cover that start and weather lead one to expect.

    `shares` is (rain, level, error): the percentage of errors below, on axes evenly spaced over `limits`.
    `drift` is the slope and the intercept of the line on start cover that the errors are centred on.
    """

    shares: Values
    limits: NDArray[np.float64]
    drift: Values

    def rank(self, change: Values, expected: Values, start: Values, rain: Values) -> Values:
        centre = expected + self.drift[0] * start + self.drift[1]
        return interpolate(self.shares, self.limits, np.stack([rain, start + centre, change - centre]))


@dataclass(frozen=True)
class ConditionalModel:
    """A line, and trees that correct it. Errors are `whole`, or `local` once the region's swing and scatter are out.

    `variance` is that of local errors in the training years. A model without it takes no scatter out.
    """

    line: Line
    trees: Trees
    whole: Spread
    local: Spread
    variance: float

    @property
    def used(self) -> NDArray[np.int64]:
        return np.arange(len(self.line.weights))

    def expect(self, features: Values) -> Values:
        return corrected(self.line, self.trees, features)

    def rank(self, change: Values, expected: Values, start: Values, rain: Values) -> Values:
        return self.whole.rank(change, expected, start, rain)

    def arrays(self) -> Arrays:
        parts = {"line": vars(self.line), "whole": vars(self.whole), "local": vars(self.local)}
        plain = {f"{name}.{key}": array for name, part in parts.items() for key, array in part.items()}
        return plain | self.trees.arrays() | {"variance": np.array(self.variance)}


def swing_and_scatter(others: NDArray[np.float64], variance: float) -> Values:
    """The mean of some errors, and how many times wider than usual they lie round it.

    `others` is (3, ...): their count, their sum and their sum of squares.
    """
    count, total, squares = others
    swing = total / np.maximum(count, 1)
    if not variance:
        return np.stack([swing, np.ones_like(swing)], dtype=np.float32)
    wider = np.maximum(squares - total * swing, 0) / variance
    ratio = (wider + _USUAL_ERRORS) / (np.maximum(count - 1, 0) + _USUAL_ERRORS)
    return np.stack([swing, np.sqrt(ratio)], dtype=np.float32)


def corrected(line: Line, trees: Trees, features: Values) -> Values:
    straight = line(features)
    return np.asarray(straight + trees.predict(with_level(features, straight))[0], np.float32)


def with_level(features: Values, change: Values) -> Values:
    return np.vstack([features, features[0] + change])


def load_model(file: ModelFile) -> Model:
    """The saved model, loaded once a process."""
    with _LOADING:
        return _load(file)


@lru_cache(maxsize=2)
def _load(file: ModelFile) -> Model:
    arrays = file.weights
    if file.description["method"] == "paper":
        return PaperModel(arrays["used"], Trees.from_arrays(arrays, "forest"), arrays["errors"])
    whole, local = (Spread(**_part(arrays, name)) for name in ("whole", "local"))
    line, variance = Line(**_part(arrays, "line")), float(arrays.get("variance", 0))
    return ConditionalModel(line, Trees.from_arrays(arrays), whole, local, variance)


def _part(arrays: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key.removeprefix(f"{name}."): array for key, array in arrays.items() if key.startswith(f"{name}.")}
