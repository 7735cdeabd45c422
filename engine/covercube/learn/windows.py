"""Training windows from a store. xbatcher fetches whole space-time blocks, once, and windows are cut from those."""

import io
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray
import xbatcher
from numpy.typing import NDArray

from covercube.core.errors import CovercubeError
from covercube.core.grid import Window
from covercube.learn.tiling import bounding
from covercube.store import Published

_LARGEST_BLOCK = 32_000_000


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
    ) -> None:
        places = [place & store.grid.window for place in places]
        self.shape = max(place.height for place in places), max(place.width for place in places)
        self._steps, self._window = steps, (length, len(names), *self.shape)
        self._period_bytes = 4 * len(names) * self.shape[0] * self.shape[1]
        size = self._offset(len(places), 0)
        self._file = io.BytesIO(bytes(size)) if size <= memory // 2 else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

        dataset = store.dataset(chunks=None)[list(names)].isel(time=slice(steps.start, steps.stop))
        shares = np.zeros((len(places), len(steps)))
        for group in sharing_chunks(store, places):
            bounds = bounding(places[index] for index in group)
            for first, layers in _blocks(dataset, bounds, min(_LARGEST_BLOCK, memory // 8)):
                for index in group:
                    series = self._padded([layer[places[index].inside(bounds)] for layer in layers])
                    shares[index, first : first + len(series)] = np.isfinite(series[:, 0]).mean((1, 2))
                    self._keep(self._offset(index, first), series, size)
        filled = np.lib.stride_tricks.sliding_window_view(shares, length, 1).mean(2)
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

    def _padded(self, layers: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
        periods, height, width = layers[0].shape
        series = np.empty((periods, *self._window[1:]), np.float32)
        series[..., height:, :] = series[..., width:] = np.nan
        np.stack(layers, 1, out=series[..., :height, :width])
        return series

    def _keep(self, offset: int, series: NDArray[np.float32], size: int) -> None:
        try:
            self._file.seek(offset)
            self._file.write(series.data)
        except OSError as error:
            raise CovercubeError(
                f"The training sites need {size / 1e9:.1f} GB in {tempfile.gettempdir()}: {error.strerror}. "
                "Point TMPDIR at a larger disk, allow more memory, or train on fewer sites."
            ) from None


def sharing_chunks(store: Published, places: Sequence[Window]) -> list[list[int]]:
    """The places' numbers, grouped so that a group can be read without decoding a chunk twice."""
    (height, width), groups = store.grid.chunks, defaultdict(list)
    for index, place in enumerate(places):
        groups[place.row // height, place.col // width].append(index)
    return list(groups.values())


def _blocks(dataset: xarray.Dataset, bounds: Window, budget: int) -> Iterator[tuple[int, list[NDArray[Any]]]]:
    """Runs of periods over the bounds: where each starts, and its layers as (period, y, x).

    xbatcher drops a remainder that is shorter than its blocks, so that gets a generator of its own.
    """
    _, rows, cols = bounds.inside(Window(0, 0, 0, 0))
    first, periods = 0, dataset.sizes["time"]
    while first < periods:
        span = min(periods - first, max(1, budget // (4 * len(dataset) * bounds.size)))
        dims = {"time": span, "y": bounds.height, "x": bounds.width}
        for block in xbatcher.BatchGenerator(dataset.isel(time=slice(first, None), y=rows, x=cols), dims):
            yield first, [np.broadcast_to(block[name].values, (span, *bounds.shape)) for name in dataset]
            first += span
