"""Ground cover, season by season, from rain, soil, grazing and fire, and from causes that no layer records."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.core.grid import Grid
from covercube.core.periods import Calendar, Period, Span
from covercube.simulate.climate import Climate, normal_rain
from covercube.simulate.land import Land
from covercube.simulate.landsat import landsat_grid
from covercube.simulate.noise import Image, smooth, stream

# By land type: points of cover in normal years under good management, and the response to rain.
_NORMAL_COVER = np.array([0, 80, 76, 66, 58], np.float32)
_RESPONSE = np.array([0, 7, 10, 9, 7], np.float32)
_SEASONAL = (0, 4, 1, -5)  # the late dry season, September to November, has the least cover
_SPIN_UP = 8

# The share of each effect that is left one season later.
_RAIN_MEMORY, _GRAZING_MEMORY, _PATCH_MEMORY, _FIRE_MEMORY = 0.78, 0.8, 0.6, 0.65
# Standard deviations in points of cover: a paddock's passing changes of stock, and patches within it.
_STOCKING, _PATCHES, _TEXTURE = 2.5, 5.0, 3.0
_FIRE_LOSS = 35


@dataclass(frozen=True)
class Season:
    """The truth of one season: cover, its green part and tree cover in percent, rain in mm, tmax in Celsius."""

    period: Period
    cover: Image
    green: Image
    trees: Image
    burnt: NDArray[np.bool_]
    rain: Image
    tmax: Image


@dataclass(frozen=True)
class Landscape:
    """The settings of a simulation. A later `last` extends the same history.

    Poor management lowers cover by `management` points at equilibrium. `sites` and `swing` are the standard
    deviations of what no layer records: lasting differences between paddocks, and each year's effect on
    the whole region. A `switching` share of paddocks change management in one of `switch_years`.
    """

    seed: int = 0
    shape: tuple[int, int] = (256, 256)
    first: str = "2005-03"
    last: str = "2024-11"
    resolution: int = 30
    paddock_side: int = 23
    management: float = 8
    sites: float = 6
    swing: float = 4
    switching: float = 1 / 3
    switch_years: tuple[int, int] = (2020, 2022)

    def __post_init__(self) -> None:
        try:
            periods = self.periods
        except ValueError as error:
            raise InputError(f"simulate: {error}.") from None
        if not periods:
            raise InputError(f"simulate: {self.first} to {self.last} holds no whole season. Widen the dates.")
        if not 8 <= min(self.shape) <= max(self.shape) <= 4096:
            raise InputError(f"simulate: the shape is {self.shape}. Each side must be from 8 to 4096 pixels.")

    @cached_property
    def periods(self) -> tuple[Period, ...]:
        return Calendar("season").within(Span.parse(self.first).start, Span.parse(self.last).end)

    @cached_property
    def grid(self) -> Grid:
        return landsat_grid(self.shape, self.resolution)

    @cached_property
    def land(self) -> Land:
        return Land.draw(self.seed, self.grid, self.paddock_side)

    @cached_property
    def climate(self) -> Climate:
        return Climate.over(self.seed, self.grid)

    @cached_property
    def paddocks(self) -> Any:
        """A GeoDataFrame of NAME, PROPERTY and the truth: `poor` at first, the year it `switches`, `site`, and
        the year that its trees are `cleared`. A year that never comes is infinite.
        """
        import geopandas

        rng, count = stream(self.seed, "paddocks"), len(self.land.fences)
        switches = rng.integers(self.switch_years[0], self.switch_years[1] + 1, count)
        cleared = self.periods[0].start.year + rng.integers(3, 25, count)
        columns = {
            "NAME": [f"Paddock {number + 1}" for number in range(count)],
            "PROPERTY": [f"Property {number + 1}" for number in self.land.properties],
            "poor": rng.permutation(count) < count / 2,
            "switches": np.where(rng.permutation(count) < round(count * self.switching), switches, np.inf),
            "site": self.sites * rng.standard_normal(count),
            "cleared": np.where(rng.random(count) < 0.2, cleared, np.inf),
        }
        return geopandas.GeoDataFrame(columns, geometry=self.land.fences, crs=self.grid.crs)

    def poor(self, year: int) -> NDArray[np.bool_]:
        """Which paddocks are poorly managed in the year that ends with this year's November."""
        return np.asarray(self.paddocks["poor"] ^ (self.paddocks["switches"] <= year))

    def year_effect(self, year: int) -> float:
        return self.swing * stream(self.seed, "swing", year).standard_normal()

    def trees(self, year: int) -> Image:
        return np.where((self.paddocks["cleared"].to_numpy() > year)[self.land.paddock], self.land.trees, 0)

    def seasons(self) -> Iterator[Season]:
        """Each season in turn, in memory that does not grow with their number."""
        land, count = self.land, len(self.paddocks)
        lasting = _NORMAL_COVER[land.types] - 0.15 * (land.sand - 45) + self.paddocks["site"].to_numpy()[land.paddock]
        lasting += _TEXTURE * smooth(stream(self.seed, "texture"), self.shape, 2)
        growth, patches, scars = np.zeros((3, *self.shape), np.float32)
        grazing, stocking = -self.management * self.paddocks["poor"].to_numpy(), np.zeros(count)
        for index in range(-_SPIN_UP, len(self.periods)):
            period = self.periods[0].shift(index)
            rng, year = stream(self.seed, "season", period), period.end.year
            rain, tmax = self.climate.season(period)
            burnt = self._fires(rng, period)
            growth = _RAIN_MEMORY * growth + (np.sqrt(rain) - np.sqrt(normal_rain(period))) / 5
            grazing = _GRAZING_MEMORY * grazing - (1 - _GRAZING_MEMORY) * self.management * self.poor(year)
            stocking = _drift(stocking, _STOCKING * rng.standard_normal(count))
            patches = _drift(patches, _PATCHES * smooth(rng, self.shape, 1.5))
            scars = np.where(burnt, _FIRE_LOSS, _FIRE_MEMORY * scars)
            if index >= 0:
                shared = _SEASONAL[period.phase] + self.year_effect(year) + (grazing + stocking)[land.paddock]
                cover = _bounded(lasting + shared + _RESPONSE[land.types] * growth + patches - scars)
                green = np.asarray(cover * (0.04 + 0.66 * rain**2 / (rain**2 + 220**2)), np.float32)
                yield Season(period, cover, green, self.trees(year), burnt, rain, tmax)

    def arrays(self) -> dict[str, Image]:
        """The truth as a cube would hold it: (time, y, x) layers, and static (y, x) ones."""
        seasons = list(self.seasons())
        varying = {name: [getattr(s, name) for s in seasons] for name in ("cover", "green", "rain", "tmax", "burnt")}
        static = {"sand": self.land.sand, "trees": self.land.trees, "land_type": self.land.types}
        return {name: np.asarray(values, np.float32) for name, values in (varying | static).items()}

    def _fires(self, rng: np.random.Generator, period: Period) -> NDArray[np.bool_]:
        """Fires burn in the dry half of the year, each over a few paddocks, and about 3% of the land a year."""
        burnt = np.zeros(self.shape, bool)
        rows, cols = np.ogrid[: self.shape[0], : self.shape[1]]
        fires = rng.poisson(len(self.paddocks) / 200) if period.season in ("JJA", "SON") else 0
        ragged = np.exp(0.25 * smooth(rng, self.shape, self.paddock_side / 4)) if fires else 1
        for row, col, reach in rng.uniform((0, 0, 0.6), (*self.shape, 1.3), (fires, 3)):
            burnt |= np.hypot(rows - row, cols - col) < reach * self.paddock_side * ragged
        return burnt


def _drift(state: NDArray[Any], shock: NDArray[Any]) -> NDArray[Any]:
    """One step of a process that settles to the variance of its shocks."""
    return np.asarray(_PATCH_MEMORY * state + (1 - _PATCH_MEMORY**2) ** 0.5 * shock)


def _bounded(cover: NDArray[Any]) -> Image:
    """Unchanged from 15 to 85, and squeezed beyond: a pixel near full cover has little room to vary."""
    middle = np.clip(cover, 15, 85)
    return np.asarray(middle + 15 * np.tanh((cover - middle) / 15), np.float32)
