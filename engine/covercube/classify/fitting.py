"""Fits each of an era's models, scores them on the same held-out pixels, and keeps the best."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.classifier import Classifier
from covercube.classify.eras import Plan
from covercube.classify.legend import Legend
from covercube.classify.matching import area_weights
from covercube.classify.models.base import Course, is_network, module
from covercube.classify.parts import PARTS, TEST, TRAIN, VALIDATION
from covercube.classify.samples import Cell, Sample, draw_sample, find_cells
from covercube.classify.section import Era
from covercube.core.areas import pixel_metres
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.job import Job
from covercube.learn.accuracy import Accuracy, confusion
from covercube.learn.files import ModelFile
from covercube.runner import Runner
from covercube.store import Published


@dataclass(frozen=True)
class _Fit:
    """The task that fits one model. `classes` are the legend's indices that have training pixels."""

    kind: str
    era: Era
    sample: Sample
    cells: Sequence[Cell]
    classes: NDArray[np.intp]
    threads: int | None
    folder: Location
    description: Mapping[str, Any]

    def __call__(self) -> ModelFile:
        era, started = self.era, time.monotonic()
        course = Course(*self.sample.read(self.classes), era, self.threads, self.folder / "checkpoint", era.match_areas)
        on_the_grid = (self.cells, self.classes) if self.kind == "unet" else ()
        fitted = module(self.kind).fit(course, *on_the_grid)
        description = {**self.description, "model": self.kind, "design": fitted.design}
        description["focal"] = () if on_the_grid else era.focal
        if era.match_areas and not on_the_grid:
            plain = ModelFile.save(self.folder / "unweighted", fitted.weights, description)
            chances = module(self.kind).predict(plain, course.validation.values)
            description["class_weights"] = area_weights(chances, course.validation.classes).tolist()
        training = {**fitted.training, "seconds": time.monotonic() - started}
        return ModelFile.save(self.folder, fitted.weights, description, training)


def fit_era(
    job: Job, cube: Published, plan: Plan, labels: Published, scored: NDArray[np.bool_], definition: object
) -> Classifier:
    """The era's model that is most accurate on validation, saved with the scores of all. None is fitted twice.

    Under a random split that model is fitted again on spatial blocks, to show what the split overstates.
    """
    folder, truth = plan.folder(job.output), labels.token(sorted(labels.variables))
    features = [plan.stacks[period].token(cube) for period in labels.periods if period in plan.stacks]
    inputs = fingerprint(definition, truth, features, scored.tolist(), plan.era.match_areas)
    if (saved := ModelFile.find(folder)) and saved.description.get("inputs") == inputs:
        return Classifier(saved)
    description = {
        "stage": "classify",
        "features": plan.features,
        "step": min(plan.stacks).step,
        "pixel_metres": round(pixel_metres(cube.grid), 3),
        "simulated": cube.layout.simulated,
        "labels": truth,
        "inputs": inputs,
    }
    work, random = Location(f"{folder}.candidates"), "block_part" in labels.variables
    contest = _Contest(job.runner, plan, labels, scored, work / inputs, description)
    trials = contest.run(plan.era.model, "part", "random" if random else "blocks")
    best, chosen = max(trials, key=lambda trial: trial[1]["validation"]["overall"])
    trials += contest.run([best.kind], "block_part", "blocks") if random else []
    job.lease.check()
    classifier = best.copy(folder, comparison=[{**row, "used": row is chosen} for _, row in trials])
    work.remove()
    return classifier


@dataclass(frozen=True)
class _Contest:
    """Candidates wait under `work`, so that an interrupted run takes up where it stopped."""

    runner: Runner
    plan: Plan
    labels: Published
    scored: NDArray[np.bool_]
    work: Location
    description: Mapping[str, Any]

    def run(self, kinds: Sequence[str], parts: str, split: str) -> list[tuple[Classifier, dict[str, Any]]]:
        """Each model with its scores."""
        era, runner, legend = self.plan.era, self.runner, Legend.of(self.labels.variable("labels").classes)
        cells, threads = (
            find_cells(self.labels, parts, self.plan.stacks, runner),
            None if runner.scheduler else runner.threads,
        )
        classes = _learnable(np.sum([cell.counts for cell in cells], 0), legend, self.plan.key)
        named = [{"code": legend.codes[index], "name": legend.names[index]} for index in classes]
        description, trials = {**self.description, "classes": named}, []
        with draw_sample(cells, era.samples, era.focal, era.seed, self.work / "sample", runner) as sample:
            for kind in dict.fromkeys(kinds):
                folder = self.work / split / kind
                task = _Fit(kind, era, sample, cells if kind == "unet" else (), classes, threads, folder, description)
                fitted = Classifier(
                    ModelFile.find(folder) or runner.map([task], f"fit {kind}", gpu=is_network(kind))[0]
                )
                trials.append((fitted, {"model": kind, "split": split, **self._scores(fitted, cells, legend)}))
        return trials

    def _scores(self, classifier: Classifier, cells: Sequence[Cell], legend: Legend) -> dict[str, Any]:
        tasks = (partial(_score, classifier, cell, legend) for cell in cells if cell.counts[[TEST, VALIDATION]].any())
        matrices = np.sum(self.runner.map(tasks, f"score {classifier.kind}", gpu=classifier.wants_gpu), 0)
        counted = np.outer(self.scored, self.scored)
        scores = {PARTS[part]: Accuracy(matrices[part] * counted).scores() for part in (VALIDATION, TEST)}
        return {**scores, "seconds": classifier.model.description["training"]["seconds"]}


def _learnable(counts: NDArray[np.int64], legend: Legend, key: str) -> NDArray[np.intp]:
    """The classes that have training pixels, from an era's (part, class) counts."""
    for index in np.flatnonzero(counts.any(0) & (counts[TRAIN] == 0)):
        raise InputError(
            f"{key}.labels: the class '{legend.names[index]}' is too rare to split: all of it is held out or in the "
            "gap. Label it elsewhere too, merge it with `labels.remap`, or add it to `ignore`."
        )
    if len(classes := np.flatnonzero(counts[TRAIN])) < 2:
        raise InputError(f"{key}.labels: a model needs two classes or more, and {len(classes)} can be trained on.")
    if not counts[TEST].any():
        raise InputError("classify.validation.test: it holds no label. Check the area, or label more places.")
    if not counts[VALIDATION].any():
        raise InputError(f"{key}.labels: they are in too few places to train, validate and test. Label more places.")
    return classes


def _score(classifier: Classifier, cell: Cell, legend: Legend) -> NDArray[np.int64]:
    """A confusion matrix for each part. That of the training part is left empty."""
    truth, parts = cell.truth.read(cell.window)
    mapped, _ = classifier.classify(cell.stack, cell.window, legend, (parts == TEST) | (parts == VALIDATION))
    chosen = ((parts == part) & (mapped >= 0) for part in PARTS)
    return np.array([confusion(mapped[pixels], truth[pixels], len(legend)) for pixels in chosen])
