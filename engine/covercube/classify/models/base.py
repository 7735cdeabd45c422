"""What every classifier is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.settings import Models
from covercube.core.location import Location


@dataclass(frozen=True)
class Examples:
    """`values` is (feature, sample), with NaN where missing. `classes` are numbered from 0."""

    values: NDArray[np.float32]
    classes: NDArray[np.intp]


@dataclass(frozen=True)
class Course:
    """`threads` is None for all of the machine's. A network keeps its unfinished training at `checkpoint`.

    With `match_areas` the model's probabilities will be weighted, which a search over settings must allow for.
    """

    training: Examples
    validation: Examples
    settings: Models
    threads: int | None = None
    checkpoint: Location | None = None
    match_areas: bool = False

    @property
    def outputs(self) -> int:
        return int(self.training.classes.max()) + 1


@dataclass(frozen=True)
class Fitted:
    """`design` is the JSON that it takes to use the weights, and `training` says how they came about."""

    weights: Mapping[str, NDArray[Any]]
    design: Mapping[str, Any]
    training: Mapping[str, Any]


def module(kind: str) -> Any:
    """A classifier's module. Those for pixels have `fit(course)`, and `predict(model, values)` for (class, pixel)."""
    return import_module(f"covercube.classify.models.{ {'lightgbm': 'boosting', 'dnn': 'dense'}.get(kind, kind) }")


def is_network(kind: str) -> bool:
    return kind in ("dnn", "unet")


def scaled(values: NDArray[np.float32], design: Mapping[str, Any]) -> NDArray[np.float32]:
    """(feature, ...) values as a network takes them: standardised, with the mean where one is missing."""
    mean, spread = (np.float32(design[key]).reshape(-1, *[1] * (values.ndim - 1)) for key in ("mean", "spread"))
    standard: NDArray[np.float32] = (values - mean) / spread
    standard[np.isnan(standard)] = 0
    return standard


def scaling(values: NDArray[np.float32]) -> dict[str, list[float]]:
    """The part of a design that `scaled` reads, from (feature, sample) training values."""
    known = np.ma.masked_invalid(values.astype(np.float64))
    spread = known.std(1).filled(0)
    return {"mean": known.mean(1).filled(0).tolist(), "spread": np.where(spread > 0, spread, 1).tolist()}
