"""What every chapter is made from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from covercube.job import Job
from covercube.report.atlas import Budget, Picture, Sheet, paint
from covercube.report.book import table_of
from covercube.report.charts import Table
from covercube.report.layers import Layer
from covercube.report.story import Story
from covercube.report.subject import Subject
from covercube.report.views import Site
from covercube.report.words import UNKNOWN, capital, number

Columns = dict[str, str | tuple[str, Callable[[Any], str]]]
"""Each key's heading, and how to write it if it is a number."""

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
        return table_of(self.job.output, name)

    def maps(self, layers: Sequence[Layer], site: Site | None = None, alike: int = 0) -> list[tuple[Sheet, Picture]]:
        """Each layer's opening frame. The first `alike` share one scale, which is fitted to the first."""
        site, stills = site or self.site, [layer.still() for layer in layers]
        if alike:
            (first,) = paint(stills[:1], site, _BUDGET, self.job.runner)
            stills[:alike] = [replace(layer, scale=first.scale) for layer in stills[:alike]]
        pictures = {picture.layer.key: picture for picture in paint(stills, site, _BUDGET, self.job.runner)}
        return [(Sheet.of(site), pictures[layer.key]) for layer in layers]


def tabled(rows: Iterable[Mapping[Any, Any]], columns: Columns) -> Table:
    """A column that no row has is left out."""
    rows, heads, cells, words = list(rows)[:_MOST_ROWS], [], [], 0
    for key, column in columns.items():
        head, style = (column, _text) if isinstance(column, str) else column
        if any(pd.notna(row.get(key)) for row in rows):
            heads.append(head)
            cells.append([style(row[key]) if pd.notna(row.get(key)) else UNKNOWN for row in rows])
            words += isinstance(column, str)
    return Table(heads, list(zip(*cells, strict=True)), words)


def _text(cell: Any) -> str:
    return capital(str(cell))


def figure(value: float) -> str:
    return number(value, 3)


def whole(value: float) -> str:
    return f"{value:z,.0f}"


def fixed(value: float) -> str:
    return f"{value:z.2f}"


def share(value: float) -> str:
    return f"{value:z.1%}"
