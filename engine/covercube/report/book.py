"""The figures of every zone as dense arrays, so that a page costs a few slices rather than a search of the tables.

A key is `family.column`. The families `main`, `rain`, `green`, `dry`, `bare` and `tested` (the hindcast, one period
ahead) run along the cube's periods; `ahead` along the newest forecast's leads; `last` is the last outlook alone;
the benchmark's run along its years; `classes.hectares` and `flags.hectares` have a last axis of classes.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.access.stores import spelled
from covercube.core.location import Location
from covercube.core.periods import Period
from covercube.core.tables import read_table
from covercube.report.subject import Subject

Figures = dict[str, NDArray[Any]]
"""Arrays by key. Those of a book have a first axis of zones."""

BENCHMARKS = ("quantile", "quantile_mean", "decile", "regional")
FRACTIONS = ("green", "dry", "bare")
_MEANS = ["valid_hectares", "mean"]
_WHOLE = 0.9  # of the forecast area, for a hindcast to be compared with the whole zone


def table_of(output: Location, name: str, **options: Any) -> pd.DataFrame:
    """A published table, or an empty one if there is none."""
    table = read_table(output / "tables", name, **options)
    return pd.DataFrame() if table is None else table


def below(threshold: float) -> str:
    return f"hectares_below_{spelled(threshold)}"


def series_names(subject: Subject) -> dict[str, str]:
    """The variable of the cube behind each family."""
    names = {"main": subject.main, "rain": subject.rain, **dict(zip(FRACTIONS, subject.fractions, strict=False))}
    return {family: name for family, name in names.items() if name}


def read_book(output: Location, subject: Subject, zones: Sequence[str]) -> Figures:
    """From the zones stage's tables."""
    index, book = pd.Index(zones), Figures()
    for family, rows, periods, wanted in _series(output, subject):
        if columns := [name for name in wanted if name in rows and len(rows)]:
            keys = (f"{family}.{name}" for name in columns)
            book.update(zip(keys, _dense(rows, index, periods, columns), strict=True))
    for family, store, layer, codes in _maps(subject):
        if len(rows := table_of(output, "zone_classes", filters=[("store", "==", store), ("layer", "==", layer)])):
            periods = subject.periods_of(store)
            areas = [_dense(rows[rows["class"] == code], index, periods, ["hectares"])[0] for code in codes]
            book[f"{family}.hectares"] = np.nan_to_num(np.stack(areas, -1))
    return paired(book)


def paired(book: Figures) -> Figures:
    """Keep earlier forecasts only where they span the zone and it was then observed. `outcome` is what was."""
    for family, seen, times in (("tested", "checked", slice(None)), ("last", "outcome", slice(-1, None))):
        if f"{family}.mean" in book:
            spans = book[f"{family}.valid_hectares"] >= _WHOLE * book["ahead.valid_hectares"][:, :1]
            both = spans & np.isfinite(book["main.mean"][:, times])
            for key in list(book):
                name, column = key.split(".", 1)
                if name == family:
                    book[key] = np.where(both, book[key], np.nan)
                elif name == "main" and f"{family}.{column}" in book:
                    book[f"{seen}.{column}"] = np.where(both, book[key][:, times], np.nan)
    return book


def take(book: Figures, places: Any) -> Figures:
    return {key: values[places] for key, values in book.items()}


def bound(rows: Sequence[Figures]) -> Figures:
    """The book that has these rows."""
    return {key: np.stack([row[key] for row in rows]) for key in rows[0]}


def total(book: Figures) -> Figures:
    """All the zones as one. Areas add up and means are weighted; intervals and percentiles do neither, and are lost."""
    sums = {key: _sum(values) for key, values in book.items() if "hectares" in key}
    for key in (key for key in book if key.endswith(".mean")):
        weights = key.replace(".mean", ".valid_hectares")
        sums[key] = ratio(_sum(book[key] * book[weights]), sums[weights])
    return sums


def ratio(part: Any, whole: Any) -> Any:
    return part / np.where(whole > 0, whole, np.nan)


def _sum(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.where(np.isnan(values).all(0), np.nan, np.nansum(values, 0, np.float64))


def _series(output: Location, subject: Subject) -> Iterator[tuple[str, pd.DataFrame, Sequence[Period], list[str]]]:
    """Each family's rows, periods and columns."""
    names, areas = series_names(subject), [below(threshold) for threshold in subject.thresholds]
    table = table_of(output, "zones", filters=[("layer", "in", [*names.values(), *BENCHMARKS])])
    sources = {family: ("cube", name) for family, name in names.items()}
    sources |= {name: ("benchmark", name) for name in BENCHMARKS if "benchmark" in subject.stores}
    for family, (store, name) in sources.items() if len(table) else ():
        rows, more = table[(table["store"] == store) & (table["layer"] == name)], ["hectares", "p05", "p95", *areas]
        yield family, rows, subject.periods_of(store), _MEANS + more * (family == "main")
    if subject.forecast:
        table = table_of(output, "zone_forecasts", filters=[("target", "==", subject.main)])
        columns = [*_MEANS, "q05", "q25", "q75", "q95", *areas]

        def issue(source: str, issued: Period) -> pd.DataFrame:
            return table[(table["source"] == source) & (table["issued"] == pd.Timestamp(issued.start))]

        yield "ahead", issue("forecast", subject.periods[-1]), subject.ahead, columns
        yield "tested", table[(table["source"] == "hindcast") & (table["lead"] == 1)], subject.periods, columns[:6]
        if subject.last_outlook:
            yield "last", issue(*subject.last_outlook[:2]), subject.periods[-1:], columns


def _maps(subject: Subject) -> Iterator[tuple[str, str, str, list[int]]]:
    """Each family of class maps, with its store, variable and codes."""
    if subject.classes:
        yield "classes", *subject.classes, list(subject.legend)
    if benchmark := subject.stores.get("benchmark"):
        yield "flags", "benchmark", "flags", sorted(benchmark.variable("flags").classes)


def _dense(rows: pd.DataFrame, zones: pd.Index, periods: Sequence[Period], columns: list[str]) -> NDArray[np.float32]:
    """(column, zone, period). A row without a time is of the last period."""
    names = rows["zone"].astype("category").cat
    places = zones.get_indexer(names.categories)[names.codes]
    starts = pd.DatetimeIndex([period.start for period in periods])
    steps = starts.get_indexer(rows["time"].fillna(starts[-1]))
    values, found = np.full((len(columns), len(zones), len(periods)), np.nan, np.float32), (places >= 0) & (steps >= 0)
    values[:, places[found], steps[found]] = rows[columns].to_numpy(np.float32)[found].T
    return values
