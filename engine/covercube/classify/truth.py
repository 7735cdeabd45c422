"""labels.zarr: the labels on the cube's grid, and the part of the split that each is in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from covercube.classify.eras import Plan
from covercube.classify.features import Stack
from covercube.classify.labels import Labelling, Painter
from covercube.classify.legend import Legend, stored_codes
from covercube.classify.parts import PARTS
from covercube.classify.section import Classify
from covercube.classify.split import Split, plan_splits
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.job import Job
from covercube.store import Array, Draft, Layout, Piece, Published, Slices, Variable


@dataclass(frozen=True)
class Truth:
    """One period of the labels under one split."""

    labels: Array
    parts: Array
    step: int

    @staticmethod
    def of(store: Published, step: int, parts: str = "part") -> "Truth":
        return Truth(store.array("labels"), store.array(parts), step)

    def read(self, window: Window) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
        """Each pixel's class index, or -1; and its part, which is none of PARTS where it is not used."""
        classes = Legend.of(self.labels.variable.classes).indices(self.labels.read_stored(self.step, window))
        return classes, self.parts.read_stored(self.step, window)


def publish_labels(
    job: Job,
    cube: Published,
    section: Classify,
    labelled: Sequence[tuple[Plan, Labelling]],
    legend: Legend,
    definition: object,
) -> Published:
    """Labels are kept only where the features are seen. With a random split, `block_part` holds the one by blocks."""
    painters = {
        period: (painter, plan.stacks[period])
        for plan, labelling in labelled
        for period, painter in labelling.painters(legend, section.ignore).items()
    }
    periods, random = tuple(sorted(painters)), section.validation.split == "random"
    origins = [
        m.origin for plan, _ in labelled if (one := plan.era.labels) for m in one.maps.values() or [one] if m.origin
    ]
    inputs = fingerprint(definition, cube.token(origins), [stack.token(cube) for _, stack in painters.values()])
    names = {"part": "random", "block_part": "blocks"} if random else {"part": "blocks"}
    variables = (
        legend.variable("labels", section.classes, definition=inputs),
        *(Variable.of_classes(name, PARTS, definition=inputs) for name in names),
    )
    layout = Layout(cube.grid, cube.tiles, periods, variables, simulated=cube.layout.simulated)
    draft = job.draft("labels", layout, summary=True)

    def paintings() -> Iterator[Piece]:
        for step, (painter, stack) in enumerate(painters[period] for period in periods):
            for tile, local in painter.by_tile(cube.grid, cube.tiles):
                yield Piece(["labels"], [step], tile, inputs, partial(_paint, local, stack, variables[0], step, tile))

    draft.build(job.runner, paintings, "labels")
    steps = [[periods.index(period) for period in labelling.maps] for _, labelling in labelled]
    for (_, labelling), its_steps in zip(labelled, steps, strict=True):
        _refuse_blank(draft, its_steps, labelling)
    splits = plan_splits(draft.array("labels"), steps, cube.tiles, legend, section.validation, section.seed, job.runner)

    def partings() -> Iterator[Piece]:
        for tile in cube.tiles:
            local = {name: splits[kind].near(tile) for name, kind in names.items()}
            task = partial(_part, draft.array("labels"), len(periods), local, tile)
            yield Piece(list(names), range(len(periods)), tile, inputs, task)

    draft.build(job.runner, partings, "split")
    return job.publish(draft, {"block_pixels": splits["blocks"].squares[0].side})


def _paint(painter: Painter, stack: Stack, variable: Variable, step: int, tile: Window) -> Slices:
    classes = painter.paint(tile)
    for cell in tile.split(stack.grid.chunks[0]):
        if ((part := classes[cell.inside(tile)]) >= 0).any():
            part[~stack.read(cell)[1]] = -1
    return [("labels", step, stored_codes(variable, classes))]


def _part(labels: Array, periods: int, splits: Mapping[str, Split], tile: Window) -> Slices:
    for name, split in splits.items():
        parts = split.of(tile)
        for step in range(periods):
            unused = (parts < 0) | (labels.read_stored(step, tile) == labels.variable.missing)
            yield name, step, np.where(unused, np.nan, parts)


def _refuse_blank(draft: Draft, steps: Sequence[int], labelling: Labelling) -> None:
    labels = draft.array("labels")
    if all(np.isnan(labels.read(step, tile)).all() for step in steps for tile in draft.layout.tiles):
        raise InputError(
            f"{labelling.key}: no labelled pixel has features in {', '.join(map(str, labelling.maps))}. The labels "
            "miss the cube's area or its clear pixels, or all are ignored. Check their CRS, `period` and the rules."
        )
