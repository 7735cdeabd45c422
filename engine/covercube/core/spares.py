"""Large arrays whose memory is used again once they are dropped.

The allocator hands big blocks back to the system, which zeroes them anew for the next task: up to a fifth of a
cube's time. Here each takes the first gap that fits it in a few long-lived arenas, so the pages in use stay close
to the most that was ever needed at once.
"""

import math
import threading
import weakref
from bisect import bisect
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_SMALL, _PAGE, _ARENA = 1 << 16, 1 << 12, 1 << 28


class _Arena:
    def __init__(self) -> None:
        self._memory = np.empty(_ARENA, np.uint8).data  # it takes no room until it is touched
        self._gaps = [(0, _ARENA)]
        self._dropped: list[tuple[int, int]] = []  # a finalizer may run at any moment, so it only appends here

    def take(self, count: int, dtype: DTypeLike) -> NDArray[Any] | None:
        while self._dropped:
            self._free(*self._dropped.pop())
        size = -(-count * np.dtype(dtype).itemsize // _PAGE) * _PAGE
        for place, (start, stop) in enumerate(self._gaps):
            if stop - start >= size:
                self._gaps[place : place + 1] = [(start + size, stop)] if stop - start > size else []
                flat = np.frombuffer(self._memory, dtype, count, start)  # every view of it keeps `flat` alive
                weakref.finalize(flat, self._dropped.append, (start, start + size))
                return flat
        return None

    def _free(self, start: int, stop: int) -> None:
        first = last = bisect(self._gaps, (start, stop))
        if first and self._gaps[first - 1][1] == start:
            first, start = first - 1, self._gaps[first - 1][0]
        if last < len(self._gaps) and self._gaps[last][0] == stop:
            last, stop = last + 1, self._gaps[last][1]
        self._gaps[first:last] = [(start, stop)]


_arenas: list[_Arena] = []
_lock = threading.Lock()


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """As `np.empty`."""
    count = math.prod(shape)
    if not _SMALL <= count * np.dtype(dtype).itemsize <= _ARENA:
        return np.empty(shape, dtype)
    with _lock:
        while True:
            for arena in _arenas:
                if (flat := arena.take(count, dtype)) is not None:
                    return flat.reshape(shape)
            _arenas.append(_Arena())


def clear() -> None:
    """Hand each arena back to the system, once its last array is dropped."""
    with _lock:
        _arenas.clear()
