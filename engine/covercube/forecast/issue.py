"""The task that forecasts one tile of forecast.zarr or hindcast.zarr."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.grid import Window
from covercube.forecast.card import Card, Layer
from covercube.forecast.distribution import QUANTILES, Distribution
from covercube.forecast.layout import FLAG, below, supposing
from covercube.forecast.models import Prediction, Request, model_named
from covercube.forecast.record import Floats
from covercube.store import Slices


@dataclass(frozen=True)
class IssueTile:
    """Forecasts one tile. `steps` maps each period of the cube to issue from to its place in the store.

    Only the `sites`, if there are any, get values, and of the store's `leads` only those that are requested.
    """

    request: Request
    tile: Window
    leads: int
    steps: Mapping[int, int]
    thresholds: tuple[float, ...]
    periods: int
    sites: tuple[Window, ...] = ()

    def __call__(self) -> Slices:
        card, request = Card.of(self.request.model), self.request
        first, known = request.issues[0] + 1 - card.context, request.issues[-1] + 1
        targets = [request.record.read(layer.name, range(first, known), request.window) for layer in card.targets]
        for issue, prediction in zip(request.issues, model_named(card.model).predict(request), strict=True):
            recent = [series[: issue + 1 - first][-card.context :] for series in targets]
            for name, values in self._products(card, issue, prediction, recent):
                yield name, self.steps[issue], self._on_tile(values)

    def _products(
        self, card: Card, issue: int, prediction: Prediction, recent: list[Floats]
    ) -> Iterator[tuple[str, Floats]]:
        request, forecast = self.request, np.zeros(self.request.window.shape, bool)
        for index, (target, context) in enumerate(zip(card.targets, recent, strict=True)):
            seen, limits = np.isfinite(context).any(0) & self._wanted(), self._limits(target, context)
            forecast |= seen
            centre = np.where(seen, prediction.centre[index], np.nan)
            distribution = Distribution(centre, prediction.spread[index], card.errors[index][: request.horizon], limits)
            yield target.name, np.clip(centre, *limits)
            for name, level in QUANTILES.items():
                yield f"{target.name}_{name}", distribution.quantile(level)
            for threshold in self.thresholds:
                yield below(target.name, threshold), distribution.below(threshold)
            for scenario, values in prediction.scenarios.items():
                supposed = np.where(seen, np.clip(values[index], *limits), np.nan)
                if scenario == "observed":
                    supposed[self.periods - issue - 1 :] = np.nan
                yield supposing(target.name, scenario), supposed
        if card.drivers:
            drivers = np.concatenate([request.record.read(each.name, [issue], request.window) for each in card.drivers])
            flag = np.where(forecast, np.isnan(drivers).any(0), np.float32(np.nan))
            yield FLAG, np.broadcast_to(flag, centre.shape)

    def _limits(self, target: Layer, context: Floats) -> tuple[Any, Any]:
        """The cube's valid range holds everywhere. Limits from training give way at a pixel that is past them."""
        (floor, ceiling), attrs = target.limits, self.request.record.arrays[target.name].variable.attrs
        if not target.yielding:
            return floor, ceiling
        lowest, highest = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
        rounding = 1e-4 * target.span
        floors = np.where((context < floor - rounding).any(0), lowest, max(floor, lowest))
        ceilings = np.where((context > ceiling + rounding).any(0), highest, min(ceiling, highest))
        return floors.astype(np.float32), ceilings.astype(np.float32)

    def _wanted(self) -> NDArray[np.bool_]:
        window = self.request.window
        wanted = np.full(window.shape, not self.sites)
        for site in self.sites:
            wanted[site.inside(window)] = True
        return wanted

    def _on_tile(self, values: Floats) -> Floats:
        if values.shape == (self.leads, *self.tile.shape):
            return values
        whole = np.full((self.leads, *self.tile.shape), np.nan, np.float32)
        whole[: len(values)][self.request.window.inside(self.tile)] = values
        return whole
