"""A model's card: the JSON beside its weights, which says all that is needed to apply it."""

from datetime import date
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.periods import MONTHS, Period, Step
from covercube.forecast.section import Forecast, Kind, Network
from covercube.learn.files import ModelFile
from covercube.store import Published

FOLDER = "models/forecast"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Layer(_Frozen):
    """A target or a driver, as the training periods showed it.

    `floor` and `ceiling` bound a forecast; if `yielding`, not at a pixel that has lately been past them. `low` is
    the 20th percentile, `wet` is whether the layer rises with the first driver, and `definition` is a fingerprint
    of how the cube made it.
    """

    name: str
    units: str | None
    minimum: float
    maximum: float
    mean: float
    deviation: float
    low: float
    floor: float | None
    ceiling: float | None
    wet: bool
    yielding: bool = False
    definition: str | None = None

    @property
    def span(self) -> float:
        return (self.maximum - self.minimum) or 1.0

    @property
    def limits(self) -> tuple[float, float]:
        return -np.inf if self.floor is None else self.floor, np.inf if self.ceiling is None else self.ceiling


class Split(_Frozen):
    """The times and places that a model learned from, and those that test it.

    It saw no period from `trained_until` on. Where the test sites are not `sampled`, they cover the whole area.
    """

    area: str
    trained_until: date
    test_from: date
    train: tuple[Window, ...]
    validation: tuple[Window, ...]
    test: tuple[Window, ...]
    sampled: bool

    @property
    def shares_periods(self) -> bool:
        """Whether the test is held out by place alone."""
        return self.test_from < self.trained_until


class Card(_Frozen):
    """`damping` is the damped-anomaly baseline's factor, and `errors` the held-out error's distribution in
    units of the forecast's own spread. Both are indexed by target and then by lead."""

    kind: Literal["forecast"] = "forecast"
    model: Kind
    step: Step
    targets: tuple[Layer, ...]
    drivers: tuple[Layer, ...]
    horizon: int
    context: int
    site_size: int
    network: Network | None
    settings: dict[str, Any]
    data: str
    split: Split
    simulated: bool
    damping: list[list[float]]
    errors: list[list[list[float]]] = []

    @staticmethod
    def of(model: ModelFile) -> "Card":
        if model.description.get("kind") != "forecast":
            raise InputError(f"{model.location} is not a forecast model. Name the output that `covercube train` made.")
        return Card.model_validate(model.description)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return *self.targets, *self.drivers

    @property
    def per_year(self) -> int:
        return Period(self.split.test_from, MONTHS[self.step]).per_year

    def scaling(self) -> NDArray[np.float32]:
        """Each layer's minimum and span, as (2, layer)."""
        return np.array([(layer.minimum, layer.span) for layer in self.layers], np.float32).T.copy()

    def misfit(self, cube: Published, section: Forecast) -> str | None:
        """Why this model cannot make the section's forecast from the cube, or None if it can."""
        for key, layers, names in (
            ("target", self.targets, section.target),
            ("drivers", self.drivers, section.drivers),
        ):
            if sorted(known := [layer.name for layer in layers]) != sorted(names):
                return f"it was trained with `{key}: [{', '.join(known)}]`, and the recipe has [{', '.join(names)}]"
        for layer in self.layers:
            if (units := cube.variable(layer.name).attrs.get("units")) != layer.units:
                return f"it was trained on '{layer.name}' in {_units(layer.units)}, and the cube has {_units(units)}"
        if (step := cube.periods[0].step) != self.step:
            return f"it was trained on {self.step}s, and the cube holds {step}s"
        if section.horizon > self.horizon:
            return f"it was trained for a horizon of {self.horizon}, and the recipe asks for {section.horizon}"
        return None

    def hindsight(self, cube: Published) -> str | None:
        """Says so if the model has learned from the very periods that it would forecast."""
        if self.split.area == area_of(cube) and cube.periods[-1].end < self.split.trained_until:
            return f"it has seen this area up to {self.split.trained_until}, and the cube ends with {cube.periods[-1]}"
        return None


def area_of(cube: Published) -> str:
    return fingerprint(cube.grid.to_json(), [(tile.row, tile.col) for tile in cube.tiles])


def _units(units: str | None) -> str:
    return f"units of '{units}'" if units else "no stated units"
