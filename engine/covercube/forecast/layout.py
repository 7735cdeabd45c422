"""What forecast.zarr and hindcast.zarr hold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from covercube.access.stores import spelled, thresholds_for
from covercube.core.periods import Period
from covercube.forecast.distribution import QUANTILES
from covercube.forecast.record import Record
from covercube.forecast.section import Forecast, Scenario
from covercube.store import Layout, Published, Variable

FLAG = "driver_missing"

# A task holds the whole history of its tile, and a hindcast task holds several issues too.
_FORECAST_TILE, _HINDCAST_TILE = 512, 256


def forecast_layout(cube: Published, section: Forecast) -> Layout:
    """Of the issue from the newest period alone."""
    return _layout(cube, section, cube.periods[-1:], _FORECAST_TILE, section.coarsen)


def hindcast_layout(cube: Published, section: Forecast, issues: Sequence[Period]) -> Layout:
    return _layout(cube, section, issues, _HINDCAST_TILE, 1)


def thresholds_of(cube: Published, section: Forecast) -> tuple[float, ...]:
    """Those of the recipe; or the usual ones for cover, if every target is cover."""
    return min((thresholds_for(cube, name, given=section.thresholds) for name in section.target), key=len)


def below(target: str, threshold: float) -> str:
    return f"{target}_below_{spelled(threshold)}"


def supposing(target: str, scenario: Scenario) -> str:
    return f"{target}_if_{scenario}"


def _layout(cube: Published, section: Forecast, issues: Sequence[Period], largest_tile: int, coarsen: int) -> Layout:
    grid = replace(Record.of(cube, section.target, coarsen).grid, tile=min(cube.grid.tile, largest_tile))
    side = grid.tile * coarsen
    touched = {(cell.row // side, cell.col // side) for tile in cube.tiles for cell in tile.cells(side, side)}
    tiles = tuple(tile for tile in grid.tiles if (tile.row // grid.tile, tile.col // grid.tile) in touched)
    variables = tuple(_variables(cube, section))
    return replace(
        cube.layout,
        grid=grid,
        tiles=tiles,
        periods=tuple(issues),
        variables=variables,
        leads=section.horizon,
        definition={},
    )


def _variables(cube: Published, section: Forecast) -> Iterator[Variable]:
    for target in section.target:
        yield from _target_variables(cube.variable(target), section, thresholds_of(cube, section))
    if section.drivers:
        flags = {0: "all drivers present", 1: "forecast without a driver"}
        yield Variable.of_classes(FLAG, flags, attrs={"long_name": "a driver was missing at the issue date"})


def _target_variables(source: Variable, section: Forecast, thresholds: Sequence[float]) -> Iterator[Variable]:
    target = source.name
    attrs = {key: source.attrs[key] for key in ("units", "valid_min", "valid_max") if key in source.attrs}
    meanings = {target: "median", **{f"{target}_{name}": f"{level:.0%} quantile" for name, level in QUANTILES.items()}}
    for scenario in section.scenarios:
        meanings[supposing(target, scenario)] = (
            "median given the drivers observed after the issue date, which no real forecast can know"
            if scenario == "observed"
            else f"median if the drivers are {scenario} for the time of year"
        )
    for name, meaning in meanings.items():
        yield Variable(name, attrs={**attrs, "long_name": f"{target}: {meaning}"}, definition=source.definition)
    for threshold in thresholds:
        described = {"units": "1", "long_name": f"probability that {target} is below {threshold:g}"}
        yield Variable(below(target, threshold), "uint8", 255, 0.004, attrs={**described, "threshold": threshold})
