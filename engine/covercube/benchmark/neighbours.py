"""Tile tasks that compare a pixel with those round it: the region's swing and scatter, and the regional percentile.

Each tile first boils a year down to a summary of its cells. A tile is then compared with its neighbours' summaries
and never reads their pixels. Summaries hold whole numbers, so they add up alike however the grid is tiled.
"""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from covercube.benchmark.circle import Circle
from covercube.benchmark.model import ConditionalModel, load_model, swing_and_scatter
from covercube.benchmark.reader import Image, Reader
from covercube.benchmark.study import Study
from covercube.core.errors import ReadError
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.kernels.ranks import BINS, neighbour_percentiles
from covercube.learn.files import ModelFile
from covercube.store import Array, Slices

_FEWEST_PIXELS = 10
_ERROR_STEPS = 2**16  # in the target's range
_SQUARE_STEP = 256  # squares are rounded to so many squared steps, which keeps their sums exact too

Summary = dict[str, NDArray[Any]]
Summaries = list[tuple[Window, Summary]]


@dataclass(frozen=True)
class Comparison:
    """`arrays` holds the store's own `change` and `expected`. `limits` is the range of the target."""

    study: Study
    circle: Circle
    model: ModelFile
    arrays: Mapping[str, Array]
    limits: tuple[float, float]
    folder: Location

    @property
    def outputs(self) -> list[str]:
        return ["regional", *(["swing", "quantile"] if self.study.section.method == "default" else [])]

    def reached(self, tile: Window) -> list[Window]:
        """The tiles of the grid that this tile's circles touch."""
        grid = self.study.grid
        pixels = self.circle.around(self.circle.cells(tile)).zoom(self.circle.side) & grid.window
        return [cell & grid.window for cell in pixels.cells(grid.tile, grid.tile)]

    def summarise(self, year: int, tile: Window) -> None:
        """Write each cell's sums of errors, and its histogram of cover for each land type, over unflagged pixels."""
        reader, cells = Reader(self.study, tile), self.circle.cells(tile)
        change, expected = self._read(year, tile)
        clear, cell = reader.flags(year) == 0, self._cell_of_pixels(tile)
        powers = self._powers(change - expected, clear)
        totals = np.stack([np.bincount(cell.ravel(), power.ravel(), cells.size) for power in powers])
        types, keys = self._keys(reader, year)
        counted, per_cell = clear & (keys >= 0), max(len(types), 1) * BINS
        entries, counts = np.unique(cell[counted] * per_cell + keys[counted], return_counts=True)
        histograms = np.array([*np.divmod(entries, per_cell), counts], np.int32)
        data = io.BytesIO()
        np.savez(data, totals=totals.reshape(3, *cells.shape), types=types, histograms=histograms)
        (self.folder / self._name(year, tile)).write(data.getvalue())

    def compare(self, year: int, tile: Window, neighbours: Sequence[Window]) -> Slices:
        reader, step = Reader(self.study, tile), self.study.scored.index(year)
        summaries = self._summaries(year, neighbours)
        yield "regional", step, self._regional(reader, year, tile, summaries)
        if self.study.section.method == "default":
            yield from zip(
                ("swing", "quantile"), (step, step), self._adjust(reader, year, tile, summaries), strict=True
            )

    def _adjust(self, reader: Reader, year: int, tile: Window, summaries: Summaries) -> tuple[Image, Image]:
        """The swing, and each change's quantile once the swing and the scatter of the other pixels are out."""
        model, (change, expected) = cast(ConditionalModel, load_model(self.model)), self._read(year, tile)
        clear, sums = reader.flags(year) == 0, self._sums(tile, summaries)
        step = self._error_step
        units = np.array([1, step, step**2 * _SQUARE_STEP])[:, None, None]
        swing, scatter = swing_and_scatter((sums - self._powers(change - expected, clear)) * units, model.variance)
        centre = np.where(clear & (sums[0] >= _FEWEST_PIXELS), expected + swing, np.nan)
        images = centre + (change - centre) / scatter, centre, reader.cover(year - 1), reader.rain(year)
        quantile = model.local.rank(*(image.ravel() for image in images)).reshape(tile.shape)
        known = (sums[0] >= _FEWEST_PIXELS) & ~np.isnan(expected)
        return np.where(known, sums[1] * step / np.maximum(sums[0], 1), np.nan), quantile

    @property
    def _error_step(self) -> float:
        return (self.limits[1] - self.limits[0]) / _ERROR_STEPS

    def _powers(self, errors: Image, clear: NDArray[np.bool_]) -> Image:
        """(3, y, x) whole numbers: 1, the error and its square, or 0 for a pixel that is flagged or has none."""
        known = clear & ~np.isnan(errors)
        steps = np.rint(np.where(known, errors, 0) / self._error_step)
        return np.stack([known, steps, np.rint(steps**2 / _SQUARE_STEP)])

    def _read(self, year: int, tile: Window) -> list[Image]:
        return [self.arrays[name].read(self.study.scored.index(year), tile) for name in ("change", "expected")]

    def _name(self, year: int, tile: Window) -> str:
        return f"{year}.{self.study.grid.tile_index(tile)}.npz"

    def _cell_of_pixels(self, tile: Window) -> NDArray[np.int64]:
        """Each pixel's cell, counted along the rows of the tile's cells."""
        cells, side = self.circle.cells(tile), self.circle.side
        rows, cols = np.ogrid[tile.row : tile.row + tile.height, tile.col : tile.col + tile.width]
        return np.asarray((rows // side - cells.row) * cells.width + (cols // side - cells.col))

    def _keys(self, reader: Reader, year: int) -> tuple[Image, NDArray[np.int32]]:
        """The land types present, and each pixel's place among their bins of cover, or -1."""
        cover, types, (low, high) = reader.cover(year), reader.land_types(year), self.limits
        present = np.unique(types[~np.isnan(types)])
        bins = np.floor((cover - low) * (BINS / (high - low))).clip(0, BINS - 1)
        keys = np.searchsorted(present, types) * BINS + bins
        return present, np.where(np.isnan(cover) | np.isnan(types), -1, keys).astype(np.int32)

    def _summaries(self, year: int, tiles: Sequence[Window]) -> Summaries:
        """Each tile's summary, with the window of its cells."""
        files = self.folder.read_all([self._name(year, tile) for tile in tiles])
        if None in files:
            raise ReadError(f"{self.folder} was emptied during the run. Run it again.")
        return [
            (self.circle.cells(tile), dict(np.load(io.BytesIO(data or b""))))
            for tile, data in zip(tiles, files, strict=True)
        ]

    def _sums(self, tile: Window, summaries: Summaries) -> NDArray[np.float64]:
        """The sums of `_powers` over each pixel's circle."""
        cells = self.circle.cells(tile)
        around = self.circle.around(cells)
        totals = np.zeros((3, *around.shape))
        for theirs, summary in summaries:
            shared = theirs & around
            totals[shared.inside(around)] += summary["totals"][shared.inside(theirs)]
        return self.circle.sums(totals, cells).reshape(3, -1).take(self._cell_of_pixels(tile), axis=1)

    def _regional(self, reader: Reader, year: int, tile: Window, summaries: Summaries) -> Image:
        cells, side, (types, keys) = self.circle.cells(tile), self.circle.side, self._keys(reader, year)
        around = self.circle.around(cells)
        found = np.concatenate([_entries(theirs, summary, around, types) for theirs, summary in summaries], axis=1)
        found = found[:, np.argsort(found[0], kind="stable")]
        edges = np.arange(around.height)[:, None] * around.width + np.arange(around.width + 1)
        corner = tile.row - around.row * side, tile.col - around.col * side
        starts, entries = np.searchsorted(found[0], edges), np.ascontiguousarray(found[1:].T)
        reach = self.circle.reach(cells)
        return neighbour_percentiles(keys, len(types), corner, side, reach, starts, entries, _FEWEST_PIXELS)


def _entries(cells: Window, summary: Summary, around: Window, types: Image) -> NDArray[np.int32]:
    """A summary's (cell, key, count) entries that lie in `around` and are of these types, renumbered for both."""
    places = np.full(cells.shape, -1, np.int32)
    shared = cells & around
    places[shared.inside(cells)] = np.arange(around.size).reshape(around.shape)[shared.inside(around)]
    kinds = np.where(np.isin(summary["types"], types), np.searchsorted(types, summary["types"]), -1)
    renumbered = (kinds[:, None] * BINS + np.arange(BINS)).astype(np.int32)
    cell, key, count = summary["histograms"]
    cell, key = places.take(cell), renumbered.take(key)
    wanted = (cell >= 0) & (key >= 0)
    return np.stack([cell[wanted], key[wanted], count[wanted]])
