"""The periods of the map, and which model maps each."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from covercube.classify.features import Stack, find_layers, refuse_too_many
from covercube.classify.section import Classify, Era
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.core.periods import MONTHS, Calendar, Period, Span
from covercube.store import Published

_YEAR_STARTS = {"month": 1, "season": 3}


@dataclass(frozen=True)
class Plan:
    """An era on the cube. `key` is its place in the recipe; `name` is empty if the recipe has no eras."""

    name: str
    key: str
    era: Era
    stacks: Mapping[Period, Stack]
    features: list[dict[str, Any]]

    def folder(self, output: Location) -> Location:
        """Where the era's model is kept."""
        return output / "models" / (f"classify_{self.name}" if self.name else "classify")

    def periods(self, span: Span) -> list[Period]:
        """The periods that start in a typed year or month, or else the one that holds it."""
        starting = [period for period in self.stacks if span.start <= period.start < span.end]
        return starting or [period for period in self.stacks if span.start in period]

    def period(self, span: Span | None, key: str) -> Period:
        periods = list(self.stacks) if span is None else self.periods(span)
        if len(periods) == 1:
            return periods[0]
        held = f"The map's {next(iter(self.stacks)).step}s run from {min(self.stacks)} to {max(self.stacks)}"
        if span is None:
            raise InputError(f"{key}.period is missing: say when these classes were true. {held}.")
        if periods:
            raise InputError(
                f"{key}.period: {span} holds {len(periods)} {periods[0].step}s. Name one, such as {periods[0]}, "
                "or map whole years with `classify.step: year`."
            )
        raise InputError(f"{key}.period: {span} is not mapped. {held}.")


def plan_eras(cube: Published, section: Classify) -> list[Plan]:
    steps, plans = _map_periods(cube, section), list[Plan]()
    for name, era in (section.eras or {"": section}).items():
        key = f"classify.eras.{name}" if name else "classify"
        layers = find_layers(cube, era.features, f"{key}.features")
        start, end = era.first.start if era.first else date.min, era.last.end if era.last else date.max
        stacks = {p: Stack(layers, steps[p], section.min_valid) for p in steps if start <= p.start < end}
        if not stacks:
            raise InputError(
                f"{key}: no period starts between `first` and `last`. They run {min(steps)} to {max(steps)}."
            )
        for other in (other for other in plans if other.stacks.keys() & stacks.keys()):
            raise InputError(f"{key} shares periods with {other.key}. Give each era its own `first` and `last`.")
        features = next(iter(stacks.values())).describe(cube.periods)
        refuse_too_many(len(features) * (1 + len(era.focal)), f"{key}.features")
        plans.append(Plan(name, key, era, stacks, features))
    return sorted(plans, key=lambda plan: min(plan.stacks))


def _map_periods(cube: Published, section: Classify) -> dict[Period, tuple[int, ...]]:
    """Each whole period of the map, with the steps of the cube that make it up."""
    if not cube.periods:
        raise InputError(
            "classify: the cube has no periods. Say when its imagery was taken, as `time: {periods: 2018}`."
        )
    first, places = cube.periods[0], {period: step for step, period in enumerate(cube.periods)}
    count = MONTHS[section.step or first.step] // first.months
    if section.step in (None, first.step) and section.year_starts in (None, first.start.month):
        return {period: (step,) for period, step in places.items()}
    if count < 2 or section.step is None:
        raise InputError(f"classify.step must be longer than the cube's, which is a {first.step}.")
    calendar = Calendar(
        section.step, section.year_starts or _YEAR_STARTS.get(first.step, first.start.month), first.start.year
    )
    periods = calendar.within(first.start, cube.periods[-1].end)
    parts = {period: [Period(period.start, first.months).shift(n) for n in range(count)] for period in periods}
    whole = {p: tuple(places[part] for part in some) for p, some in parts.items() if places.keys() >= set(some)}
    if not whole:
        raise InputError(
            f"classify.step: the cube's {first.step}s, from {first} to {cube.periods[-1].end - timedelta(1):%Y-%m}, "
            f"make no whole {section.step}. Lengthen `time`, or set `classify.year_starts` to a month that starts one."
        )
    return whole
