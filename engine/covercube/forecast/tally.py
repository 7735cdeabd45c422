"""The task that compares stored forecasts, and the baselines, with what was then observed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covercube.core.grid import Window
from covercube.forecast.baselines import Floats, baselines, follow_target, same_season
from covercube.forecast.card import Card, Layer
from covercube.forecast.distribution import QUANTILES
from covercube.forecast.issue import below
from covercube.forecast.record import Record
from covercube.forecast.section import Scenario
from covercube.kernels.climatology import ANOMALY
from covercube.kernels.similarity import structural_similarity
from covercube.learn.tiling import bounding
from covercube.store import Array

Sums = dict[str, float]


@dataclass(frozen=True)
class Tally:
    """Sums over each site, for each target, issue, lead and method, as a table.

    `sites` maps a site's number to its window, and `issues` a period of the cube to its place in the store of
    `forecasts`. Every method is scored on the same pixels: those with both a forecast and an observation.
    """

    card: Card
    record: Record
    forecasts: Mapping[str, Array]
    sites: Mapping[int, Window]
    issues: Mapping[int, int]
    periods: int
    thresholds: tuple[float, ...]
    scenarios: tuple[Scenario, ...]

    def __call__(self) -> pd.DataFrame:
        return pd.DataFrame([row for index in range(len(self.card.targets)) for row in self._rows(index)])

    def _rows(self, index: int) -> Iterator[dict[str, object]]:
        target, window, per_year = self.card.targets[index], bounding(self.sites.values()), self.card.per_year
        leads = self.forecasts[target.name].leads
        series = self.record.read(target.name, range(min(self.periods, max(self.issues) + 1 + leads)), window)
        first = min(self.issues) + 1 - per_year
        past = series[: max(self.issues) + 1].reshape(-1, window.size).copy()
        statistics = follow_target(past, per_year, first)[: ANOMALY + 1]
        for issue, step in self.issues.items():
            observed = series[issue + 1 : issue + 1 + leads]
            stored = {
                name: array.read(step, window) for name, array in self.forecasts.items() if self._of(target, name)
            }
            simple = baselines(statistics[:, : issue + 1 - first], per_year, self.card.damping[index][:leads])
            methods = {"model": stored[target.name]}
            methods |= {f"model, {name} drivers": stored[f"{target.name}_if_{name}"] for name in self.scenarios}
            methods |= {name: values.reshape(leads, *window.shape) for name, values in simple.items()}
            for lead, latest in enumerate(issue + 1 + same_season(len(observed), per_year)):
                years = series[latest % per_year : max(0, latest + 1) : per_year]
                for site, place in self.sites.items():
                    part = place.inside(window)
                    truth = np.where(np.isnan(stored[target.name][lead][part]), np.nan, observed[lead][part])
                    for method, values in methods.items() if np.isfinite(truth).any() else ():
                        sums = self._errors(target, truth, values[lead][part])
                        if method == "model":
                            products = {name: values[lead][part] for name, values in stored.items()}
                            sums |= self._chances(target, truth, products, years[part])
                        yield {
                            "target": target.name,
                            "site": site,
                            "issue": issue,
                            "lead": lead + 1,
                            "method": method,
                            **sums,
                        }

    def _of(self, target: Layer, name: str) -> bool:
        suffixes = [*QUANTILES, *(f"if_{scenario}" for scenario in self.scenarios)]
        names = [f"{target.name}_{suffix}" for suffix in suffixes]
        return name in (target.name, *names, *(below(target.name, threshold) for threshold in self.thresholds))

    def _errors(self, target: Layer, truth: Floats, forecast: Floats) -> Sums:
        """Low cover is what falls under the lowest threshold, or else under the training periods' 20th percentile."""
        error = forecast - truth
        scored = np.isfinite(error)
        error, seen = error[scored], truth[scored].astype(np.float64)
        low = error[seen < min(self.thresholds, default=target.low)]
        span = target.span if None in (target.floor, target.ceiling) else target.limits[1] - target.limits[0]
        similarity, windows = structural_similarity(truth, np.ascontiguousarray(forecast), span)
        return {
            "pixels": len(error),
            "error": error.sum(),
            "absolute": abs(error).sum(),
            "square": np.square(error).sum(),
            "observed": seen.sum(),
            "variation": seen.var() * len(seen) if len(seen) else 0,
            "similarity": similarity,
            "windows": windows,
            "low_pixels": len(low),
            "low_error": low.sum(),
            "low_absolute": abs(low).sum(),
        }

    def _chances(self, target: Layer, truth: Floats, products: Mapping[str, Floats], years: Floats) -> Sums:
        """The Brier reference is how often the pixel was under the threshold in that season of earlier years."""
        scored = np.isfinite(truth)
        misses = {name: (truth - products[f"{target.name}_{name}"])[scored] for name in QUANTILES}
        levels = [
            (0.5, (truth - products[target.name])[scored]),
            *zip(QUANTILES.values(), misses.values(), strict=True),
        ]
        sums: Sums = {
            "pinball": sum(np.maximum(level * miss, (level - 1) * miss).sum() for level, miss in levels) / len(levels),
            "inside_50": ((misses["q25"] >= 0) & (misses["q75"] <= 0)).sum(),
            "inside_90": ((misses["q05"] >= 0) & (misses["q95"] <= 0)).sum(),
        }
        count = np.isfinite(years).sum(0, np.float32) if self.thresholds else 0
        for threshold in self.thresholds:
            chance = products[below(target.name, threshold)]
            usual = ((years < threshold).sum(0, np.float32) + 0.5 * (count == 0)) / np.maximum(count, 1)
            both, happened = scored & np.isfinite(chance), truth < threshold
            sums[f"brier_{threshold:g}"] = np.square(chance - happened)[both].sum()
            sums[f"usual_{threshold:g}"] = np.square(usual - happened)[both].sum()
        return sums


@dataclass(frozen=True)
class Weather:
    """Each driver's mean over each site, by the site's number."""

    record: Record
    drivers: tuple[str, ...]
    sites: Mapping[int, Window]
    steps: range

    def __call__(self) -> pd.DataFrame:
        window, means = bounding(self.sites.values()), {}
        for name in self.drivers:
            series = self.record.read(name, self.steps, window)
            means[name] = [pd.Series(series[site.inside(window)].ravel()).mean() for site in self.sites.values()]
        return pd.DataFrame(means, index=list(self.sites))
