"""Decoded blocks that one tile leaves for its neighbours.

A grid that is turned or shifted against a file cuts through its blocks, so neighbouring tiles need the same
ones. Without the shelf, they would fetch and decode about 1.7 times the bytes that they use.
"""

import threading
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from covercube.core import spares

Block = tuple[int, int]
"""A block's row and column in its file."""

MOST_BYTES = 300e6


@dataclass(eq=False)
class Lot:
    """The blocks of one file that one tile decodes. `values` is (plane, y, byte), with the blocks one below another."""

    file: Hashable
    places: dict[Block, int]
    values: NDArray[np.uint8]
    filled: Future[None] = field(default_factory=Future)

    @property
    def failed(self) -> bool:
        return self.filled.done() and self.filled.exception() is not None


class Shelf:
    """The oldest lots are dropped first."""

    def __init__(self) -> None:
        self._lots: deque[Lot] = deque()
        self._by_file: dict[Hashable, list[Lot]] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def claim(self, file: Hashable, blocks: frozenset[Block], shape: tuple[int, int, int]) -> tuple[Lot, list[Lot]]:
        """A new lot, which the caller must fill, and the lots of others that hold the rest of the blocks.

        `shape` is one block's planes, rows and bytes in a row.
        """
        with self._lock:
            others = [lot for lot in self._by_file.get(file, ()) if not (blocks.isdisjoint(lot.places) or lot.failed)]
            left = sorted(blocks.difference(*(lot.places for lot in others)))
            values = spares.empty((shape[0], len(left) * shape[1], shape[2]), np.uint8)
            own = Lot(file, {block: place for place, block in enumerate(left)}, values)
            if left:
                self._lots.append(own)
                self._by_file.setdefault(file, []).append(own)
                self._bytes += values.nbytes
            while self._bytes > MOST_BYTES:
                self._drop_oldest()
            return own, others

    def clear(self) -> None:
        with self._lock:
            while self._lots:
                self._drop_oldest()

    def _drop_oldest(self) -> None:
        lot = self._lots.popleft()
        self._bytes -= lot.values.nbytes
        self._by_file[lot.file].remove(lot)
        if not self._by_file[lot.file]:
            del self._by_file[lot.file]


shelf = Shelf()
