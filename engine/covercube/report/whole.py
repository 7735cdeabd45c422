"""The figures of the whole area, for a recipe without zones: a book with one row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.access.stores import chances
from covercube.core.areas import pixel_hectares
from covercube.core.grid import Window
from covercube.report.book import BENCHMARKS, Figures, below, paired, ratio, series_names
from covercube.report.subject import Subject
from covercube.runner import Runner
from covercube.store import Array, Published

_STEPS_A_TASK = 16


def measure_whole(subject: Subject, runner: Runner) -> Figures:
    """As `book.read_book`, from every pixel."""
    book = Figures()

    def add(family: str, store: Published, name: str, steps: Sequence[int] | None = None, leads: int = 0) -> None:
        thresholds = subject.thresholds if family == "main" else ()
        area, amount, *under = _totals(runner, store, name, partial(_sums, thresholds), steps, leads)
        book.update({f"{family}.valid_hectares": area, f"{family}.mean": ratio(amount, area)})
        book.update({f"{family}.{below(limit)}": part for limit, part in zip(thresholds, under, strict=True)})
        for limit, chance in chances(store, name).items():
            covered, expected = _totals(runner, store, chance, partial(_sums, ()), steps, leads)
            book[f"{family}.{below(limit)}"] = np.where(covered > 0, expected, np.nan)

    for family, name in series_names(subject).items():
        add(family, subject.cube, name)
    if subject.main:  # the area's outline is not stored, so its best-observed period stands for it
        book["main.hectares"] = np.full(len(subject.periods), book["main.valid_hectares"].max())
    if benchmark := subject.stores.get("benchmark"):
        for name in (name for name in BENCHMARKS if name in benchmark.variables):
            add(name, benchmark, name)
    if subject.forecast and subject.main:
        add("ahead", subject.forecast, subject.main, [len(subject.forecast.periods) - 1], len(subject.ahead))
        if subject.last_outlook:
            source, issued, lead = subject.last_outlook
            add("last", subject.stores[source], subject.main, [subject.stores[source].periods.index(issued)], lead)
            book |= {key: values[-1:] for key, values in book.items() if key.startswith("last.")}
    if subject.classes and subject.class_store and subject.legend:
        areas = partial(_areas, list(subject.legend))
        book["classes.hectares"] = _totals(runner, subject.class_store, subject.classes[1], areas, None, 0).T
    return paired({key: values[None] for key, values in book.items()})


def _totals(
    runner: Runner, store: Published, name: str, measure: Any, steps: Sequence[int] | None, leads: int
) -> NDArray[np.float64]:
    """(figure, step and lead), summed over the tiles."""
    array = replace(store.array(name), leads=leads)
    steps = store.layout.steps(array.variable) if steps is None else steps
    batches = [steps[first : first + _STEPS_A_TASK] for first in range(0, len(steps), _STEPS_A_TASK)]
    found = runner.map((partial(_tile, measure, array, some, t) for t in store.tiles for some in batches), "area")
    return np.asarray(np.concatenate(found).reshape(len(store.tiles), -1, found[0].shape[1]).sum(0).T, np.float64)


def _tile(measure: Any, array: Array, steps: Sequence[int], tile: Window) -> NDArray[np.float64]:
    hectares = np.broadcast_to(pixel_hectares(array.grid, tile), tile.shape).ravel()
    return np.array([measure(image, hectares) for image in array.read(steps, tile).reshape(-1, tile.size)])


def _sums(thresholds: Sequence[float], image: NDArray[np.float32], hectares: NDArray[np.float64]) -> list[float]:
    valid = np.isfinite(image)
    parts = valid, np.where(valid, image, 0), *(image < threshold for threshold in thresholds)
    return [np.einsum("i,i", part, hectares) for part in parts]


def _areas(codes: list[int], image: NDArray[np.float32], hectares: NDArray[np.float64]) -> NDArray[np.float64]:
    """A missing pixel sorts past the last code."""
    return np.asarray(np.bincount(np.searchsorted(codes, image), hectares, len(codes) + 1)[:-1], np.float64)
