"""The CSV that each zone's page offers: the figures of its charts, with a row for each period."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.core.periods import Period
from covercube.core.tables import csv_bytes
from covercube.report.book import BENCHMARKS, Figures, bound, series_names
from covercube.report.story import Story
from covercube.report.subject import Subject


def csv_texts(names: Sequence[str], stories: Sequence[Story]) -> list[str]:
    """One table is written for all the zones, and then cut at its line ends."""
    subject, columns = (
        stories[0].subject,
        list(_columns(stories[0].subject, bound([story.figures for story in stories]))),
    )
    days = sorted({subject.periods[-1].start, *(period.start for _, periods, _ in columns for period in periods)})
    table: dict[str, Any] = {"zone": np.repeat(list(map(_one_line, names)), len(days))}
    if subject.dated:
        table["time"] = np.tile(np.array(days, "datetime64[s]"), len(names))
    places = {day: place for place, day in enumerate(days)}
    for name, periods, values in columns:
        spread = np.full((len(names), len(days)), np.nan)
        spread[:, [places[period.start] for period in periods]] = values
        table[_one_line(name)] = spread.ravel().round(4)
    text = csv_bytes(pd.DataFrame(table).assign(**{"simulated": True} if subject.simulated else {})).decode("utf-8-sig")
    head, *rows = text.splitlines(keepends=True)
    return ["".join([head, *rows[first : first + len(days)]]) for first in range(0, len(rows), len(days))]


def _columns(subject: Subject, book: Figures) -> Iterator[tuple[str, Sequence[Period], NDArray[Any]]]:
    families: dict[str, tuple[str, Sequence[Period]]] = {"ahead": (f"{subject.main}_forecast", subject.ahead)}
    families |= {family: (name, subject.periods) for family, name in series_names(subject).items()}
    if benchmark := subject.stores.get("benchmark"):
        families |= {name: (f"benchmark_{name}", benchmark.periods) for name in BENCHMARKS}
    for key, values in book.items():
        family, column = key.split(".", 1)
        if family in families and (family in ("main", "ahead") or column == "mean") and column != "hectares":
            yield f"{families[family][0]}_{column}", families[family][1], values
    for place, (name, _) in enumerate(subject.legend.values()) if "classes.hectares" in book else ():
        if (areas := book["classes.hectares"][..., place]).any():
            yield f"hectares of {name}", subject.class_periods, areas


def _one_line(text: str) -> str:
    return " ".join(text.split())
