"""The task that forecasts one tile of forecast.zarr or hindcast.zarr."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from covercube.core.grid import Window
from covercube.forecast.card import Card
from covercube.forecast.distribution import QUANTILES, Distribution
from covercube.forecast.models import Prediction, Request, model_named
from covercube.forecast.variables import FLAG, below, supposing
from covercube.store import Slices


@dataclass(frozen=True)
class IssueTile:
    """Forecasts one tile. `steps` maps each period of the cube to issue from to its place in the store.

    Only the `sites`, if there are any, get values.
    """

    request: Request
    tile: Window
    steps: Mapping[int, int]
    thresholds: tuple[float, ...]
    periods: int
    sites: tuple[Window, ...] = ()

    def __call__(self) -> Slices:
        card, request = Card.of(self.request.model), self.request
        predictions = model_named(card.model).predict(request)
        for issue, prediction in zip(request.issues, predictions, strict=True):
            for name, values in self._products(card, issue, prediction):
                yield name, self.steps[issue], self._on_tile(values)

    def _products(self, card: Card, issue: int, prediction: Prediction) -> Iterator[tuple[str, NDArray[np.float32]]]:
        horizon, forecast = self.request.horizon, np.zeros(self.request.window.shape, bool)
        for index, target in enumerate(card.targets):
            recent = self._seen(target.name, range(issue + 1 - card.context, issue + 1)) & self._wanted()
            forecast |= recent
            centre = np.where(recent, prediction.centre[index], np.nan)
            distribution = Distribution(centre, prediction.spread[index], card.errors[index][:horizon], target.limits)
            yield target.name, np.clip(centre, *target.limits)
            for name, level in QUANTILES.items():
                yield f"{target.name}_{name}", distribution.quantile(level)
            for threshold in self.thresholds:
                yield below(target.name, threshold), distribution.below(threshold)
            for scenario, values in prediction.scenarios.items():
                supposed = np.where(recent, np.clip(values[index], *target.limits), np.nan)
                if scenario == "observed":
                    supposed[self.periods - issue - 1 :] = np.nan
                yield supposing(target.name, scenario), supposed
        if card.drivers:
            present = np.logical_and.reduce([self._seen(driver.name, [issue]) for driver in card.drivers])
            yield FLAG, np.broadcast_to(np.where(forecast, ~present, np.float32(np.nan)), centre.shape)

    def _seen(self, name: str, steps: Sequence[int]) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.request.record.read(name, steps, self.request.window)).any(0))

    def _wanted(self) -> NDArray[np.bool_]:
        window = self.request.window
        wanted = np.full(window.shape, not self.sites)
        for site in self.sites:
            wanted[(site & window).inside(window)] = True
        return wanted

    def _on_tile(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.request.window == self.tile:
            return values
        whole = np.full((len(values), *self.tile.shape), np.nan, np.float32)
        whole[self.request.window.inside(self.tile)] = values
        return whole
