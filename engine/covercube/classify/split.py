"""Which labelled pixels train a model, which choose among models, and which test the map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.ndimage import label, maximum_filter

from covercube.classify.legend import Legend
from covercube.classify.parts import TEST, TRAIN
from covercube.classify.section import Validation
from covercube.core.area import Area
from covercube.core.areas import pixel_metres
from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.vectors import burn
from covercube.learn.splits import block_ids, chance, deal
from covercube.runner import Runner
from covercube.store import Array

_BLOCKS = 64  # the default block is the largest that divides the labels into this many
_CELLS_ACROSS = 512
_WIDEST_GAP = 1024
_LARGEST_PATCH = 0.2  # of all the labels


@dataclass(frozen=True)
class Squares:
    """Some squares of `side` pixels, by their sorted `block_ids`, and the part that each is in."""

    side: int
    ids: NDArray[np.int64]
    parts: NDArray[np.intp]

    @staticmethod
    def of(side: int, ids: NDArray[np.int64], parts: NDArray[np.intp]) -> "Squares":
        distinct, firsts = np.unique(ids, return_index=True)
        return Squares(side, distinct, parts[firsts])

    def near(self, window: Window) -> "Squares":
        close = np.isin(self.ids, self._touched(window)[0])
        return Squares(self.side, self.ids[close], self.parts[close])

    def paint(self, window: Window) -> NDArray[np.int16]:
        """Each pixel's part, or -1."""
        ids, rows, cols = self._touched(window)
        places = np.searchsorted(self.ids, ids)
        parts = np.where(np.append(self.ids, -1)[places] == ids, np.append(self.parts, -1)[places], -1)
        return parts.astype(np.int16)[rows][:, cols]

    def _touched(self, window: Window) -> tuple[NDArray[np.int64], NDArray[np.intp], NDArray[np.intp]]:
        """The ids of the squares that a window touches, and the place among them of each of its rows and columns."""
        (rows, down), (cols, across) = (
            np.unique(np.arange(first, first + count) // self.side, return_inverse=True)
            for first, count in ((window.row, window.height), (window.col, window.width))
        )
        return block_ids(rows[:, None], cols, 1), down, across


@dataclass(frozen=True)
class Split:
    """`squares` of which later ones overrule earlier; or, without any, single pixels drawn at random in `shares`.

    All of the `area` is for the test. No pixel within `gap` of the test is used.
    """

    grid: Grid
    area: Any
    gap: int
    squares: tuple[Squares, ...] = ()
    shares: tuple[float, ...] = ()
    seed: int = 0

    def near(self, tile: Window) -> "Split":
        """Only what this tile needs, so that a task stays small."""
        halo = tile.pad(self.gap + 1)
        area = self.area and shapely.clip_by_rect(self.area, *self.grid.crop(halo).boundingbox)
        return replace(self, area=area, squares=tuple(some.near(halo) for some in self.squares))

    def of(self, tile: Window) -> NDArray[np.int16]:
        """Each pixel's part, or -1."""
        halo = tile.pad(self.gap)
        parts = np.full(halo.shape, -1 if self.squares else TRAIN, np.int16)
        for painted in (some.paint(halo) for some in self.squares):
            np.copyto(parts, painted, where=painted >= 0)
        if self.shares:
            rows, cols = np.ogrid[halo.row : halo.row + halo.height, halo.col : halo.col + halo.width]
            parts[:] = np.searchsorted(
                np.cumsum(self.shares[:-1]), chance(block_ids(rows, cols, 1), self.seed), "right"
            )
        if self.area:
            parts[burn([self.area], [1], self.grid.crop(halo)) == 1] = TEST
        if self.gap:
            parts[maximum_filter(parts == TEST, 2 * self.gap + 1) & (parts != TEST)] = -1
        return parts[tile.inside(halo)]


def plan_splits(
    labels: Array,
    steps: Sequence[Sequence[int]],
    tiles: Sequence[Window],
    legend: Legend,
    settings: Validation,
    seed: int,
    runner: Runner,
) -> dict[str, Split]:
    """The split by blocks, and the random one if it is asked for. `steps` lists each era's steps of the labels."""
    grid, named = labels.grid, isinstance(settings.test, Area)
    metres, test = pixel_metres(grid), settings.test if isinstance(settings.test, float) else 0.0
    area = settings.test.geometry(grid.crs, "classify.validation.test") if isinstance(settings.test, Area) else None
    if (gap := round(settings.gap_km * 1000 / metres)) > _WIDEST_GAP:
        raise InputError(f"classify.validation.gap_km is {gap:,} pixels, and the limit is {_WIDEST_GAP:,}.")
    shares, outside = (1 - test - settings.share, test, settings.share), Split(grid, area, gap * named)
    cell = (
        max(1, round(settings.block_km * 1000 / metres)) if settings.block_km else -(-max(grid.shape) // _CELLS_ACROSS)
    )
    tasks = (
        partial(_census, labels, step, tile, legend, era, outside.near(tile), cell)
        for era, its_steps in enumerate(steps)
        for step in its_steps
        for tile in tiles
    )
    census = pd.DataFrame(np.concatenate(runner.map(tasks, "split")), columns=["row", "col", "era", "class", "pixels"])
    if census.empty:
        raise InputError("classify.validation.test: the area and its gap hold every label, leaving none to train on.")
    rows, cols = census["row"].to_numpy(), census["col"].to_numpy()
    whole, *anchors = (np.zeros(len(census), bool), rows, cols) if settings.block_km else _patches(census)
    factor = 1 if settings.block_km else _largest_factor(*anchors)
    census["block"] = blocks = block_ids(anchors[0], anchors[1], factor)
    counts = census.pivot_table("pixels", "block", ["era", "class"], "sum", fill_value=0)
    _refuse_rare(counts, legend, cell * factor * metres / 1000)
    parts = deal(counts.to_numpy(), shares, seed)[counts.index.searchsorted(blocks)]
    squares = (
        Squares.of(cell * factor, blocks[~whole], parts[~whole]),
        Squares.of(cell, block_ids(rows, cols, 1)[whole], parts[whole]),
    )
    splits = {"blocks": Split(grid, area, gap, squares)}
    if settings.split == "random":
        splits["random"] = Split(grid, area, gap, shares=shares, seed=seed)
    return splits


def _census(
    labels: Array, step: int, tile: Window, legend: Legend, era: int, outside: Split, cell: int
) -> NDArray[np.int64]:
    """Rows of cell row, cell column, era, class and pixels, for the labels that are away from the test area."""
    classes = legend.indices(labels.read_stored(step, tile))
    rows, cols = np.nonzero((classes >= 0) & (outside.of(tile) == TRAIN))
    places = (rows + tile.row) // cell, (cols + tile.col) // cell, classes[rows, cols]
    shape = *labels.grid.shape, len(legend)
    found, pixels = np.unique(np.ravel_multi_index(places, shape), return_counts=True)
    row, col, kind = np.unravel_index(found, shape)
    return np.column_stack([row, col, np.full_like(row, era), kind, pixels])


def _patches(census: Any) -> tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]:
    """Which rows lie in a patch that stays whole, and the row and column by which each is dealt: its patch's middle.

    A patch is a run of labelled cells, such as one drawn polygon. Were a block's edge to cut it, the test would hold
    the very field that the model learned. One with a fifth of the labels, or half of a class, has to be cut.
    """
    rows, cols, pixels = (census[name].to_numpy() for name in ("row", "col", "pixels"))
    labelled = np.zeros((rows.max() + 1, cols.max() + 1), bool)
    labelled[rows, cols] = True
    patch = label(labelled, np.ones((3, 3)))[0][rows, cols] - 1
    kinds = [census["era"], census["class"]]
    held, of_class = (census["pixels"].groupby(keys).transform("sum") for keys in ([patch, *kinds], kinds))
    small = (np.bincount(patch, pixels) <= _LARGEST_PATCH * pixels.sum()) & (
        np.bincount(patch, held >= of_class / 2) == 0
    )
    middles = (np.bincount(patch, places).astype(np.int64) // np.bincount(patch) for places in (rows, cols))
    row, col = (np.where(small[patch], middle[patch], own) for middle, own in zip(middles, (rows, cols), strict=True))
    return small[patch], row, col


def _largest_factor(rows: NDArray[np.int64], cols: NDArray[np.int64]) -> int:
    factor = int(max(np.ptp(rows), np.ptp(cols))) // 4 + 1
    while factor > 1 and len(pd.unique(block_ids(rows, cols, factor))) < _BLOCKS:
        factor = int(factor * 0.9)
    return factor


def _refuse_rare(counts: Any, legend: Legend, block_km: float) -> None:
    for (_, kind), pixels in counts.items():
        if (pixels > 0).sum() < 2:
            raise InputError(
                f"classify.labels: the class '{legend.names[kind]}' is too rare to split. Its {pixels.sum():,} "
                f"labelled pixel{'s lie' if pixels.sum() > 1 else ' lies'} in one block of {block_km:.3g} km, so it "
                "cannot be both learned and tested. Label it elsewhere too, merge it with `labels.remap`, "
                "add it to `ignore`, or lower `validation.block_km`."
            )
