"""What one row of the book says: the figures that the pages put into words."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.report.book import Figures, below, ratio
from covercube.report.subject import Subject

_FEWEST_YEARS = 3  # for anything to be usual
_FEWEST_FOR_A_DECILE = 10


@dataclass(frozen=True)
class Story:
    """One zone, or several as one. Whatever is not known is NaN."""

    subject: Subject
    figures: Figures

    def has(self, key: str) -> bool:
        return key in self.figures and bool(np.isfinite(self.figures[key]).any())

    def at(self, key: str, place: int = -1) -> float:
        return float(self.figures[key][place]) if key in self.figures else np.nan

    @cached_property
    def hectares(self) -> float:
        if self.has("main.hectares") or "classes.hectares" not in self.figures:
            return self.at("main.hectares") or np.nan
        return float(self.figures["classes.hectares"].sum(-1).max()) or np.nan

    @property
    def observed(self) -> NDArray[Any]:
        """The share of the land that has a value, in each period of the main layer or else of the class maps."""
        area = (
            self.figures["main.valid_hectares"]
            if self.has("main.hectares")
            else self.figures["classes.hectares"].sum(-1)
        )
        return np.asarray(np.minimum(1, area / self.hectares))

    @cached_property
    def risk(self) -> float:
        """What zones are ranked by: the area under the threshold, or else how far the mean is under the usual."""
        family, place = ("ahead", 0) if self.subject.forecast else ("main", -1)
        if self.threshold is not None:
            return self.area(family, self.threshold, place)
        return self.usual(lead=place + 1) - self.at(f"{family}.mean", place)

    @property
    def threshold(self) -> float | None:
        """The lowest, which the report leads with."""
        return min(self.subject.thresholds, default=None)

    def series(self, family: str, threshold: float | None = None) -> NDArray[Any]:
        """The mean; or, with a threshold, the share of the valid area that is under it."""
        key = f"{family}.{'mean' if threshold is None else below(threshold)}"
        if key not in self.figures:
            return np.full(max(1, len(self.subject.ahead if family == "ahead" else self.subject.periods)), np.nan)
        return (
            self.figures[key]
            if threshold is None
            else ratio(self.figures[key], self.figures[f"{family}.valid_hectares"])
        )

    def latest(self, family: str = "main", threshold: float | None = None) -> float:
        return float(self.series(family, threshold)[-1])

    def expected(self, threshold: float | None = None, lead: int = 1) -> float:
        return float(self.series("ahead", threshold)[lead - 1])

    def area(self, family: str, threshold: float | None, place: int = -1) -> float:
        return np.nan if threshold is None else self.at(f"{family}.{below(threshold)}", place)

    def usual(self, threshold: float | None = None, lead: int = 0, family: str = "main") -> float:
        """The median of earlier years, at the time of year so many periods after the newest."""
        earlier = self._earlier(self.series(family, threshold), lead)
        return median(earlier.tolist()) if len(earlier) >= _FEWEST_YEARS else np.nan

    @property
    def decile(self) -> float:
        """Of the newest mean, among those of the same time of year."""
        earlier, now = self._earlier(self.series("main"), 0), self.latest()
        if len(earlier) < _FEWEST_FOR_A_DECILE or np.isnan(now):
            return np.nan
        return float(min(10, 1 + int(5 * (np.mean(earlier < now) + np.mean(earlier <= now)))))

    @cached_property
    def misses(self) -> dict[str, NDArray[Any]]:
        """How far the hindcast and each simple rule were from the mean, one period ahead, at the same times."""
        if not self.has("tested.mean"):
            return {}
        seen, year = self.series("main"), self.subject.periods[-1].per_year
        padded = np.concatenate([np.full(year + -len(seen) % year, np.nan), seen])
        years = padded.reshape(-1, year)
        usual = ratio(np.nancumsum(years, 0), np.isfinite(years).cumsum(0)).ravel()
        rules = {"persistence": padded[:-1], "last year": padded[:-year], "climatology": usual[:-year]}
        made = {"model": self.series("tested")} | {name: rule[-len(seen) :] for name, rule in rules.items()}
        errors = np.abs(np.array(list(made.values())) - seen)
        fair = errors[:, np.isfinite(errors).all(0)]
        return dict(zip(made, fair, strict=True)) if fair.size else {}

    @property
    def held(self) -> tuple[int, int]:
        """How many of the hindcast's 90% intervals held the mean, and how many there were."""
        if not self.has("tested.q05"):
            return 0, 0
        low, high, seen = self.figures["tested.q05"], self.figures["tested.q95"], self.series("main")
        return int(np.sum((low <= seen) & (seen <= high))), int(np.isfinite(low).sum())

    def flagged(self, *codes: int) -> float:
        """The hectares with these flags in the benchmark's last year."""
        return float(self.figures["flags.hectares"][-1, list(codes)].sum()) if "flags.hectares" in self.figures else 0.0

    @cached_property
    def makeup(self) -> list[dict[str, Any]]:
        """The classes of the first and the last map that show any, from the largest now."""
        areas = self.figures.get("classes.hectares", np.zeros((0, 0)))
        if not (mapped := np.flatnonzero(areas.sum(-1))).size:
            return []
        ends, rows = mapped[[0, -1]], []
        times = {key: self.subject.class_periods[end] for key, end in zip(("since", "until"), ends, strict=True)}
        for (name, colour), first, last in zip(self.subject.legend.values(), *areas[ends], strict=True):
            figures = {"first": first, "last": last, "share": last / areas[ends[1]].sum()}
            rows += [{"name": name, "colour": colour, **figures, **times}] * bool(first or last)
        return sorted(rows, key=lambda row: -row["last"])

    @property
    def most_changed(self) -> dict[str, Any] | None:
        """The class whose area differs most between the first map and the last, if gaps cannot explain that."""
        changes = [row["last"] - row["first"] for row in self.makeup]
        most = max(map(abs, changes), default=0)
        return self.makeup[np.abs(changes).argmax()] if most > max(0.05, 4 * abs(sum(changes))) else None

    def _earlier(self, values: NDArray[Any], lead: int) -> NDArray[Any]:
        alike = (self.subject.phases == self.subject.periods[-1].shift(lead).phase) & np.isfinite(values)
        alike[-1] &= lead > 0
        return np.asarray(values[alike])
