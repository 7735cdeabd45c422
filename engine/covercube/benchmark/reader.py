"""The cube as a study sees it, on one window."""

from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from covercube.benchmark.study import LATEST_YEARS, Study
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.periods import Period

Image = NDArray[np.float32]

FLAGS = {0: "clear", 1: "burnt", 2: "burnt the year before", 3: "woody"}

_KEPT = 8


class Reader:
    """Keeps the last few images, since one year's end is the next one's start. They must not be changed."""

    def __init__(self, study: Study, window: Window) -> None:
        self._study = study
        self._window = window
        self._kept: OrderedDict[tuple[str, int | None], Image] = OrderedDict()
        self._fires: dict[int, NDArray[np.bool_]] = {}
        self._measured: dict[tuple[str, int], Image] = {}

    def read(self, layer: str, period: Period) -> Image:
        """All missing for a period that the cube does not hold."""
        step = self._step(layer, period)
        if step is None:
            return np.full(self._window.shape, np.nan, np.float32)
        return self._study.arrays[layer].read(step, self._window)

    def image(self, layer: str, period: Period) -> Image:
        """As `read`, for an image that will be wanted again."""
        key = layer, self._step(layer, period)
        self._kept[key] = self._kept.pop(key) if key in self._kept else self.read(layer, period)
        if len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return self._kept[key]

    def cover(self, year: int) -> Image:
        return self.image(self._study.section.target, self._study.period(year))

    def change(self, year: int) -> Image:
        return self.cover(year) - self.cover(year - 1)

    def rain(self, year: int) -> Image:
        """The rain between the start and the end, or 0 if the study has none."""
        total = np.zeros(self._window.shape, np.float32)
        for feature in (self._study.features[index] for index in self._study.year_of_rain):
            total += self.read(feature.layer, self._study.period(year).shift(-feature.lag))
        return total

    def flags(self, year: int) -> NDArray[np.uint8]:
        """The reason, among FLAGS, why each pixel's change says nothing of its management."""
        flags = np.zeros(self._window.shape, np.uint8)
        if self._study.section.fire:
            flags[self._burnt(self._study.section.fire, year - 1)] = 2
            flags[self._burnt(self._study.section.fire, year)] = 1
        if self._study.section.woody:
            flags[self._woody(self._study.section.woody.layer, year)] = 3
        return flags

    def land_types(self, year: int) -> Image:
        layer = self._study.section.land_types
        types = self._latest(layer, year) if layer else np.zeros(self._window.shape, np.float32)
        if (abs(types - np.rint(types)) > 0).any():
            raise InputError(
                f"benchmark.land_types: '{layer}' holds fractions, not class codes. Give its band "
                "`categorical: true` or `classes`, so that it is not interpolated."
            )
        return types

    def _step(self, layer: str, period: Period) -> int | None:
        return 0 if self._study.arrays[layer].variable.static else self._study.steps.get(period)

    def _burnt(self, layer: str, year: int) -> NDArray[np.bool_]:
        if year not in self._fires:
            burnt = np.logical_or.reduce([self.read(layer, period) > 0 for period in self._study.periods([year])])
            self._fires = {other: kept for other, kept in self._fires.items() if other == year - 1} | {year: burnt}
        return self._fires[year]

    def _woody(self, layer: str, year: int) -> NDArray[np.bool_]:
        """Woody at the start or at the end."""
        return np.asarray(np.fmax(self._latest(layer, year - 1), self._latest(layer, year)) > self._study.woody_above)

    def _latest(self, layer: str, year: int) -> Image:
        """As last measured, for a map that is made once a year or is published late."""
        period = self._study.period(year)
        if self._study.arrays[layer].variable.static:
            return self.image(layer, period)
        if (layer, year) not in self._measured:
            image, covered = self.read(layer, period), ~np.isnan(self.cover(year))
            for back in range(1, LATEST_YEARS * self._study.per_year):
                if not (gaps := np.isnan(image) & covered).any():
                    break
                np.copyto(image, self.read(layer, period.shift(-back)), where=gaps)
            self._measured = {key: kept for key, kept in self._measured.items() if abs(key[1] - year) <= 1}
            self._measured[layer, year] = image
        return self._measured[layer, year]


class Mean:
    """The mean of those values added so far that are not missing."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._total, self._count = np.zeros(shape, np.float32), np.zeros(shape, np.uint16)

    def add(self, values: Image) -> None:
        valid = ~np.isnan(values)
        np.add(self._total, values, out=self._total, where=valid)
        self._count += valid

    @property
    def value(self) -> Image:
        with np.errstate(invalid="ignore"):
            return np.asarray(self._total / self._count, np.float32)
