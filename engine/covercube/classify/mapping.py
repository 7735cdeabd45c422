"""classes.zarr: every period mapped by its era's model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from covercube.classify.classifier import Classifier
from covercube.classify.eras import Plan
from covercube.classify.features import Stack
from covercube.classify.legend import Legend, stored_codes
from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.job import Job
from covercube.store import Draft, Piece, Published, Slices, Variable

UNITS = 250
MISSING = 255

Models = Sequence[tuple[Plan, Classifier]]


def probability(name: str, meaning: str, definition: object = None) -> Variable:
    attrs = {"long_name": meaning, "units": "1"}
    return Variable(name, "uint8", MISSING, 1 / UNITS, attrs=attrs, definition=definition)


def map_classes(job: Job, cube: Published, draft: Draft, models: Models, legend: Legend) -> int:
    """Returns how many tasks ran."""
    predict(job, cube, draft, models, partial(_classes, draft.layout.variables[0], legend))
    return draft.computed


def predict(job: Job, cube: Published, draft: Draft, models: Models, compute: "partial[Slices]") -> None:
    names, steps = [v.name for v in draft.layout.variables], {p: step for step, p in enumerate(draft.layout.periods)}

    def pieces(plan: Plan, classifier: Classifier) -> Iterator[Piece]:
        for period, stack in plan.stacks.items():
            inputs, step = fingerprint(classifier.model.id, stack.token(cube), stack.min_valid), steps[period]
            for tile in cube.tiles:
                yield Piece(names, [step], tile, inputs, partial(compute, classifier, stack, step, tile))

    for plan, classifier in models:
        if len(plan.stacks) == len(cube.tiles) == 1 and not job.runner.scheduler:  # one task would leave cores idle
            classifier = replace(classifier, threads=job.runner.threads)
        draft.build(job.runner, partial(pieces, plan, classifier), "classify", gpu=classifier.wants_gpu)


def _classes(
    variable: Variable, legend: Legend, classifier: Classifier, stack: Stack, step: int, tile: Window
) -> Slices:
    classes, confidence = classifier.classify(stack, tile, legend)
    return [("classes", step, stored_codes(variable, classes)), ("confidence", step, confidence)]
