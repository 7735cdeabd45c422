"""The task that compares stored forecasts, and the baselines, with what was then observed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covercube.core.grid import Window
from covercube.forecast.baselines import baselines, follow_target
from covercube.forecast.card import Layer
from covercube.forecast.distribution import QUANTILES
from covercube.forecast.layout import below, supposing
from covercube.forecast.record import Floats, Record
from covercube.forecast.section import Scenario
from covercube.kernels.similarity import structural_similarity
from covercube.learn.tiling import bounding
from covercube.store import Array

Sums = dict[str, float]
Images = Mapping[str, Floats]


@dataclass(frozen=True)
class Tally:
    """A table of one target's sums, for each site, issue, lead and method.

    `sites` maps a site's number to its window, and `issues` a period of the cube to its place in the store of
    `forecasts`. Every method is scored on the same pixels: those with both a forecast and an observation.
    """

    target: Layer
    low: float
    damping: list[float]
    per_year: int
    record: Record
    periods: int
    forecasts: Mapping[str, Array]
    sites: Mapping[int, Window]
    issues: Mapping[int, int]
    thresholds: tuple[float, ...]
    scenarios: tuple[Scenario, ...]

    def __call__(self) -> pd.DataFrame:
        return pd.DataFrame(self._rows())

    def _rows(self) -> Iterator[dict[str, object]]:
        name, per_year, leads = self.target.name, self.per_year, len(self.damping)
        window, known = bounding(self.sites.values()), max(self.issues) + 1
        series = self.record.read(name, range(min(self.periods, known + leads)), window)
        first = min(self.issues) + 1 - per_year
        statistics = follow_target(series[:known].reshape(known, -1).copy(), per_year, first)
        for (issue, step), usual in zip(self.issues.items(), self._usual(series), strict=True):
            stored = {key: array.read(step, window) for key, array in self.forecasts.items()}
            simple = baselines(statistics[:, : issue + 1 - first], per_year, self.damping)
            methods = {"model": stored[name]}
            methods |= {f"model, {scenario} drivers": stored[supposing(name, scenario)] for scenario in self.scenarios}
            methods |= {method: values.reshape(leads, *window.shape) for method, values in simple.items()}
            for lead in range(min(leads, self.periods - issue - 1)):
                observed, shares = series[issue + 1 + lead], usual[(issue + 1 + lead) % per_year]
                for site, place in self.sites.items():
                    part, keys = place.inside(window), {"target": name, "site": site, "issue": issue, "lead": lead + 1}
                    made, products = ({k: v[lead][part] for k, v in images.items()} for images in (methods, stored))
                    for sums in self._compare(observed[part], made, products, shares[part]):
                        yield {**keys, **sums}

    def _usual(self, series: Floats) -> Iterator[Floats]:
        """The Brier reference at each issue in turn, as (season, threshold, y, x).

        It is how often the pixel had been under the threshold at that time of year, or a half if it was never seen.
        """
        limits = np.array([np.inf, *self.thresholds], np.float32)[:, None, None]
        times = np.zeros((self.per_year, len(limits), *series.shape[1:]), np.uint16)
        for period in range(max(self.issues) + 1):
            times[period % self.per_year] += series[period] < limits
            if period in self.issues:
                seen, under = times[:, :1], times[:, 1:]
                yield np.where(seen, under / np.maximum(seen, np.float32(1)), np.float32(0.5))

    def _compare(
        self, observed: Floats, methods: Images, products: Images, usual: Floats
    ) -> Iterator[dict[str, object]]:
        truth = np.where(np.isnan(methods["model"]), np.nan, observed)
        scored = np.isfinite(truth)
        seen = truth[scored]
        if not seen.size:
            return
        low, (floor, ceiling) = seen < self.low, self.target.limits
        span = ceiling - floor if np.isfinite(ceiling - floor) else self.target.span
        land = {"pixels": seen.size, "low_pixels": low.sum(), "observed": seen.sum(dtype=float)}
        land["variation"] = seen.var(dtype=float) * seen.size
        for method, forecast in methods.items():
            error = forecast[scored] - seen
            if np.isnan(error).any():  # a scenario that this issue does not hold
                continue
            similarity, windows = structural_similarity(truth, np.ascontiguousarray(forecast), span)
            size = abs(error)
            sums = {"error": error.sum(), "absolute": size.sum(), "square": size @ size}
            sums |= {"low_error": error @ low, "low_absolute": size @ low, "similarity": similarity, "windows": windows}
            if method == "model":
                sums |= self._intervals(seen, {key: values[scored] for key, values in products.items()})
                sums |= self._chances(truth, products, usual)
            yield {"method": method, **{key: float(value) for key, value in (land | sums).items()}}

    def _intervals(self, seen: Floats, products: Images) -> Sums:
        misses = {level: seen - products[f"{self.target.name}_{name}"] for name, level in QUANTILES.items()}
        misses[0.5] = seen - products[self.target.name]
        return {
            "pinball": np.mean([np.maximum(level * miss, (level - 1) * miss).sum() for level, miss in misses.items()]),
            "inside_50": np.count_nonzero((misses[0.25] >= 0) & (misses[0.75] <= 0)),
            "inside_90": np.count_nonzero((misses[0.05] >= 0) & (misses[0.95] <= 0)),
        }

    def _chances(self, truth: Floats, products: Images, usual: Floats) -> Sums:
        sums = {}
        for threshold, share in zip(self.thresholds, usual, strict=True):
            chance = products[below(self.target.name, threshold)]
            both, happened = np.isfinite(truth + chance), truth < threshold
            sums[f"brier_{threshold:g}"] = np.square(chance - happened)[both].sum()
            sums[f"usual_{threshold:g}"] = np.square(share - happened)[both].sum()
        return sums


@dataclass(frozen=True)
class Weather:
    """Each driver's mean over each site, by the site's number."""

    record: Record
    sites: Mapping[int, Window]
    steps: range

    def __call__(self) -> pd.DataFrame:
        window, means = bounding(self.sites.values()), {}
        for name in self.record.arrays:
            series = self.record.read(name, self.steps, window)
            means[name] = [pd.Series(series[site.inside(window)].ravel()).mean() for site in self.sites.values()]
        return pd.DataFrame(means, index=list(self.sites))
