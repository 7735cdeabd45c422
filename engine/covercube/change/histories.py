"""One tile of a series of class maps: its layers of change, and its tallies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.areas import pixel_hectares
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.kernels.tallies import cross_tabulate, follow, run_starts
from covercube.store import Array, Slices, Variable

MOST_CLASSES = 1000
EVERYWHERE = -1

Rows = NDArray[np.float64]


@dataclass(frozen=True)
class Histories:
    """Neighbours mostly share a history, so a tile is held as runs of such pixels along its rows.

    `classes` is (period, run), as places in `codes`, whose last stands for a gap.
    """

    tile: Window
    starts: NDArray[np.intp]
    classes: NDArray[Any]
    codes: NDArray[Any]

    @staticmethod
    def read(maps: Array, steps: Sequence[int], tile: Window) -> "Histories":
        stored = maps.read_stored(steps, tile)
        starts = run_starts(stored)
        classes = np.take(stored.reshape(len(steps), -1), starts, axis=1)
        if classes.dtype == np.uint8:
            return Histories(tile, starts, classes, np.arange(256))
        codes = np.unique(np.append(np.unique(classes), maps.variable.missing or 0))
        if len(codes) > MOST_CLASSES:
            raise InputError(f"change.of: '{maps.variable.name}' has more than {MOST_CLASSES:,} classes, the limit.")
        return Histories(tile, starts, np.searchsorted(codes, classes).astype(np.uint16), codes)

    @property
    def gap(self) -> int:
        return len(self.codes) - 1

    @property
    def lengths(self) -> NDArray[np.intp]:
        return np.diff(self.starts, append=self.tile.size)


@dataclass(frozen=True)
class MapChanges:
    """`days` dates each of `steps` as the variables store it. `ranks` numbers class codes from the best condition."""

    maps: Array
    steps: Sequence[int]
    days: tuple[int, ...]
    ranks: dict[int, int]
    categories: tuple[int, ...]
    variables: tuple[Variable, ...]
    tile: Window

    def __call__(self) -> Slices:
        histories = Histories.read(self.maps, self.steps, self.tile)
        changes, first_change, last_change, first, last = follow(histories.classes, histories.gap)
        ranks = np.array([self.ranks.get(code, np.nan) for code in histories.codes.tolist()])
        days, lengths = np.array([*self.days, np.nan]), histories.lengths
        layers = {
            "changes": changes,
            "category": np.searchsorted(self.categories, changes, "right"),
            "first_change": days[first_change],
            "last_change": days[last_change],
            "direction": np.where(first == last, 0, np.sign(ranks[first] - ranks[last])),
        }
        for variable in self.variables:
            values = layers[variable.name]
            stored = np.where((changes < 0) | np.isnan(values), variable.fill, values).astype(variable.dtype)
            yield variable.name, 0, np.repeat(stored, lengths).reshape(self.tile.shape)


@dataclass(frozen=True)
class Tally:
    """Counts a tile's pixels and hectares: in all, and in each of the `zones`, whose polygons are `outlines`.

    Gives rows of zone, pair, class, class, pixels and hectares for the `pairs` of periods; and rows of class,
    changes, pixels and hectares, with each pixel's class in the period `by`.
    """

    maps: Array
    steps: Sequence[int]
    pairs: NDArray[np.intp]
    by: int | None
    tile: Window
    zones: NDArray[np.intp]
    outlines: Any

    def __call__(self) -> tuple[Rows, Rows]:
        histories = Histories.read(self.maps, self.steps, self.tile)
        areas, lengths = pixel_hectares(self.maps.grid, self.tile), histories.lengths
        if areas.shape[1] == 1:
            hectares = lengths * areas[histories.starts // self.tile.width, 0]
        else:
            hectares = np.add.reduceat(areas.ravel(), histories.starts)
        weights = np.column_stack([lengths, hectares])
        rows = [self._pairs(histories, histories.classes, weights, np.array([0, len(weights)]), np.array([EVERYWHERE]))]
        if len(self.zones):
            rows.append(self._by_zone(histories, areas))
        return np.concatenate(rows), self._stability(histories, weights)

    def _by_zone(self, histories: Histories, areas: NDArray[np.float64]) -> Rows:
        from scipy.sparse import csr_array

        from covercube.core.weights import zone_weights

        inside = zone_weights(self.outlines, self.maps.grid, self.tile).fractions
        run = np.repeat(np.arange(len(histories.starts)), histories.lengths)[inside.indices]
        area = np.broadcast_to(areas, self.tile.shape)[np.divmod(inside.indices, self.tile.width)]
        # Pixels ride in the real part and hectares in the imaginary, so that one pass sums both by run.
        runs = csr_array((inside.data * (1 + 1j * area), run, inside.indptr), (len(self.zones), len(histories.starts)))
        runs.sum_duplicates()
        runs.eliminate_zeros()
        weights, classes = runs.data.view(np.float64).reshape(-1, 2), np.take(histories.classes, runs.indices, axis=1)
        return self._pairs(histories, classes, weights, runs.indptr.astype(np.intp), self.zones)

    def _pairs(
        self, histories: Histories, classes: NDArray[Any], weights: Rows, bounds: NDArray[np.intp], zones: NDArray[Any]
    ) -> Rows:
        rows = cross_tabulate(classes, self.pairs, bounds, weights, len(histories.codes))
        rows = rows[(rows[:, 2] != histories.gap) & (rows[:, 3] != histories.gap), :]
        rows[:, 0], rows[:, 2:4] = zones[rows[:, 0].astype(int)], histories.codes[rows[:, 2:4].astype(int)]
        return rows

    def _stability(self, histories: Histories, weights: Rows) -> Rows:
        changes, *_, last = follow(histories.classes, histories.gap)
        values = np.stack([last if self.by is None else histories.classes[self.by], changes + 1])
        size = max(len(histories.codes), int(changes.max()) + 2)
        rows = cross_tabulate(values, np.array([[0, 1]]), np.array([0, len(weights)]), weights, size)
        rows[:, 2], rows[:, 3] = histories.codes[rows[:, 2].astype(int)], rows[:, 3] - 1
        return rows[rows[:, 3] >= 0, 2:]
