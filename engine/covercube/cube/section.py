"""The recipe's `area`, `grid`, `time`, `sources` and `layers`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from covercube.core.area import Area, Crs
from covercube.core.grid import CHUNK, TILE
from covercube.core.periods import Calendar, Period, Step
from covercube.core.settings import Href, Name, Settings, Several, When, Word, lowered
from covercube.sources.section import Formula, Source

REDUCERS = ("median", "mean", "min", "max", "sum", "mode", "geomedian", "medoid", "degree_days")
Month = Annotated[int, Field(ge=1, le=12)]


def _reducer(text: str) -> str:
    percentile = re.fullmatch(r"p(\d+(?:\.\d+)?)", text)
    if text not in REDUCERS and not (percentile and float(percentile[1]) <= 100):
        raise ValueError(f"'{text}' is not a reducer. Use {', '.join(REDUCERS)}, or a percentile such as p10")
    return text


class GridSettings(Settings):
    """`resolution` is in the units of the CRS. `tile` is the side of a task, in pixels."""

    crs: Crs | None = None
    resolution: float | None = Field(None, gt=0)
    tile: int = Field(TILE, ge=8, le=4096)

    @model_validator(mode="after")
    def _whole_chunks(self) -> Self:
        if self.tile > CHUNK and self.tile % CHUNK:
            raise ValueError(f"a tile over {CHUNK} pixels must be a multiple of {CHUNK}")
        return self


class Time(Settings):
    """Only whole periods between `start` and `end` are made. `periods` lists irregular ones instead."""

    start: When | None = None
    end: When | None = None
    step: Word[Step] | None = None
    year_starts: Month = 1
    periods: Several[When] = ()

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.periods and (self.start or self.end):
            raise ValueError("give either `periods`, or `start` and `end`")
        if self.start and self.end and self.start.start >= self.end.end:
            raise ValueError(f"start {self.start} is after end {self.end}")
        if self.year_starts != 1 and self.calendar.step in ("month", "season"):
            raise ValueError("`year_starts` needs `step: year` or `step: decade`")
        return self

    @property
    def listed(self) -> tuple[Period, ...]:
        """The period that holds each of `periods`. A bare year stands for the period that starts in it."""
        days = (
            span.start.replace(month=self.year_starts) if len(str(span)) == 4 else span.start for span in self.periods
        )
        return tuple(sorted(set(map(self.calendar.period, days))))

    @property
    def calendar(self) -> Calendar:
        """Decades count from the first date given, or else from years that end in 0."""
        first = self.start or min(self.periods, key=lambda span: span.start, default=None)
        step = self.step or ("year" if self.periods else "season")
        return Calendar(step, self.year_starts, first.start.year if first else 2000)


class Layer(Settings):
    """Made in one of four ways: `from` sources, an `expr` or `unmix` of other layers, or a `vector` file."""

    shorthand = "from"

    origin: Several[str] = Field((), alias="from")
    bands: Several[Name] = ()
    reduce: Annotated[str, BeforeValidator(lowered), AfterValidator(_reducer)] | None = None
    resampling: Word[Literal["nearest", "bilinear", "average", "mode"]] | None = None
    min_count: int = Field(1, ge=1)
    min_coverage: float | None = Field(None, ge=0, le=1)
    months: Several[Month] = ()
    by: Word[Literal["month"]] | None = None
    per: Word[Literal["year"]] | None = None
    terrain: Word[Literal["slope", "wetness"]] | None = None
    expr: Formula | None = None
    unmix: Name | None = None
    vector: Href | None = None
    attribute: str | None = None
    background: float | None = None
    units: str | None = None
    valid: tuple[float, float] | None = None
    classes: dict[int, str] | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        ways = {
            "origin": {
                "bands",
                "reduce",
                "resampling",
                "min_count",
                "min_coverage",
                "months",
                "by",
                "per",
                "terrain",
            },
            "expr": set(),
            "unmix": set(),
            "vector": {"attribute", "background"},
        }
        chosen = [way for way in ways if getattr(self, way)]
        if len(chosen) != 1:
            raise ValueError("give exactly one of `from`, `expr`, `unmix` and `vector`")
        if stray := self.model_fields_set - ways[chosen[0]] - {*ways, "units", "valid", "classes"}:
            raise ValueError(f"`{min(stray)}` does not go with `{chosen[0].replace('origin', 'from')}`")
        if self.per and self.reduce not in ("sum", "degree_days"):
            raise ValueError("`per: year` needs `reduce: sum` or `reduce: degree_days`")
        if self.valid and self.valid[0] > self.valid[1]:
            raise ValueError(f"the range {list(self.valid)} is empty. Put the lower limit first")
        return self


class Cube(Settings):
    area: Area | None = None
    grid: GridSettings = GridSettings()
    time: Time = Time()
    zarr_format: Annotated[int, Field(ge=2, le=3)] = 3
    sources: dict[Name, Source] = {}
    layers: dict[Name, Layer] = Field(min_length=1, max_length=500)
