"""Dates and amounts, as a land manager would say them."""

import math
import re
import unicodedata
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

from covercube.core.periods import Period, add_months
from covercube.store import Variable

UNKNOWN = "\N{EN DASH}"
METHODS = {
    "model": "This forecast",
    "persistence": "No change",
    "last year": "Same as last year",
    "climatology": "Usual for the time of year",
    "damped anomaly": "Drifting back to usual",
}
"""The forecast stage's baselines, in plain words."""

_TO = "\N{EN DASH}"
_CAPITALS = {"ndvi", "evi", "evi2", "savi", "msavi", "ndwi", "ndmi", "nbr", "lai", "fpar", "npp", "gpp"}
_FRACTIONS = {"green": "green cover", "nongreen": "dry cover", "bare": "bare ground"}
_UNITS = {"1": "", "degC": "°C", "% yr-1": "points a year", "1 yr-1": "a year"}


@dataclass(frozen=True)
class Quantity:
    """What a layer is called, and how its values are written."""

    label: str
    units: str = ""

    @staticmethod
    def of(variable: Variable) -> "Quantity":
        units, words = str(variable.attrs.get("units", "")), variable.name.split("_")
        label = " ".join(word.upper() if word.lower() in _CAPITALS else word for word in words)
        return Quantity(_FRACTIONS.get(words[-1], label) if units == "%" else label, _UNITS.get(units, units))

    @property
    def title(self) -> str:
        return capital(self.label)

    @property
    def axis(self) -> str:
        return f"{self.title} ({self.units})" if self.units else self.title

    @property
    def gap_units(self) -> str:
        return "points" if self.units == "%" else self.units

    def __call__(self, value: float) -> str:
        return self._with(value, f"{value:z.0f}" if self.units == "%" else number(value))

    def exact(self, threshold: float) -> str:
        return self._with(threshold, f"{threshold:g}")

    def between(self, low: float, high: float) -> str:
        return f"{self(low).removesuffix(self.units).strip()} to {self(high)}" if known(low + high) else UNKNOWN

    def gap(self, value: float) -> str:
        """A difference between two values."""
        text = f"{value:z.1f}" if self.units == "%" else number(value)
        return f"{text} {self.gap_units}".strip() if known(value) else UNKNOWN

    def _with(self, value: float, text: str) -> str:
        return f"{text}{' ' * (self.units != '%')}{self.units}".strip() if known(value) else UNKNOWN


def known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def number(value: float | None, digits: int = 2) -> str:
    """So many significant digits, but every digit before the point."""
    if value is None or not known(value):
        return UNKNOWN
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:z,.{min(6, max(0, decimals))}f}"


def hectares(value: float) -> str:
    if value >= 10_000_000:
        return f"{number(value / 1e6, 3)} million ha"
    return f"{value:z,.{int(0.05 <= abs(value) < 9.95)}f} ha" if known(value) else UNKNOWN


def percent(share: float | None, decimals: int = 0) -> str:
    return f"{share:z.{decimals}%}" if known(share) else UNKNOWN


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun if amount == 1 else plural(noun)}"


def plural(noun: str) -> str:
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


@lru_cache(maxsize=8192)
def when(period: Period) -> str:
    first, last = period.start, add_months(period.end, -1)
    if period.months >= 12:
        return str(first.year) if first.year == last.year else f"{first.year}{_TO}{last.year}"
    if period.months == 1:
        return f"{first:%b %Y}"
    return f"{first:%b}{_TO}{last:%b %Y}" if first.year == last.year else f"{first:%b %Y}{_TO}{last:%b %Y}"


def last_day(period: Period) -> str:
    day = period.end - timedelta(1)
    return f"{day.day} {day:%B %Y}"


def natural(name: str) -> list[str | int]:
    """Sorts Paddock 2 before Paddock 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", name.casefold()))]


def slug(name: str) -> str:
    """A name that any file system and mail program can carry."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:60] or "zone"
