"""Turns stacks of observations into a product's values, a strip of pixels at a time."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from covercube.core import spares
from covercube.core.errors import InputError
from covercube.core.periods import Period
from covercube.cube.products import AMOUNTS, Product
from covercube.kernels import composites
from covercube.kernels.geomedian import geomedian
from covercube.kernels.medoid import medoid

Floats = NDArray[np.float32]

RUNNING = ("mean", "min", "max", *AMOUNTS)
"""The reducers that can take a period's observations a few at a time."""

_COVERAGE = 0.95


@dataclass(frozen=True)
class Timing:
    """For each observation: whether it repeats the pass before it, its days, and (band, observation) weights."""

    repeats: NDArray[np.bool_]
    days: NDArray[np.float64]
    weights: NDArray[np.float64]


class Reducer:
    def __init__(self, product: Product, period: Period | None, pixels: int) -> None:
        self._product, self._period = product, period
        running, self._sign = product.reduce in RUNNING, {"min": -1.0, "max": 1.0}.get(product.reduce)
        start = -np.inf if self._sign else 0 if running else np.nan
        self._values = spares.empty((len(product.variables), pixels), np.float64 if running else np.float32)
        self._values.fill(start)
        self._count = np.zeros(pixels, np.uint32)
        timed = product.reduce in AMOUNTS or product.layer.min_coverage is not None
        self._observed = np.zeros(pixels) if timed else None
        self._longest = 0.0

    def add(self, stack: Floats, timing: Timing, strip: slice) -> None:
        """`stack` is (band, observation, pixel), and is changed."""
        reduce, values = self._product.reduce, self._values[:, strip]
        composites.settle(stack, timing.repeats, self._count[strip])
        if self._observed is not None:
            composites.add_observed(stack[0], timing.days, self._observed[strip])
            self._longest = max(self._longest, timing.days.max())
        if timing.repeats.any() and reduce not in RUNNING:
            stack = composites.merge_passes(stack, timing.repeats)
        if stack.shape[1] == 1 and reduce not in RUNNING:
            values[:] = stack[:, 0]
            return
        if reduce in ("geomedian", "medoid"):
            values[:] = geomedian(stack) if reduce == "geomedian" else medoid(stack)
            return
        for band, (series, weights) in enumerate(zip(stack, timing.weights, strict=True)):
            if self._sign:
                composites.keep_extreme(series, self._sign, values[band])
            elif reduce in RUNNING:
                composites.add_weighted(series, weights, 0.0 if reduce == "degree_days" else -np.inf, values[band])
            elif reduce == "mode":
                values[band] = composites.mode(series)
            else:
                values[band] = composites.quantile(series, 0.5 if reduce == "median" else float(reduce[1:]) / 100)

    def result(self) -> tuple[Floats, NDArray[np.uint32]]:
        """Values (band, pixel), NaN where too little was observed, and the count of observations."""
        layer, reduce, values = self._product.layer, self._product.reduce, self._values
        enough = self._count >= layer.min_count
        with np.errstate(divide="ignore", invalid="ignore"):
            if self._observed is not None and self._longest and self._period:
                days = self._days(self._period)
                least = _COVERAGE if layer.min_coverage is None else layer.min_coverage
                enough &= self._observed >= least * self._attainable(days) - 1e-6
                values = values * (days / self._observed) if reduce in AMOUNTS else values
            if reduce in AMOUNTS and self._period and (layer.per or layer.by):
                values = values / (self._period.months / 12)
            values = values / self._count if reduce == "mean" else values * self._sign if self._sign else values
        values = values.astype(np.float32, copy=False)
        if not enough.all():
            np.copyto(values, np.nan, where=~enough)
        return values, self._count

    def _days(self, period: Period) -> int:
        months = (Period(period.start, 1).shift(month) for month in range(period.months))
        wanted = self._product.months or range(1, 13)
        return sum((month.end - month.start) // timedelta(1) for month in months if month.start.month in wanted)

    def _attainable(self, days: int) -> float:
        """A season holds only five whole 16-day composites, and is complete with those."""
        if self._longest > days + 3:
            raise InputError(
                f"layers.{self._product.name}: an observation lasts {self._longest:g} days, "
                "longer than the period that it would be summed into. Use a longer `time.step`."
            )
        return days if self._longest >= 28 else days // self._longest * self._longest
