"""The section, checked against the cube: which periods are compared, and what predicts the change."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from covercube.benchmark.section import Benchmark, Predictor, Woody
from covercube.core.errors import InputError
from covercube.core.grid import Grid
from covercube.core.periods import Period, add_months
from covercube.store import Array, Published

FEWEST_YEARS = 5
RAIN_MONTHS, CLIMATE_MONTHS = 21, 12
LATEST_YEARS = 5  # how far back the latest map of tree cover or of land types is looked for

_RADIUS_KM = 25
_WOODY_PERCENT = 15


@dataclass(frozen=True)
class Feature:
    """One input of the model: a static layer, a layer `lag` periods before the one assessed, or its long-term mean."""

    name: str
    layer: str
    kind: Literal["start", "lag", "mean", "static"]
    lag: int = 0


@dataclass(frozen=True)
class Study:
    """All that a task needs to know. `steps` finds a period in the cube, and `assessed` a year's period.

    `radius` is in metres, and 0 where nothing is compared with its neighbours.
    """

    section: Benchmark
    arrays: Mapping[str, Array]
    steps: Mapping[Period, int]
    assessed: Mapping[int, Period]
    train: tuple[int, ...]
    scored: tuple[int, ...]
    baseline: tuple[int, ...]
    features: tuple[Feature, ...]
    rain: str | None
    woody_above: float
    radius: float

    @staticmethod
    def of(cube: Published, section: Benchmark, trained: tuple[int, int] | None = None) -> "Study":
        """`trained` holds the training years of an earlier run, which a longer cube does not move."""
        assessed, rain = _assessed(cube, section), _rain(cube, section)
        features = _features(cube, section, rain)
        train, scored = _years(section, _usable(cube, assessed, features), trained)
        baseline = _span(section.baseline) if section.baseline else (train[0] - 1, *train)
        if len(baseline) < FEWEST_YEARS or not set(baseline) <= assessed.keys():
            raise InputError(
                f"benchmark.baseline: give at least {FEWEST_YEARS} years, from the cube's {_range(assessed)}."
            )
        masks = {"fire": section.fire, "woody": section.woody and section.woody.layer, "land_types": section.land_types}
        layers = [cube.variable(name, f"benchmark.{key}").name for key, name in masks.items() if name]
        if section.fire:
            _varying(cube, section.fire, "fire")
        compares = section.method == "default" or section.land_types
        return Study(
            section,
            {name: cube.array(name) for name in (*(feature.layer for feature in features), *layers)},
            {period: step for step, period in enumerate(cube.periods)},
            assessed,
            train,
            scored,
            baseline,
            features,
            rain,
            _woody_above(cube, section.woody) if section.woody else 0,
            1000 * (section.radius_km or (_RADIUS_KM if compares else 0)),
        )

    @property
    def grid(self) -> Grid:
        return self.arrays[self.section.target].grid

    @property
    def per_year(self) -> int:
        return self.assessed[self.train[0]].per_year

    @property
    def masks(self) -> list[str]:
        """The layers that flag pixels."""
        return [name for name in (self.section.fire, self.section.woody and self.section.woody.layer) if name]

    @property
    def year_of_rain(self) -> list[int]:
        """The features that add up to the rain between the start and the end."""
        rain = ((index, feature) for index, feature in enumerate(self.features) if feature.layer == self.rain)
        return [index for index, feature in rain if feature.kind == "lag" and feature.lag < self.per_year]

    @property
    def definition(self) -> dict[str, Any]:
        """What the stored layers mean, by the names that a user knows."""
        settings = self.section.definition(without={"train", "score", "ratings", "mean_years", "radius_km"})
        settings |= {"train": [self.train[0], self.train[-1]], "radius_km": self.radius / 1000}
        layers = {f"the layer '{name}'": array.variable.definition for name, array in self.arrays.items()}
        return {f"benchmark.{key}": value for key, value in settings.items()} | layers

    def period(self, year: int) -> Period:
        """The period assessed in a year, whether the cube holds it or not."""
        return self.assessed[self.train[0]].shift((year - self.train[0]) * self.per_year)

    def periods(self, years: Iterable[int]) -> list[Period]:
        """Every period of these years, each of which ends with the period assessed."""
        return [self.period(year).shift(-lag) for year in years for lag in reversed(range(self.per_year))]

    def token(self, cube: Published, layers: Iterable[str], periods: Iterable[Period]) -> str:
        return cube.token(layers, [self.steps[period] for period in periods if period in self.steps])


def _assessed(cube: Published, section: Benchmark) -> dict[int, Period]:
    """A summer counts in the year that holds most of it."""
    _varying(cube, section.target, "target")
    step = cube.periods[0].step
    if step == "decade":
        raise InputError("benchmark: the cube holds decades, and a benchmark compares years. Shorten `time.step`.")
    if step == "season" and section.season % 3:
        raise InputError("benchmark.season: the cube holds seasons, not months. Use DJF, MAM, JJA or SON.")
    chosen = [period for period in cube.periods if step == "year" or period.start.month == section.season]
    return {add_months(period.start, step == "season").year: period for period in chosen}


def _varying(cube: Published, name: str, key: str) -> str:
    variable = cube.variable(name, f"benchmark.{key}")
    if variable.static:
        raise InputError(f"benchmark.{key}: '{name}' is static. Name a layer that has a value for each period.")
    if variable.classes and key != "fire":
        raise InputError(f"benchmark.{key}: '{name}' holds classes. Name a layer that holds amounts.")
    return name


def _rain(cube: Published, section: Benchmark) -> str | None:
    if section.rain:
        return _varying(cube, section.rain, "rain")
    varying = [p.layer for p in section.predictors if not cube.variable(p.layer, "benchmark.predictors").static]
    return next((name for name in varying if re.search(r"(^|_)(rain|precip)", name, re.IGNORECASE)), None)


def _features(cube: Published, section: Benchmark, rain: str | None) -> tuple[Feature, ...]:
    predictors, period = {predictor.layer: predictor for predictor in section.predictors}, cube.periods[0]
    if rain and rain not in predictors:
        predictors[rain] = Predictor(layer=rain)
    features = [Feature("start", section.target, "start", period.per_year)]
    for name, predictor in predictors.items():
        variable = cube.variable(name, "benchmark.predictors")
        if variable.static:
            features.append(Feature(name, name, "static"))
            continue
        usual = range(1 if variable.categorical else lags(RAIN_MONTHS if name == rain else CLIMATE_MONTHS, period))
        chosen = sorted(set(usual if predictor.lags is None else predictor.lags))
        if name == section.target and (predictor.mean or 0 in chosen):
            raise InputError(
                f"benchmark.predictors: '{name}' is the target, and would predict itself. Its start value is always "
                "a predictor; for other values give `lags` from 1, with `mean: false`."
            )
        features += [Feature(f"{name}_lag{lag}", name, "lag", lag) for lag in chosen]
        features += [Feature(f"{name}_mean", name, "mean")] if predictor.mean and not variable.categorical else []
    return tuple(features)


def lags(months: int, period: Period) -> int:
    """How many periods like this one it takes to cover so many months."""
    return -(-months // period.months)


def _usable(cube: Published, assessed: Mapping[int, Period], features: Iterable[Feature]) -> list[int]:
    """The years for which the cube reaches back to the start and to every lag."""
    periods, back = set(cube.periods), {feature.lag for feature in features}
    return [year for year, period in assessed.items() if all(period.shift(-lag) in periods for lag in back)]


def _years(
    section: Benchmark, usable: list[int], trained: tuple[int, int] | None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The training years and the scored ones. By default the first two thirds train, as in the paper."""
    has = f"The cube has the start and every lag for {_range(usable)}."
    if len(usable) <= FEWEST_YEARS:
        raise InputError(
            f"benchmark: too few years. {has} A benchmark needs {FEWEST_YEARS} to learn from and one to score. "
            "Start `time` earlier."
        )
    for key, years in (("train", section.train), ("score", section.score)):
        if years and not (set(_span(years)) <= set(usable)):
            raise InputError(f"benchmark.{key}: {list(years)} reaches past the data. {has} Narrow it, or widen `time`.")
    before = [year for year in usable if year < section.score[0]] if section.score else None
    early = usable[: max(FEWEST_YEARS, round(len(usable) * 2 / 3))] if before is None else before
    chosen = section.train or trained
    train = tuple(year for year in usable if year in _span(chosen)) if chosen else tuple(early)
    if len(train) < FEWEST_YEARS:
        raise InputError(f"benchmark.train: too few years. Give at least {FEWEST_YEARS}, not {len(train)}. {has}")
    scored = _span(section.score) if section.score else tuple(year for year in usable if year > train[-1])
    if not scored or set(scored) & set(train):
        raise InputError(
            f"benchmark.train: {_range(train)} overlaps the years to score, or leaves none. {has} End it earlier."
        )
    return train, scored


def _woody_above(cube: Published, woody: Woody) -> float:
    if woody.above is None and cube.variable(woody.layer).attrs.get("units") not in ("%", "percent"):
        raise InputError(
            f"benchmark.woody: '{woody.layer}' is not in percent, so say where woody land begins: "
            f"{{layer: {woody.layer}, above: 0.15}} for a fraction, or `above: 0` for a mask."
        )
    return _WOODY_PERCENT if woody.above is None else woody.above


def _span(years: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(range(years[0], years[-1] + 1))


def _range(years: Iterable[int]) -> str:
    listed = sorted(years)
    return f"{listed[0]} to {listed[-1]}" if listed else "no year"
