"""Seamless predictions from overlapping patches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.grid import Window

Predict = Callable[[NDArray[Any], Sequence[Window]], NDArray[Any]]
"""From (patch, ..., y, x) inputs and the patches' places to (patch, ..., y, x) outputs."""


@dataclass(frozen=True)
class Patches:
    """Squares that cover a whole grid of `shape`, each overlapping its neighbours by `overlap` pixels or more.

    They belong to the grid and not to a tile, so a pixel gets the same value however the grid is cut into tiles.
    The last of a row or column is drawn back to end at the edge; only on a grid smaller than a patch does one
    reach past it.
    """

    shape: tuple[int, int]
    size: int
    overlap: int

    def covering(self, tile: Window) -> list[Window]:
        """The patches that touch the tile."""
        rows = self._starts(self.shape[0], tile.row, tile.height)
        cols = self._starts(self.shape[1], tile.col, tile.width)
        return [Window(row, col, self.size, self.size) for row in rows for col in cols]

    def reach(self, tile: Window) -> Window:
        """The window that those patches span: what a task must read."""
        return bounding(self.covering(tile))

    def blend(
        self,
        predict: Predict,
        image: NDArray[Any],
        tile: Window,
        leading: tuple[int, ...],
        *,
        batch: int = 4,
        wanted: Callable[[Window], bool] | None = None,
    ) -> NDArray[np.float32]:
        """Each pixel's mean over its patches, weighted toward their centres.

        `image` is (..., y, x) over `reach(tile)`. Returns (*leading, y, x) over the tile, with NaN where no
        patch is `wanted`.
        """
        reach = self.reach(tile)
        ramp = np.sin(np.pi * (np.arange(self.size, dtype=np.float32) + 0.5) / self.size) ** 2
        taper = np.outer(ramp, ramp)
        total, weight = np.zeros((*leading, *tile.shape), np.float32), np.zeros(tile.shape, np.float32)
        patches = [patch for patch in self.covering(tile) if wanted is None or wanted(patch)]
        for first in range(0, len(patches), batch):
            places = patches[first : first + batch]
            outputs = predict(np.stack([image[patch.inside(reach)] for patch in places]), places)
            for patch, output in zip(places, outputs, strict=True):
                part = patch & tile
                total[part.inside(tile)] += output[part.inside(patch)] * taper[part.inside(patch)]
                weight[part.inside(tile)] += taper[part.inside(patch)]
        total /= np.where(weight > 0, weight, np.nan)
        return total

    def _starts(self, length: int, first: int, count: int) -> list[int]:
        last = max(0, length - self.size)
        starts = [*range(0, last, self.size - self.overlap), last]
        return [start for start in starts if first - self.size < start < first + count]


def sharing_chunks(chunks: tuple[int, int], places: Sequence[Window]) -> list[list[int]]:
    """The places' numbers, grouped by the chunk that each starts in, so that a group is read at once."""
    groups = defaultdict(list)
    for index, place in enumerate(places):
        groups[place.row // chunks[0], place.col // chunks[1]].append(index)
    return list(groups.values())


def bounding(windows: Iterable[Window]) -> Window:
    """The smallest window that holds them all."""
    corners = np.array([(w.row, w.col, w.row + w.height, w.col + w.width) for w in windows])
    (row, col), (bottom, right) = corners[:, :2].min(0).tolist(), corners[:, 2:].max(0).tolist()
    return Window(row, col, bottom - row, right - col)
