"""What a report is about, worked out from whichever stores the recipe made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.access.legends import Legend
from covercube.access.stores import chances, chosen, has_classes, measured_layers, targets, thresholds_for
from covercube.core.errors import InputError
from covercube.core.periods import Period, add_months
from covercube.core.zones import Zones
from covercube.report.section import Report
from covercube.report.words import Quantity, plural
from covercube.store import Published, Variable

_MOST_LAYERS = 10
_VEGETATION = ("cover", "ndvi", "evi", "green", "biomass", "lai")
_RAIN = ("rain", "precip")
_UNDATED = Period(date(2000, 1, 1), 12)  # it is never shown


@dataclass(frozen=True)
class Subject:
    """Names are of the cube's variables. `classes` is the store and the name of the series of class maps, if any.

    `fractions` are green, dry and bare cover; `colours` are red, green and blue reflectance. `legend` is that of
    `classes`, which are `ordered` if a change between them has a direction. Where nothing varies in time, the static
    layers stand for a series of one period.
    """

    stores: Mapping[str, Published]
    main: str | None
    thresholds: tuple[float, ...]
    rain: str | None
    fractions: tuple[str, ...]
    colours: tuple[str, ...]
    classes: tuple[str, str] | None
    others: tuple[str, ...]
    noun: str
    ordered: bool
    legend: Legend = field(default_factory=dict)

    @staticmethod
    def of(
        stores: Mapping[str, Published], section: Report, zones: Zones | None, change: Mapping[str, Any]
    ) -> "Subject":
        """`change` is the change stage's metrics, if it ran."""
        cube, forecast = stores["cube"], stores.get("forecast")
        names = chosen(cube, (), "")
        varying = [name for name in names if _is_fixed(cube) or not cube.variable(name).static]
        series = [name for name in varying if not cube.variable(name).categorical]
        measured = measured_layers(cube, forecast, zones) if zones else names
        for key, name in (("main", section.main), ("rain", section.rain)):
            if name and cube.variable(name, f"report.{key}").name not in series:
                raise InputError(f"report.{key}: '{name}' is not a measurement that varies in time. Name one that is.")
            if name and name not in measured:
                raise InputError(f"report.{key}: the zones' tables leave out '{name}'. Add it to `zones.layers`.")
        rain = section.rain or next((name for name in series if any(word in name.lower() for word in _RAIN)), None)
        classes = _classes(stores, change.get("of"), [name for name in varying if name in measured])
        main = section.main or _main(stores, [name for name in series if name in measured], rain, bool(classes))
        thresholds = _thresholds(stores, main, zones) if main else ()
        fractions, colours = _together(series, "green", "nongreen", "bare"), _together(series, "red", "green", "blue")
        whole = [name for name in names if _is_whole(cube.variable(name))]
        usual = [*targets(forecast), *([rain] if rain else []), *fractions, *whole][:_MOST_LAYERS]
        listed = chosen(cube, section.layers, "report.layers") if section.layers else usual
        others = tuple(name for name in dict.fromkeys(listed) if name != main and ("cube", name) != classes)
        rain, ordered = None if rain == main else rain, "directions" in change.get("files", ())
        return Subject(stores, main, thresholds, rain, fractions, colours, classes, others, section.noun, ordered)

    @property
    def cube(self) -> Published:
        return self.stores["cube"]

    @cached_property
    def periods(self) -> tuple[Period, ...]:
        return (self.cube.periods[-1:] or (_UNDATED,)) if _is_fixed(self.cube) else self.cube.periods

    @property
    def dated(self) -> bool:
        return bool(self.cube.periods)

    def periods_of(self, store: str) -> tuple[Period, ...]:
        return self.periods if store == "cube" else self.stores[store].periods

    @property
    def step(self) -> str:
        return self.periods[-1].step

    @cached_property
    def phases(self) -> NDArray[np.intp]:
        """Each period's place in the year."""
        return np.array([period.phase for period in self.periods])

    @cached_property
    def years(self) -> list[int]:
        """Those that the benchmark scores."""
        benchmark = self.stores.get("benchmark")
        return [add_months(period.end, -1).year for period in benchmark.periods] if benchmark else []

    @cached_property
    def forecast(self) -> Published | None:
        """The forecast, if it is of the main layer."""
        forecast = self.stores.get("forecast")
        return forecast if self.main in targets(forecast) else None

    @cached_property
    def ahead(self) -> list[Period]:
        return [self.periods[-1].shift(lead + 1) for lead in range(self.forecast.layout.leads)] if self.forecast else []

    @cached_property
    def last_outlook(self) -> tuple[str, Period, int] | None:
        """The store, issue and lead of the latest forecast of the newest period: a real one, or else a test."""
        for source in ("forecast", "hindcast") if self.forecast else ():
            for lead in range(1, len(self.ahead) + 1) if source in self.stores else ():
                if (issued := self.periods[-1].shift(-lead)) in self.stores[source].periods:
                    return source, issued, lead
        return None

    @cached_property
    def amount(self) -> Quantity:
        return self.quantity(self.main) if self.main else Quantity("")

    def quantity(self, name: str) -> Quantity:
        return Quantity.of(self.cube.variable(name))

    @property
    def is_ground_cover(self) -> bool:
        """Whether the usual thresholds of erosion apply."""
        name = (self.main or "").lower()
        return self.amount.units == "%" and "cover" in name and not any(w in name for w in ("tree", "canopy", "wood"))

    @property
    def class_store(self) -> Published | None:
        return self.stores[self.classes[0]] if self.classes else None

    @property
    def class_periods(self) -> tuple[Period, ...]:
        return self.periods_of(self.classes[0]) if self.classes else ()

    @property
    def nouns(self) -> str:
        return plural(self.noun)

    @property
    def simulated(self) -> bool:
        return any(store.layout.simulated for store in self.stores.values())


