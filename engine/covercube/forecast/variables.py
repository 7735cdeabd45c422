"""What forecast.zarr and hindcast.zarr hold."""

from collections.abc import Iterator

from covercube.access.stores import spelled, thresholds_for
from covercube.forecast.distribution import QUANTILES
from covercube.forecast.section import Forecast, Scenario
from covercube.store import Published, Variable

FLAG = "driver_missing"


def thresholds_of(cube: Published, section: Forecast) -> tuple[float, ...]:
    """Those of the recipe; or the usual ones for cover, if every target is cover."""
    return min((thresholds_for(cube, name, given=section.thresholds) for name in section.target), key=len)


def below(target: str, threshold: float) -> str:
    return f"{target}_below_{spelled(threshold)}"


def supposing(target: str, scenario: Scenario) -> str:
    return f"{target}_if_{scenario}"


def variables(cube: Published, section: Forecast) -> Iterator[Variable]:
    for target in section.target:
        yield from target_variables(cube, section, target)
    if section.drivers:
        flags = {0: "all drivers present", 1: "forecast without a driver"}
        yield Variable.of_classes(FLAG, flags, attrs={"long_name": "a driver was missing at the issue date"})


def target_variables(cube: Published, section: Forecast, target: str) -> Iterator[Variable]:
    source = cube.variable(target)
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
    for threshold in thresholds_of(cube, section):
        described = {"units": "1", "long_name": f"probability that {target} is below {threshold:g}"}
        yield Variable(below(target, threshold), "uint8", 255, 0.004, attrs={**described, "threshold": threshold})
