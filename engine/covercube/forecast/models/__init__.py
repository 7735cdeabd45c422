"""The models that a recipe can choose. Each module fits and predicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

from numpy.typing import NDArray

from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.forecast.card import Card
from covercube.forecast.record import Floats, Record
from covercube.forecast.section import Forecast, Kind, Network, Scenario
from covercube.learn.files import ModelFile
from covercube.store import Published

if TYPE_CHECKING:
    from covercube.learn.windows import Windows


_MODULES: dict[Kind, str] = {"default": "default", "convlstm": "sequence", "predrnn": "sequence", "twin": "twin"}


@dataclass(frozen=True)
class Course:
    """All that a model may learn from: the first `periods` of the cube, at the sites on its unfinished card.

    `sample` is (layer, period, 3, 3 * pixel): the histories of some of those pixels, each amid its neighbours.
    """

    cube: Published
    section: Forecast
    card: Card
    periods: int
    sample: Floats
    checkpoints: Location
    threads: int | None

    def windows(self, sites: Sequence[Window], steps: range, length: int, min_valid: float, share: float) -> "Windows":
        """Windows of the card's layers, within this share of the memory that the recipe allows."""
        from covercube.learn.windows import Windows

        names, memory = [layer.name for layer in self.card.layers], int(share * self.section.training.memory_gb * 1e9)
        return Windows(
            self.cube, names, sites, steps, length, memory=memory, min_valid=min_valid, threads=self.threads or 1
        )


@dataclass(frozen=True)
class Fitted:
    """`errors` holds, for each target, (lead, case) errors on held-out data in units of the forecast's spread."""

    weights: Mapping[str, NDArray[Any]]
    errors: Sequence[Floats]
    training: Mapping[str, Any]
    network: Network | None = None


@dataclass(frozen=True)
class Request:
    """Forecasts to make over a window, from each of some periods."""

    model: ModelFile
    record: Record
    window: Window
    issues: Sequence[int]
    horizon: int
    scenarios: Sequence[Scenario]


@dataclass(frozen=True)
class Prediction:
    """One issue. Each array is (target, lead, y, x)."""

    centre: Floats
    spread: Floats
    scenarios: Mapping[Scenario, Floats] = field(default_factory=dict)


class Model(Protocol):
    def fit(self, course: Course) -> Fitted: ...

    def predict(self, request: Request) -> Iterator[Prediction]:
        """One prediction for each issue, which sees no later period unless a scenario is `observed`."""


def model_named(kind: Kind) -> Model:
    return cast(Model, import_module(f"{__name__}.{_MODULES[kind]}"))
