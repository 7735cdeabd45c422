"""Training windows from a store. xbatcher fetches whole space-time blocks, and windows are cut from memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import xbatcher
from numpy.typing import NDArray

from covercube.core.grid import Window
from covercube.learn.tiling import bounding
from covercube.store import Published


@dataclass(frozen=True)
class _Block:
    """Some places that lie together, over a run of periods. `batch` is its number in xbatcher's `generator`."""

    generator: Any
    batch: int
    bounds: Window
    places: list[int]
    steps: range


@dataclass(frozen=True)
class _Cut:
    values: NDArray[np.float32]
    place: int
    step: int


class Windows:
    """Every run of `length` periods within `steps`, at each of the places.

    A window is (period, layer, y, x), with NaN for gaps and past the edge of a place or the grid. One is left
    out if under `min_valid` of its first layer has values, or none of it has. At most `memory` bytes are held,
    unless a single window is larger; if all the places fit in that, they are read only once.
    """

    def __init__(
        self,
        store: Published,
        names: Sequence[str],
        places: Sequence[Window],
        steps: range,
        length: int,
        *,
        memory: int,
        min_valid: float = 0,
    ) -> None:
        self._names, self._length, self._min_valid = list(names), length, min_valid
        self._places = [place & store.grid.window for place in places]
        self.shape = max(place.height for place in self._places), max(place.width for place in self._places)
        self._pool_bytes = memory * 3 // 4  # the rest is for the block being read, and the copy that decoding makes
        self._dataset = store.dataset(chunks=None)[self._names]
        self._blocks = list(self._plan(store.grid.chunks, steps, memory // 8))
        self._fits = sum(map(self._bytes, self._blocks)) <= self._pool_bytes
        self._held: list[_Cut] | None = None

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[dict[str, NDArray[Any]]]:
        """Each window once, shuffled if there is an `rng`: `values`, with each one's `place` and first `step`."""
        cuts = self._stream(rng)
        while True:
            values, keys = np.empty((size, self._length, len(self._names), *self.shape), np.float32), []
            for index, cut in enumerate(islice(cuts, size)):
                values[index] = cut.values
                keys.append((cut.place, cut.step))
                del cut  # it would keep its pool alive while the next is read
            if not keys:
                return
            place, step = np.array(keys).T.copy()
            yield {"values": values[: len(keys)], "place": place, "step": step}

    def _stream(self, rng: np.random.Generator | None) -> Iterator[_Cut]:
        if self._fits:
            if self._held is None:
                self._held = self._cuts(self._blocks)
            yield from _shuffled(self._held, rng)
            return
        pool: list[_Block] = []
        for block in _shuffled(self._blocks, rng):
            if pool and sum(map(self._bytes, [*pool, block])) > self._pool_bytes:
                yield from _shuffled(self._cuts(pool), rng)
                pool = []
            pool.append(block)
        yield from _shuffled(self._cuts(pool), rng)

    def _bytes(self, block: _Block) -> int:
        return 4 * len(block.places) * len(block.steps) * len(self._names) * self.shape[0] * self.shape[1]

    def _plan(self, chunks: tuple[int, int], steps: range, budget: int) -> Iterator[_Block]:
        """Places that share a chunk share a block, so that it is decoded once. Time is cut before space is."""
        side, pixel = max(chunks), 4 * len(self._names)
        while side > max(self.shape) and side**2 * pixel * min(len(steps), 2 * self._length) > budget:
            side //= 2
        groups = defaultdict(list)
        for index, place in enumerate(self._places):
            groups[place.row // side, place.col // side].append(index)
        for places in groups.values():
            bounds = bounding(self._places[index] for index in places)
            period = pixel * max(bounds.size, len(places) * self.shape[0] * self.shape[1])
            yield from self._spans(bounds, places, steps, max(self._length, budget // period))

    def _spans(self, bounds: Window, places: list[int], steps: range, span: int) -> Iterator[_Block]:
        """xbatcher drops a remainder that is shorter than its blocks, so that gets a generator of its own."""
        rows, cols = slice(bounds.row, bounds.row + bounds.height), slice(bounds.col, bounds.col + bounds.width)
        while len(steps) >= self._length:
            span = min(span, len(steps))
            view = self._dataset.isel(time=slice(steps.start, steps.stop), y=rows, x=cols)
            dims, overlap = {"time": span, "y": bounds.height, "x": bounds.width}, {"time": self._length - 1}
            generator = xbatcher.BatchGenerator(view, dims, overlap, preload_batch=False)
            for batch in range(len(generator)):
                yield _Block(generator, batch, bounds, places, steps[:span])
                steps = steps[span - self._length + 1 :]

    def _cuts(self, blocks: Iterable[_Block]) -> list[_Cut]:
        cuts = []
        for block in blocks:
            for place, series in zip(block.places, self._read(block), strict=True):
                shares = np.isfinite(series[:, 0]).mean((1, 2))
                for start in range(len(series) - self._length + 1):
                    if (share := shares[start : start + self._length].mean()) and share >= self._min_valid:
                        cuts.append(_Cut(series[start : start + self._length], place, block.steps[start]))
        return cuts

    def _read(self, block: _Block) -> NDArray[np.float32]:
        fetched = block.generator[block.batch]
        series = np.empty((len(block.places), len(block.steps), len(self._names), *self.shape), np.float32)
        for layer, name in enumerate(self._names):
            values = fetched[name].values
            for out, index in zip(series[:, :, layer], block.places, strict=True):
                place = self._places[index]
                out[:, : place.height, : place.width] = values[place.inside(block.bounds)]
                out[:, place.height :] = out[:, :, place.width :] = np.nan
        return series


def _shuffled(items: Sequence[Any], rng: np.random.Generator | None) -> Iterable[Any]:
    return items if rng is None else (items[index] for index in rng.permutation(len(items)))
