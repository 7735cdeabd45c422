"""Which labelled pixels train a model, which choose among models, and which test the map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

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


@dataclass(frozen=True)
class Split:
    """Square blocks of `side` pixels, each in one part; or, with `shares`, single pixels drawn at random.

    `blocks` holds sorted block ids. All of the `area` is for the test. No pixel within `gap` of the test is used.
    """

    grid: Grid
    area: Any
    gap: int
    side: int = 1
    blocks: NDArray[np.int64] | None = None
    parts: NDArray[np.intp] | None = None
    shares: tuple[float, ...] = (1.0, 0.0, 0.0)
    seed: int = 0

    def near(self, tile: Window) -> "Split":
        """Only what this tile needs, so that a task stays small."""
        halo, blocks, parts = tile.pad(self.gap + 1), self.blocks, self.parts
        area = self.area and shapely.clip_by_rect(self.area, *self.grid.crop(halo).boundingbox)
        if blocks is not None and parts is not None:
            close = np.isin(blocks, self._ids(halo & self.grid.window, self.side // 2 or 1))
            blocks, parts = blocks[close], parts[close]
        return Split(self.grid, area, self.gap, self.side, blocks, parts, self.shares, self.seed)

    def of(self, tile: Window) -> NDArray[np.int16]:
        """Each pixel's part, or -1."""
        halo = tile.pad(self.gap)
        ids = self._ids(halo, 1)
        if self.blocks is None or self.parts is None:
            parts = np.searchsorted(np.cumsum(self.shares[:-1]), chance(ids, self.seed), "right").astype(np.int16)
        else:
            places = np.searchsorted(self.blocks, ids)
            known = np.append(self.blocks, -1)[places] == ids
            parts = np.where(known, np.append(self.parts, -1)[places], -1).astype(np.int16)
        if self.area:
            parts[burn([self.area], [1], self.grid.crop(halo)) == 1] = TEST
        if self.gap:
            parts[maximum_filter(parts == TEST, 2 * self.gap + 1) & (parts != TEST)] = -1
        return parts[tile.inside(halo)]

    def _ids(self, window: Window, stride: int) -> NDArray[np.int64]:
        rows, cols = (
            np.unique(np.r_[first : first + count : stride, first + count - 1])
            for first, count in ((window.row, window.height), (window.col, window.width))
        )
        return block_ids(rows[:, None], cols, self.side)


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
    factor = 1 if settings.block_km else _largest_factor(census["row"].to_numpy(), census["col"].to_numpy())
    census["block"] = block_ids(census["row"], census["col"], factor)
    counts = census.pivot_table("pixels", "block", ["era", "class"], "sum", fill_value=0)
    parts = deal(counts.to_numpy(), shares, seed)
    splits = {"blocks": Split(grid, area, gap, cell * factor, counts.index.to_numpy(), parts)}
    _refuse_rare(counts, legend, cell * factor * metres / 1000)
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