def _main(stores: Mapping[str, Published], series: list[str], rain: str | None, mapped: bool) -> str | None:
    """What is forecast or benchmarked; or else what looks most like vegetation. A band leads only for want of more."""
    cube, benchmark = stores["cube"], stores.get("benchmark")
    studied = [
        *targets(stores.get("forecast")),
        *([benchmark.layout.definition["benchmark.target"]] if benchmark else []),
    ]
    whole = [name for name in series if _is_whole(cube.variable(name)) or cube.variable(name).attrs.get("units") == "%"]
    green = [name for word in _VEGETATION for name in whole if word in name.lower()]
    rest = [] if mapped else sorted(series, key=lambda name: (name == rain, name not in whole))
    return next((name for name in (*studied, *green, *rest) if name in series), None)


def _thresholds(stores: Mapping[str, Published], main: str, zones: Zones | None) -> tuple[float, ...]:
    """Those that were forecast, or else those that the zones stage measured."""
    forecast = tuple(chances(stores["forecast"], main)) if "forecast" in stores else ()
    return forecast or thresholds_for(stores["cube"], main, None, zones.thresholds.get(main) if zones else None)


def _classes(stores: Mapping[str, Published], changed: str | None, series: list[str]) -> tuple[str, str] | None:
    cube = stores["cube"]
    if changed in cube.variables and not (changed == "classes" and "classes" in stores):
        return "cube", str(changed)
    if "classes" in stores:
        return "classes", "classes"
    return next((("cube", name) for name in series if has_classes(cube.variable(name))), None)


def _is_fixed(cube: Published) -> bool:
    return all(variable.static for variable in cube.layout.variables)


def _is_whole(variable: Variable) -> bool:
    """A layer in itself, rather than one band of several."""
    return bool(variable.attrs.get("layer", variable.name) == variable.name)


def _together(names: list[str], *parts: str) -> tuple[str, ...]:
    """The first variables that differ only in ending with each of these parts."""
    stems = (name.removesuffix(parts[0]) for name in names if name.rpartition("_")[2] == parts[0])
    sets = (tuple(stem + part for part in parts) for stem in stems)
    return next((found for found in sets if set(found) <= set(names)), ())
