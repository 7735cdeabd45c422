"""classes.zarr, smoothed through time. probabilities.zarr keeps what the models said of each period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.classifier import Classifier
from covercube.classify.features import Stack
from covercube.classify.legend import Legend, stored_codes
from covercube.classify.mapping import MISSING, UNITS, Models, predict, probability
from covercube.classify.matching import MOST_PIXELS, matching_weights
from covercube.classify.parts import VALIDATION
from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.core.periods import Period
from covercube.job import Job
from covercube.store import Array, Draft, Piece, Published, Slices, Variable

if TYPE_CHECKING:
    from covercube.classify.samples import Cell

YEARLY_CHANGE = 0.15

_BYTES_AT_ONCE = 1 << 27
_MATCHED_BYTES = 1 << 22


def map_smoothly(
    job: Job, cube: Published, draft: Draft, models: Models, legend: Legend, yearly: float
) -> tuple[int, dict[str, Any]]:
    """Returns how many tasks ran, and the notes that the store must keep."""
    layout, steps = draft.layout, range(len(draft.layout.periods))
    variables = tuple(
        probability(f"class_{code}".replace("-", "minus_"), f"probability of {name}", [legend.codes])
        for code, name in zip(legend.codes, legend.names, strict=True)
    )
    names = [variable.name for variable in variables]
    raw = job.draft("probabilities", replace(layout, variables=variables), summary=True)
    predict(job, cube, raw, models, partial(_probabilities, names, legend))
    chances = job.publish(raw)
    chain = _Chain(tuple(map(chances.array, names)), _switches(layout.periods, yearly))
    notes = _matched(job, chain, models, layout.periods)
    weights = [notes["smoothing"]["weights"]] if notes else []

    def plan() -> Iterator[Piece]:
        for tile in cube.tiles:
            inputs = fingerprint(yearly, [raw.digest(name, step, tile) for name in names for step in steps], *weights)
            task = partial(chain.smooth, layout.variables[0], tile, *weights)
            yield Piece(["classes", "confidence"], steps, tile, inputs, task)

    draft.build(job.runner, plan, "smooth")
    return raw.computed + draft.computed, notes


@dataclass(frozen=True)
class _Chain:
    """`arrays` holds each class's probabilities, and `switches` the prior chance of a change after each period."""

    arrays: Sequence[Array]
    switches: NDArray[np.float32]

    @property
    def steps(self) -> range:
        return range(len(self.switches) + 1)

    def read(self, window: Window) -> Iterator[tuple[Window, NDArray[np.uint8]]]:
        """The (period, class, pixel) probabilities of a part of the window at a time."""
        side = max(self.arrays[0].grid.chunks)
        while side**2 * len(self.steps) * len(self.arrays) > _BYTES_AT_ONCE:
            side //= 2
        for part in window.split(side):
            yield part, np.stack([one.read_stored(self.steps, part).reshape(-1, part.size) for one in self.arrays], 1)

    def likeliest(self, chances: NDArray[np.uint8], weights: Any) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
        from covercube.kernels.smoothing import smooth_classes

        return smooth_classes(chances, MISSING, self.switches, np.full(len(self.arrays), weights, np.float32))

    def smooth(self, variable: Variable, tile: Window, weights: Any = 1) -> Slices:
        classes, confidence = (np.empty((len(self.steps), *tile.shape), kind) for kind in (variable.dtype, np.uint8))
        for part, chances in self.read(tile):
            best, chance = (found.reshape(-1, *part.shape) for found in self.likeliest(chances, weights))
            classes[part.inside(tile)] = stored_codes(variable, best)
            confidence[part.inside(tile)] = np.where(best < 0, MISSING, np.rint(chance * UNITS))
        for step in self.steps:
            yield "classes", step, classes[step]
            yield "confidence", step, confidence[step]

    def validation(self, cell: "Cell", step: int, every: int) -> tuple[NDArray[Any], ...]:
        """The probabilities, the step and the true class of some of a cell's validation pixels."""
        truth, parts = cell.truth.read(cell.window)
        chances, classes = [], []
        for part, found in self.read(cell.window):
            places = np.flatnonzero(
                (parts[part.inside(cell.window)].ravel() == VALIDATION) & (found[step, 0] != MISSING)
            )
            chances.append(found.take(places[::every], -1))
            classes.append(truth[part.inside(cell.window)].take(places[::every]))
        return np.concatenate(chances, -1), np.full(sum(map(len, classes)), step), np.concatenate(classes)


def _matched(job: Job, chain: _Chain, models: Models, periods: Sequence[Period]) -> dict[str, Any]:
    """Smoothing erodes the classes whose evidence is weakest, so areas are matched again: once for each length."""
    matching = [plan for plan, one in models if plan.era.labels and "class_weights" in one.model.description]
    if not matching:
        return {}
    earlier = None if job.overwrite else job.find("classes")
    if earlier and earlier.notes.get("smoothing", {}).get("periods") == len(periods):
        return {"smoothing": earlier.notes["smoothing"]}
    from covercube.classify.samples import find_cells, validating

    labels, stacks = job.open("labels"), {period: stack for plan in matching for period, stack in plan.stacks.items()}
    most = min(MOST_PIXELS, _MATCHED_BYTES // (len(periods) * len(chain.arrays)))
    cells, every = validating(find_cells(labels, "part", stacks, job.runner), most)
    tasks = (partial(chain.validation, cell, periods.index(labels.periods[cell.truth.step]), every) for cell in cells)
    chances, steps, classes = (np.concatenate(some, -1) for some in zip(*job.runner.map(tasks, "match"), strict=True))
    at = steps, np.arange(len(steps))
    weights = matching_weights(lambda weights: chain.likeliest(chances, weights)[0][at], classes, len(chain.arrays))
    return {"smoothing": {"periods": len(periods), "weights": weights.tolist()}}


def _switches(periods: Sequence[Period], yearly: float) -> NDArray[np.float32]:
    years = np.array([(after.start - before.start).days / 365.25 for before, after in pairwise(periods)])
    return np.asarray(np.minimum(1 - (1 - yearly) ** years, 0.5), np.float32)


def _probabilities(
    names: Sequence[str], legend: Legend, classifier: Classifier, stack: Stack, step: int, tile: Window
) -> Slices:
    stored = np.full((len(legend), tile.size), MISSING, np.uint8)
    known = legend.indices(np.array(classifier.legend.codes))
    for places, chances in classifier.chances(stack, tile):
        units = np.zeros((len(legend), len(places)), np.uint8)
        units[known] = np.rint(chances * UNITS)
        for image, values in zip(stored, units, strict=True):
            image[places] = values
    return [(name, step, image.reshape(tile.shape)) for name, image in zip(names, stored, strict=True)]
