"""How much history a model needs, and where its training periods end."""

from bisect import bisect_right
from datetime import date

import numpy as np
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.forecast.section import Forecast
from covercube.store import Published


def step_of(cube: Published, day: date) -> int:
    """How many of the cube's periods end by this day."""
    return bisect_right(cube.periods, day, key=lambda period: period.end)


def training_periods(cube: Published, section: Forecast) -> int:
    """How many periods come before the test ones, which are the last quarter unless the recipe says otherwise."""
    periods, step = cube.periods, cube.periods[0].step
    needed, total = _periods_needed(section, periods[0].per_year), len(periods)
    if section.test_from:
        count = step_of(cube, section.test_from.start)
        if count >= total:
            raise InputError(
                f"forecast.test_from: {section.test_from} is after the cube's last {step}, {periods[-1]}. "
                "Choose an earlier date, or leave it out."
            )
        cause, remedy = f"{count} before `test_from`", "Move `test_from` later, start earlier"
    else:
        count = total if section.split == "sites" else total - max(1, total // 4)
        cause, remedy = f"{total}, of which {total - count} are kept for the test", "Start earlier"
    if count < needed:
        raise InputError(
            f"forecast: the history is too short. With a horizon of {section.horizon}, the {section.model} model "
            f"needs {needed} {step}s to learn from, and the cube has {cause}. {remedy} or shorten `horizon`."
        )
    return count


def check_observed(cube: Published, section: Forecast, name: str, observed: NDArray[np.bool_]) -> None:
    """Empty periods at the start of a record are no history. `observed` says which training periods have values."""
    first, step = int(observed.argmax()), cube.periods[0].step
    needed = _periods_needed(section, cube.periods[0].per_year)
    if len(observed) - first < needed:
        raise InputError(
            f"forecast: the history is too short. '{name}' has no values before {cube.periods[first]}, which leaves "
            f"{len(observed) - first} {step}s to learn from, and the {section.model} model needs {needed}. "
            f"Set `time.start` to {cube.periods[first]}, or move `test_from` later."
        )


def _periods_needed(section: Forecast, per_year: int) -> int:
    baselines = max(2 * per_year + 2, per_year + section.horizon + 3)
    if section.model == "default":
        return baselines
    return max(baselines, section.context + section.horizon + (0 if section.split == "sites" else section.horizon + 1))


def no_values(name: str, cube: Published, steps: range) -> InputError:
    return InputError(
        f"forecast: '{name}' has no values from {cube.periods[steps[0]]} to {cube.periods[steps[-1]]}, where the "
        "model must learn. Check that layer's source, mask and valid range."
    )
