"""The layout of forecast.zarr and hindcast.zarr, and the task that fills one tile of either."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from covercube.core.grid import Window
from covercube.core.periods import Period
from covercube.forecast.card import Card
from covercube.forecast.distribution import QUANTILES, Distribution
from covercube.forecast.models import Prediction, Request, model_named
from covercube.forecast.record import Record
from covercube.forecast.section import Forecast
from covercube.store import Layout, Published, Slices, Variable

FLAG = "driver_missing"
_COVER_THRESHOLDS = (50.0, 70.0)


def thresholds_of(cube: Published, section: Forecast) -> tuple[float, ...]:
    """Those of the recipe; or, for cover in percent, the two that graziers are held to."""
    if section.thresholds is not None:
        return tuple(sorted(set(section.thresholds)))
    percent = all(cube.variable(name).attrs.get("units") == "%" and "cover" in name.lower() for name in section.target)
    return _COVER_THRESHOLDS if percent else ()


def below(target: str, threshold: float) -> str:
    return f"{target}_below_{np.format_float_positional(threshold, trim='-')}"


def layout(cube: Published, section: Forecast, record: Record, periods: Sequence[Period], tile: int) -> Layout:
    """A store of issues on the record's grid, in tiles no larger than `tile`."""
    grid = replace(record.grid, tile=min(cube.grid.tile, tile))
    side = grid.tile * record.coarsen
    touched = {(cell.row // side, cell.col // side) for source in cube.tiles for cell in source.cells(side, side)}
    tiles = tuple(tile for tile in grid.tiles if (tile.row // grid.tile, tile.col // grid.tile) in touched)
    variables = [variable for name in section.target for variable in _variables(cube, section, name)]
    if section.drivers:
        flags = {0: "all drivers present", 1: "forecast without a driver"}
        variables.append(Variable.of_classes(FLAG, flags, attrs={"long_name": "a driver was missing at the issue"}))
    return Layout(grid, tiles, tuple(periods), tuple(variables), section.horizon, simulated=cube.layout.simulated)


def _variables(cube: Published, section: Forecast, target: str) -> Iterator[Variable]:
    source = cube.variable(target)
    attrs = {key: source.attrs[key] for key in ("units", "valid_min", "valid_max") if key in source.attrs}
    meanings = {target: "median", **{f"{target}_{name}": f"{level:.0%} quantile" for name, level in QUANTILES.items()}}
    for scenario in section.scenarios:
        meanings[f"{target}_if_{scenario}"] = (
            "median given the drivers observed after the issue date, which no real forecast can know"
            if scenario == "observed"
            else f"median if the drivers are {scenario} for the time of year"
        )
    for name, meaning in meanings.items():
        yield Variable(name, attrs={**attrs, "long_name": f"{target}: {meaning}"}, definition=source.definition)
    for threshold in thresholds_of(cube, section):
        described = {"units": "1", "long_name": f"probability that {target} is below {threshold:g}"}
        yield Variable(below(target, threshold), "uint8", 255, 0.004, attrs={**described, "threshold": threshold})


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
                yield f"{target.name}_if_{scenario}", supposed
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
