"""A stratified sample of an era's labelled pixels, with their features."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from covercube.classify.features import Stack
from covercube.classify.models.base import Examples
from covercube.classify.parts import PARTS, TEST, TRAIN, VALIDATION
from covercube.classify.truth import Truth
from covercube.core.grid import CHUNK, Window
from covercube.core.location import Location
from covercube.core.periods import Period
from covercube.learn.splits import block_ids, chance
from covercube.runner import Runner
from covercube.store import Published

_FEWEST = 200  # of a class, where it has that many, however small its share
_VALIDATION_SHARE = 0.25
_VALIDATING_CELLS = 64


@dataclass(frozen=True)
class Cell:
    """A square of the grid in one labelled period. `counts` is its (part, class) pixels."""

    truth: Truth
    stack: Stack
    window: Window
    counts: NDArray[np.int64]


def find_cells(labels: Published, parts: str, stacks: Mapping[Period, Stack], runner: Runner) -> list[Cell]:
    """The cells that hold labels in these periods. `parts` is the variable of the labels that holds the split.

    Cells lie on a lattice of their own, so the size of tiles changes no model.
    """
    periods = [(Truth.of(labels, step, parts), stacks[p]) for step, p in enumerate(labels.periods) if p in stacks]
    whole = labels.grid.window
    windows = sorted(
        {cell & whole for tile in labels.tiles for cell in tile.cells(CHUNK, CHUNK)}, key=lambda w: (w.row, w.col)
    )
    places = [(truth, stack, window) for truth, stack in periods for window in windows]
    counts = runner.map((partial(_count, truth, window) for truth, _, window in places), "count labels")
    return [Cell(*place, count) for place, count in zip(places, counts, strict=True) if count.any()]


def validating(cells: Sequence[Cell], most: int) -> tuple[Sequence[Cell], int]:
    """Some cells from all over, and the stride that takes about `most` of their validation pixels."""
    holding = [cell for cell in cells if cell.counts[VALIDATION].any()]
    chosen = holding[:: -(-len(holding) // _VALIDATING_CELLS)]
    return chosen, int(-(-sum(cell.counts[VALIDATION].sum() for cell in chosen) // most))


def _count(truth: Truth, window: Window) -> NDArray[np.int64]:
    classes, parts = truth.read(window)
    return np.array(
        [np.bincount(classes[parts == part], minlength=len(truth.labels.variable.classes)) for part in PARTS]
    )


@dataclass(frozen=True)
class Sample:
    """The files that hold a sample. They wait under the output, so no pixels pass through the scheduler."""

    folder: Location
    files: int

    def read(self, classes: NDArray[np.intp]) -> tuple[Examples, Examples]:
        """The training and the validation pixels of these classes, which are numbered again from 0."""
        files = [
            np.load(io.BytesIO(data or b"")) for data in self.folder.read_all([f"{n}.npz" for n in range(self.files)])
        ]
        values, kinds, parts = (
            np.concatenate([file[key] for file in files], -1) for key in ("values", "kinds", "parts")
        )
        training, validation = (
            Examples(np.compress(chosen, values, 1), np.searchsorted(classes, kinds[chosen]))
            for chosen in ((parts == part) & np.isin(kinds, classes) for part in (TRAIN, VALIDATION))
        )
        return training, validation


@contextmanager
def draw_sample(
    cells: Sequence[Cell], size: int, focal: Sequence[int], seed: int, folder: Location, runner: Runner
) -> Iterator[Sample]:
    """About `size` training pixels, with each class in proportion to its area, and a quarter as many to validate."""
    counts = np.sum([cell.counts for cell in cells], 0)
    rates = np.zeros(counts.shape)
    rates[TRAIN] = np.maximum(size / counts[TRAIN].sum(), _FEWEST / counts[TRAIN].clip(min=1))
    rates[VALIDATION] = size * _VALIDATION_SHARE / counts[VALIDATION].sum()
    used = [cell for cell in cells if cell.counts.sum() > cell.counts[TEST].sum()]
    try:
        tasks = (partial(_draw, cell, rates, focal, seed, folder / f"{n}.npz") for n, cell in enumerate(used))
        runner.map(tasks, "sample")
        yield Sample(folder, len(used))
    finally:
        folder.remove()


def _draw(cell: Cell, rates: NDArray[np.float64], focal: Sequence[int], seed: int, file: Location) -> None:
    window = cell.window
    classes, parts = cell.truth.read(window)
    rows, cols = np.ogrid[window.row : window.row + window.height, window.col : window.col + window.width]
    # The split draws with the bare seed, and the sample must not follow it.
    draws = chance(block_ids(rows, cols, 1), seed + ((cell.truth.step + 1) << 31))
    values, chosen = cell.stack.pixels(window, focal, draws < rates[np.where(parts < len(PARTS), parts, TEST), classes])
    np.savez(data := io.BytesIO(), values=values, kinds=classes[chosen], parts=parts[chosen])
    file.write(data.getvalue())
