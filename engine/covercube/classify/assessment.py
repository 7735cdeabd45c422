"""How good the published map is, as tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.classifier import Classifier
from covercube.classify.eras import Plan
from covercube.classify.features import Stack
from covercube.classify.legend import Legend
from covercube.classify.mapping import Models
from covercube.classify.parts import TEST
from covercube.classify.plots import Survey
from covercube.classify.section import Classify
from covercube.classify.truth import Truth
from covercube.core.errors import InputError
from covercube.core.grid import CHUNK, Window
from covercube.core.periods import Period
from covercube.job import Job
from covercube.kernels.tallies import moments_by_class
from covercube.learn.accuracy import Accuracy, confusion, ratio
from covercube.runner import Runner
from covercube.store import Array, Published

Row = dict[str, Any]


def assess(job: Job, store: Published, section: Classify, models: Models, legend: Legend) -> list[tuple[str, Row]]:
    """The rows of every era, each with the name of its table."""
    learned = {classifier.model.description["labels"] for plan, classifier in models if plan.era.labels}
    labels, rows = job.open("labels") if learned else None, []
    if labels and learned != {labels.token(sorted(labels.variables))}:
        raise InputError(f"{labels.location} is left from an --overwrite that did not finish. Run that again.")
    assessment = _Assessment(store, labels, legend, legend.scored(section.unscored), job.runner)
    for plan, classifier in models:
        survey = Survey.read(plan, plan.era.plots, store.grid, legend, section.ignore) if plan.era.plots else None
        era = {"era": plan.name} if plan.name else {}
        rows += [(table, era | row) for table, row in assessment.rows(plan, classifier, survey)]
    return rows


@dataclass(frozen=True)
class _Assessment:
    classes: Published
    labels: Published | None
    legend: Legend
    scored: NDArray[np.bool_]
    runner: Runner

    def rows(self, plan: Plan, classifier: Classifier, survey: Survey | None) -> Iterator[tuple[str, Row]]:
        labelled = [period for period in (self.labels.periods if self.labels else ()) if period in plan.stacks]
        if self.labels and labelled:
            for trial in classifier.model.description["training"]["comparison"]:
                yield "models", _flat(trial)
            yield from self._accuracy("map", "test labels", self._tested(self.labels, labelled))
        if survey:
            survey = survey.placed(self.classes, self.labels, self.legend, self.runner)
            for scored, against, matrix in survey.matrices(self.legend):
                yield from self._accuracy(scored, against, matrix)
            for row in survey.adjusted_areas(self.classes, self.legend, self.runner):
                yield "adjusted_areas", row
        for row in self._statistics(plan, max(labelled, default=min(plan.stacks))):
            yield "class_statistics", row

    def _map(self, period: Period) -> tuple[Array, int]:
        return self.classes.array("classes"), self.classes.periods.index(period)

    def _tested(self, labels: Published, periods: Sequence[Period]) -> NDArray[np.int64]:
        pairs = [(*self._map(period), Truth.of(labels, labels.periods.index(period))) for period in periods]
        tasks = (partial(_test, *pair, tile, self.legend) for pair in pairs for tile in self.classes.tiles)
        return np.asarray(np.sum(self.runner.map(tasks, "test"), 0), np.int64)

    def _accuracy(self, scored: str, against: str, matrix: NDArray[np.int64]) -> Iterator[tuple[str, Row]]:
        matrix, what = matrix * np.outer(self.scored, self.scored), {"scored": scored, "against": against}
        accuracy, codes, names = Accuracy(matrix), self.legend.codes, self.legend.names
        yield "accuracy", {**what, "samples": int(matrix.sum()), **accuracy.scores()}
        present = np.flatnonzero(matrix.sum(0) + matrix.sum(1))
        for index in present:
            scores = {name: getattr(accuracy, name)[index] for name in ("producers", "users", "f1")}
            kind = {"class": codes[index], "name": names[index], "samples": int(matrix[:, index].sum())}
            yield "class_accuracy", {**what, **kind, **scores}
            for true in present:
                pair = {"mapped": codes[index], "reference": codes[true], "samples": int(matrix[index, true])}
                yield "confusion", {**what, **pair, "mapped_name": names[index], "reference_name": names[true]}

    def _statistics(self, plan: Plan, period: Period) -> Iterator[Row]:
        """Each feature's statistics in each mapped class."""
        tasks = (
            partial(_moments, *self._map(period), plan.stacks[period], tile, self.legend) for tile in self.classes.tiles
        )
        total = None
        for _, moments in self.runner.run(tasks, "statistics", len(self.classes.tiles)):
            total = _merged(total, moments)
        count, sums, squares, least, most = np.asarray(total)
        mean = ratio(sums, count)
        spread = np.sqrt(np.maximum(ratio(squares, count) - mean**2, 0))
        for index, band in np.argwhere(count.T > 0):
            kind = {"time": str(period.start), "class": self.legend.codes[index], "name": self.legend.names[index]}
            figures = {"min": least, "max": most, "mean": mean, "std": spread}
            feature = {"feature": plan.features[band]["name"], "pixels": int(count[band, index])}
            yield {**kind, **feature, **{name: np.float32(one[band, index]) for name, one in figures.items()}}


def _flat(trial: Mapping[str, Any]) -> Row:
    scores = {f"{part}_{name}": trial[part][name] for part in ("validation", "test") for name in ("overall", "kappa")}
    scores["test_weighted_f1"] = trial["test"]["weighted_f1"]
    return {
        "model": trial["model"],
        "split": trial["split"],
        **scores,
        "seconds": trial["seconds"],
        "used": trial["used"],
    }


def _test(classes: Array, step: int, truth: Truth, tile: Window, legend: Legend) -> NDArray[np.int64]:
    labels, parts = truth.read(tile)
    mapped = legend.indices(classes.read_stored(step, tile)[parts == TEST])
    return confusion(mapped[mapped >= 0], labels[parts == TEST][mapped >= 0], len(legend))


def _moments(classes: Array, step: int, stack: Stack, tile: Window, legend: Legend) -> NDArray[np.float64]:
    total = None
    for cell in tile.split(CHUNK):
        values, kinds = stack.read(cell)[0], legend.indices(classes.read_stored(step, cell))
        total = _merged(total, moments_by_class(values.reshape(len(values), -1), kinds.ravel(), len(legend)))
    return np.asarray(total)


def _merged(one: NDArray[np.float64] | None, other: NDArray[np.float64]) -> NDArray[np.float64]:
    if one is None:
        return other
    return np.array([*(one[:3] + other[:3]), np.minimum(one[3], other[3]), np.maximum(one[4], other[4])])
