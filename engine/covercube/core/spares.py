"""Large arrays whose memory is used again once they are dropped.

The allocator hands big blocks back to the system, which zeroes them anew for the next task: a tenth of a
cube's time. A new buffer displaces spare ones, so the total stays at the most that was ever in use at once.
"""

import math
import mmap
import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_SMALL, _HUGE_PAGE = 1 << 16, 1 << 21

_spares: dict[int, list[Any]] = defaultdict(list)
_lock = threading.Lock()


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """As `np.empty`."""
    count = math.prod(shape)
    if (size := count * np.dtype(dtype).itemsize) < _SMALL:
        return np.empty(shape, dtype)
    step = 1 << (size.bit_length() - 2)  # two sizes to each doubling, so that tiles of much the same size share
    size = -(-size // step) * step
    with _lock:
        same = _spares[size]
        buffer = same.pop() if same else _displacing(size)
    flat = np.frombuffer(buffer, dtype, count)  # every view of it keeps `flat` alive
    weakref.finalize(flat, same.append, buffer)
    return flat.reshape(shape)


def _displacing(size: int) -> Any:
    freed = 0
    for buffers in _spares.values():
        while buffers and freed < size:
            freed += len(buffers.pop())
    if size < _HUGE_PAGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(size, np.uint8).data
    buffer = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)  # unlike the heap, it returns to the system when dropped
    with suppress(OSError):  # a kernel may have no huge pages
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return buffer


def clear() -> None:
    with _lock:
        _spares.clear()
