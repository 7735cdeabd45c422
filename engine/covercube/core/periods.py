"""Periods of whole months, and the dates that people type."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

Step = Literal["month", "season", "year", "decade"]

MONTHS: dict[Step, int] = {"month": 1, "season": 3, "year": 12, "decade": 120}
_INITIALS = "JFMAMJJASONDJF"
_DATE = re.compile(r"(\d{4})(?:[-/.](\d{1,2})(?:[-/.](\d{1,2}))?)?")


def add_months(day: date, months: int) -> date:
    """The first day of the month that lies so many months after this day's."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


def midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day)


@dataclass(frozen=True)
class Span:
    """The days that a typed year, month or day stands for; `end` is the day after the last."""

    start: date
    end: date

    @staticmethod
    def parse(value: object) -> "Span":
        match = _DATE.fullmatch(str(value.date() if isinstance(value, datetime) else value).strip())
        if not match:
            raise ValueError(f"'{value}' is not a date. Write a year, month or day: 2020, 2020-03, 2020-03-15")
        year, month, day = match.groups()
        try:
            start = date(int(year), int(month or 1), int(day or 1))
            return Span(start, start + timedelta(1) if day else add_months(start, 1 if month else 12))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"'{value}' is not a date: {error}. Write year-month-day") from None

    def __str__(self) -> str:
        days = (self.end - self.start).days
        return self.start.isoformat()[: 10 if days == 1 else 7 if days <= 31 else 4]


@dataclass(frozen=True, order=True)
class Period:
    """One month, season, year or decade."""

    start: date
    months: int

    @property
    def end(self) -> date:
        """The day after the last."""
        return add_months(self.start, self.months)

    @property
    def step(self) -> Step:
        return next(step for step, months in MONTHS.items() if months == self.months)

    @property
    def per_year(self) -> int:
        """How many periods make up the annual cycle: 12, 4 or 1."""
        return max(1, 12 // self.months)

    @property
    def phase(self) -> int:
        """The place in the annual cycle, from 0: January for months, DJF for seasons."""
        return {1: self.start.month - 1, 3: self.start.month % 12 // 3}.get(self.months, 0)

    @property
    def season(self) -> str:
        """The initials of the first three months, such as SON."""
        return _INITIALS[self.start.month - 1 :][:3]

    def shift(self, periods: int) -> "Period":
        return Period(add_months(self.start, periods * self.months), self.months)

    def __contains__(self, day: date) -> bool:
        return self.start <= day < self.end

    def __str__(self) -> str:
        return self.start.isoformat()[: 4 if self.months >= 12 and self.start.month == 1 else 7]


@dataclass(frozen=True)
class Calendar:
    """A division of all time into periods of one step."""

    step: Step
    year_starts: int = 1
    decade_starts: int = 2000

    def period(self, day: date) -> Period:
        """The period that holds the day."""
        months = MONTHS[self.step]
        origin = date(self.decade_starts, 3 if self.step == "season" else self.year_starts, 1)
        elapsed = (day.year - origin.year) * 12 + day.month - origin.month
        return Period(add_months(origin, elapsed - elapsed % months), months)

    def within(self, start: date, end: date) -> tuple[Period, ...]:
        """The whole periods from `start` up to, but not including, `end`."""
        period = self.period(start - timedelta(1)).shift(1)
        periods = []
        while period.end <= end:
            periods.append(period)
            period = period.shift(1)
        return tuple(periods)
