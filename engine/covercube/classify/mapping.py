"""classes.zarr: every period mapped by its era's model, and smoothed through time if asked."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from covercube.classify.classifier import Classifier
from covercube.classify.eras import Plan
from covercube.classify.features import Stack
from covercube.classify.legend import Legend, stored_codes
from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.core.periods import Period
from covercube.job import Job
from covercube.store import Array, Draft, Layout, Piece, Published, Slices, Variable

YEARLY_CHANGE = 0.15

_UNITS = 250
_MISSING = 255
_SMOOTHED_BYTES = 1 << 27

Models = Sequence[tuple[Plan, Classifier]]


def probability(name: str, meaning: str, definition: object = None) -> Variable:
    attrs = {"long_name": meaning, "units": "1"}
    return Variable(name, "uint8", _MISSING, 1 / _UNITS, attrs=attrs, definition=definition)


def map_classes(job: Job, cube: Published, draft: Draft, models: Models, legend: Legend) -> int:
    """Returns how many tasks ran."""
    _predict(job, cube, draft, models, partial(_classes, draft.layout.variables[0], legend))
    return draft.computed


def map_smoothly(job: Job, cube: Published, draft: Draft, models: Models, legend: Legend, yearly: float) -> int:
    """A later period bears on the earlier ones, so probabilities.zarr keeps what the models said of each."""
    layout = draft.layout
    variables = tuple(
        probability(f"class_{code}".replace("-", "minus_"), f"probability of {name}", [legend.codes])
        for code, name in zip(legend.codes, legend.names, strict=True)
    )
    names = [variable.name for variable in variables]
    raw = job.draft(
        "probabilities",
        Layout(cube.grid, cube.tiles, layout.periods, variables, simulated=layout.simulated),
        summary=True,
    )
    _predict(job, cube, raw, models, partial(_probabilities, names, legend))
    chances, steps = job.publish(raw), range(len(layout.periods))
    arrays, switches = list(map(chances.array, names)), switch_chances(layout.periods, yearly)

    def plan() -> Iterator[Piece]:
        for tile in cube.tiles:
            inputs = fingerprint(yearly, [raw.digest(name, step, tile) for name in names for step in steps])
            task = partial(_smoothed, arrays, switches, layout.variables[0], tile)
            yield Piece(["classes", "confidence"], steps, tile, inputs, task)

    draft.build(job.runner, plan, "smooth")
    return raw.computed + draft.computed


def switch_chances(periods: Sequence[Period], yearly: float) -> NDArray[np.float32]:
    """The prior chance of a change from each period to the next, however far apart they are."""
    years = np.array([(after.start - before.start).days / 365.25 for before, after in pairwise(periods)])
    return np.asarray(np.minimum(1 - (1 - yearly) ** years, 0.5), np.float32)


def _predict(job: Job, cube: Published, draft: Draft, models: Models, compute: "partial[Slices]") -> None:
    names, steps = [v.name for v in draft.layout.variables], {p: step for step, p in enumerate(draft.layout.periods)}

    def pieces(plan: Plan, classifier: Classifier) -> Iterator[Piece]:
        for period, stack in plan.stacks.items():
            inputs, step = fingerprint(classifier.model.id, stack.token(cube), stack.min_valid), steps[period]
            for tile in cube.tiles:
                yield Piece(names, [step], tile, inputs, partial(compute, classifier, stack, step, tile))

    for plan, classifier in models:
        draft.build(job.runner, partial(pieces, plan, classifier), "classify", gpu=classifier.wants_gpu)


def _classes(
    variable: Variable, legend: Legend, classifier: Classifier, stack: Stack, step: int, tile: Window
) -> Slices:
    classes, confidence = classifier.classify(stack, tile, legend)
    return [("classes", step, stored_codes(variable, classes)), ("confidence", step, confidence)]


def _probabilities(
    names: Sequence[str], legend: Legend, classifier: Classifier, stack: Stack, step: int, tile: Window
) -> Slices:
    stored = np.full((len(legend), tile.size), _MISSING, np.uint8)
    known = legend.indices(np.array(classifier.legend.codes))
    for places, chances in classifier.chances(stack, tile):
        units = np.zeros((len(legend), len(places)), np.uint8)
        units[known] = np.rint(chances * _UNITS)
        for image, values in zip(stored, units, strict=True):
            image[places] = values
    return [(name, step, image.reshape(tile.shape)) for name, image in zip(names, stored, strict=True)]


def _smoothed(arrays: Sequence[Array], switches: NDArray[np.float32], variable: Variable, tile: Window) -> Slices:
    from covercube.kernels.smoothing import smooth_classes

    steps, side = range(len(switches) + 1), max(arrays[0].grid.chunks)
    while side**2 * len(steps) * len(arrays) > _SMOOTHED_BYTES:
        side //= 2
    classes, confidence = (np.empty((len(steps), *tile.shape), dtype) for dtype in (variable.dtype, np.uint8))
    for cell in tile.split(side):
        chances = np.stack([array.read_stored(steps, cell).reshape(len(steps), -1) for array in arrays], axis=1)
        best, chance = smooth_classes(chances, _MISSING, switches)
        classes[cell.inside(tile)] = stored_codes(variable, best).reshape(-1, *cell.shape)
        confidence[cell.inside(tile)] = np.where(best < 0, _MISSING, np.rint(chance * _UNITS)).reshape(-1, *cell.shape)
    for step in steps:
        yield "classes", step, classes[step]
        yield "confidence", step, confidence[step]
