"""What is refused before any work is done."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.forecast.card import Layer
from covercube.forecast.section import Forecast
from covercube.runner import Runner
from covercube.store import Array, Published


def check_cube(cube: Published, section: Forecast) -> None:
    for key, names in (("target", section.target), ("drivers", section.drivers)):
        for name in names:
            variable = cube.variable(name, f"forecast.{key}")
            if variable.categorical or (variable.static and key == "target"):
                problem = "holds classes" if variable.categorical else "does not change with time"
                raise InputError(f"forecast.{key}: '{name}' {problem}. Choose a continuous layer with a time axis.")
    for name in section.target:
        attrs = cube.variable(name).attrs
        _check_range(section.thresholds or (), name, attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf))
    for earlier, later in pairwise(cube.periods):
        if earlier.end != later.start:
            raise InputError(
                f"forecast: the cube skips from {earlier} to {later}, and a forecast needs every {later.step}. "
                "Give `time` a start and an end instead of `periods`."
            )


def check_newest(cube: Published, section: Forecast, runner: Runner) -> None:
    """Refuse to issue without a driver, or without a recent sight of the target."""
    last = len(cube.periods) - 1
    for name in (*section.drivers, *section.target):
        driver = name in section.drivers
        steps = [last] if driver else range(last, max(-1, last - section.context), -1)
        looks = (partial(_has_values, cube.array(name), step, tile) for step in steps for tile in cube.tiles)
        if not any(found for _, found in runner.run(looks, f"checking {name}")):
            when = f"in {cube.periods[last]}, the issue date" if driver else f"since {cube.periods[steps[-1]]}"
            remedy = "take it out of `forecast.drivers`" if driver else "check its source and mask"
            raise InputError(
                f"forecast: '{name}' has no values {when}. Wait for its data, set `time.end` earlier, or {remedy}."
            )


def check_thresholds(thresholds: Sequence[float], targets: Sequence[Layer]) -> None:
    """Where a target has no limit, a threshold far beyond all its values is taken to be in the wrong units."""
    for target in targets:
        floor = target.minimum - 2 * target.span if target.floor is None else target.floor
        ceiling = target.maximum + 2 * target.span if target.ceiling is None else target.ceiling
        _check_range(thresholds, target.name, floor, ceiling)


def _check_range(thresholds: Sequence[float], name: str, floor: float, ceiling: float) -> None:
    for threshold in thresholds:
        if not floor < threshold < ceiling:
            raise InputError(
                f"forecast.thresholds: {threshold:g} is not inside the range of '{name}', {floor:g} to {ceiling:g}. "
                "Give thresholds in that layer's units."
            )


def _has_values(array: Array, step: int, tile: Window) -> bool:
    return bool(np.isfinite(array.read(step, tile)).any())
