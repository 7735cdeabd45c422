"""What every chapter is made from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from covercube.job import Job
from covercube.report.atlas import Budget, Picture, Sheet, paint
from covercube.report.book import read_table
from covercube.report.charts import Table
from covercube.report.layers import Layer
from covercube.report.story import Story
from covercube.report.subject import Subject
from covercube.report.views import Site
from covercube.report.words import UNKNOWN, capital, number

_BUDGET = Budget(400, 160_000)
_MOST_ROWS = 60


@dataclass(frozen=True)
class Chapter:
    id: str
    title: str
    introduction: str
    figures: Sequence[Any]


@dataclass(frozen=True)
class Evidence:
    """`story` is of all the land, and `metrics` are by stage."""

    job: Job
    story: Story
    metrics: Mapping[str, Any]
    layers: Mapping[str, Layer]

    @property
    def subject(self) -> Subject:
        return self.story.subject

    @property
    def site(self) -> Site:
        return Site(self.subject.cube.grid, self.subject.cube.grid.window)

    def table(self, name: str) -> pd.DataFrame:
        return read_table(self.job.output, name)

    def maps(self, layers: Sequence[Layer], site: Site | None = None, alike: int = 0) -> list[tuple[Sheet, Picture]]:
        """Each layer's opening frame. The first `alike` share one scale, which is fitted to the first."""
        site, stills = site or self.site, [layer.still() for layer in layers]
        if alike:
            (first,) = paint(stills[:1], site, _BUDGET, self.job.runner)
            stills[:alike] = [replace(layer, scale=first.scale) for layer in stills[:alike]]
        pictures = {picture.layer.key: picture for picture in paint(stills, site, _BUDGET, self.job.runner)}
        return [(Sheet.of(site), pictures[layer.key]) for layer in layers]


def tabled(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str | tuple[str, Any]]) -> Table:
    """`columns` gives each key's heading, and how to write it if it is a number. One that no row has is left out."""
    rows = list(rows)[:_MOST_ROWS]
    present = {key: column for key, column in columns.items() if any(pd.notna(row.get(key)) for row in rows)}
    styles = {
        key: column if isinstance(column, tuple) else (column, lambda v: capital(str(v)))
        for key, column in present.items()
    }
    cells = [
        [style(row[key]) if pd.notna(row.get(key)) else UNKNOWN for key, (_, style) in styles.items()] for row in rows
    ]
    return Table(
        [head for head, _ in styles.values()], cells, sum(isinstance(column, str) for column in present.values())
    )


def figure(value: float) -> str:
    return number(value, 3)


def whole(value: float) -> str:
    return f"{value:z,.0f}"


def fixed(value: float) -> str:
    return f"{value:z.2f}"


def share(value: float) -> str:
    return f"{value:z.1%}"
