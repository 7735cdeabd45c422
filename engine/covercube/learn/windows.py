"""Training windows from a store. xbatcher fetches whole space-time blocks, once, and windows are cut from those."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import xarray
import xbatcher
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from covercube.core.errors import CovercubeError
from covercube.core.grid import Window
from covercube.learn.tiling import bounding, sharing_chunks
from covercube.store import Array, Published

_LARGEST_BLOCK = 16_000_000


class Windows:
    """Every run of `length` periods within `steps`, at each of the places.

    A window is (period, layer, y, x), with NaN for gaps and past the edge of a place or the grid. One is left
    out if under `min_valid` of its first layer has values, or none of it has. The places' histories are decoded
    at once, into memory if they fit in `memory` bytes and otherwise into a temporary file.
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
        threads: int = 1,
    ) -> None:
        places = [place & store.grid.window for place in places]
        self.shape = max(place.height for place in places), max(place.width for place in places)
        self._steps, self._window = steps, (length, len(names), *self.shape)
        self._period_bytes = 4 * len(names) * self.shape[0] * self.shape[1]
        size = self._offset(len(places), 0)
        self._file = io.BytesIO(bytes(size)) if size <= memory // 2 else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

        self._places, self._shares, self._writing = places, np.zeros((len(places), len(steps))), threading.Lock()
        lazy = {name: indexing.LazilyIndexedArray(_Layer(store.array(name), steps)) for name in names}
        dataset = xarray.Dataset({name: (("time", "y", "x"), layer) for name, layer in lazy.items()})
        with ThreadPoolExecutor(threads) as pool:
            for group in sharing_chunks(store.grid.chunks, places):
                bounds = bounding(places[index] for index in group)
                blocks = _blocks(dataset, bounds, min(_LARGEST_BLOCK, memory // 8 // threads))
                list(pool.map(partial(self._decode, group, bounds), *zip(*blocks, strict=True)))
        filled = np.lib.stride_tricks.sliding_window_view(self._shares, length, 1).mean(2)
        self._starts = np.argwhere((filled > 0) & (filled >= min_valid))

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[dict[str, NDArray[Any]]]:
        """Each window once, shuffled if there is an `rng`: `values`, with each one's `place` and first `step`."""
        starts = self._starts if rng is None else rng.permutation(self._starts)
        for first in range(0, len(starts), size):
            places, periods = starts[first : first + size].T.copy()
            values = np.empty((len(places), *self._window), np.float32)
            for window, place, period in zip(values, places, periods, strict=True):
                self._file.seek(self._offset(place, period))
                self._file.readinto(window.data)
            yield {"values": values, "place": places, "step": periods + self._steps.start}

    def _offset(self, place: int, period: int) -> int:
        return int(place * len(self._steps) + period) * self._period_bytes

    def _decode(self, group: list[int], bounds: Window, first: int, block: xarray.Dataset) -> None:
        layers = [variable.to_numpy() for variable in block.variables.values()]
        for index in group:
            series = self._padded([layer[self._places[index].inside(bounds)] for layer in layers])
            self._shares[index, first : first + len(series)] = np.isfinite(series[:, 0]).mean((1, 2))
            self._keep(self._offset(index, first), series)

    def _padded(self, layers: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
        periods, height, width = layers[0].shape
        series = np.empty((periods, *self._window[1:]), np.float32)
        series[..., height:, :] = series[..., width:] = np.nan
        np.stack(layers, 1, out=series[..., :height, :width])
        return series

    def _keep(self, offset: int, series: NDArray[np.float32]) -> None:
        try:
            with self._writing:
                self._file.seek(offset)
                self._file.write(series.data)
        except OSError as error:
            size = self._offset(len(self._places), 0)
            raise CovercubeError(
                f"The training sites need {size / 1e9:.1f} GB in {tempfile.gettempdir()}: {error.strerror}. "
                "Point TMPDIR at a larger disk, allow more memory, or train on fewer sites."
            ) from None


class _Layer(BackendArray):
    """One layer at some steps, for xarray to read lazily. The store's own reader costs less than zarr's."""

    def __init__(self, array: Array, steps: range) -> None:
        self._array, self._steps = array, steps
        self.shape, self.dtype = (len(steps), *array.grid.shape), np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[slice, slice, slice]) -> NDArray[np.float32]:
        rows, cols = (range(length)[part] for length, part in zip(self.shape[1:], key[1:], strict=True))
        return self._array.read(self._steps[key[0]], Window(rows.start, cols.start, len(rows), len(cols)))


def _blocks(dataset: xarray.Dataset, bounds: Window, budget: int) -> Iterator[tuple[int, xarray.Dataset]]:
    """Runs of periods over the bounds, not yet read, each with where it starts.

    xbatcher drops a remainder that is shorter than its blocks, so that gets a generator of its own.
    """
    _, rows, cols = bounds.inside(Window(0, 0, 0, 0))
    first, periods = 0, dataset.sizes["time"]
    while first < periods:
        span = min(periods - first, max(1, budget // (4 * len(dataset) * bounds.size)))
        dims, rest = {"time": span, "y": bounds.height, "x": bounds.width}, slice(first, None)
        for block in xbatcher.BatchGenerator(dataset.isel(time=rest, y=rows, x=cols), dims, preload_batch=False):
            yield first, block
            first += span
