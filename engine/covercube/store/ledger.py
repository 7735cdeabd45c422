"""The record of finished work, kept inside the store that it describes."""

import io
import time

import numpy as np
from numpy.typing import NDArray

from covercube.core.digest import checksum
from covercube.core.location import Location

Row = tuple[str, int]
"""A variable's name and a step."""

_FLUSH_EVERY = 2.0


class Ledger:
    """For each variable, step and tile: the fingerprint of its inputs and the digest of its values.

    It is stored as numbered segments, each holding the rows that changed; later segments win.
    """

    def __init__(self, folder: Location, tiles: int) -> None:
        self._folder = folder
        self._tiles = tiles
        self._rows: dict[Row, NDArray[np.uint64]] = {}
        self._changed: set[Row] = set()
        self._flushed = time.monotonic()
        self._segments = [name for name in folder.files() if name.endswith(".npz")]
        for data in folder.read_all(self._segments):
            with np.load(io.BytesIO(data or b"")) as segment:
                rows = zip(segment["variables"].tolist(), segment["steps"].tolist(), strict=True)
                self._rows.update(zip(rows, segment["entries"], strict=True))

    def holds(self, row: Row, tile: int, inputs: str) -> bool:
        return row in self._rows and int(self._rows[row][tile, 0]) == int(inputs, 16)

    def digest(self, row: Row, tile: int) -> str:
        return f"{int(self._rows[row][tile, 1]) if row in self._rows else 0:016x}"

    def token(self, row: Row) -> str:
        """A digest of the row's values over all tiles."""
        return checksum(self._rows[row][:, 1]) if row in self._rows else ""

    def record(self, row: Row, tile: int, inputs: str, digest: str) -> None:
        if row not in self._rows:
            self._rows[row] = np.zeros((self._tiles, 2), np.uint64)
        self._rows[row][tile] = int(inputs, 16), int(digest, 16)
        self._changed.add(row)

    def withdraw(self, row: Row, tile: int | slice = slice(None)) -> None:
        if row in self._rows:
            self._rows[row][tile] = 0
            self._changed.add(row)

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed > _FLUSH_EVERY:
            self.flush()

    def flush(self) -> None:
        if not self._changed:
            return
        rows = sorted(self._changed)
        names, steps = zip(*rows, strict=True)
        data = io.BytesIO()
        np.savez_compressed(data, variables=names, steps=steps, entries=[self._rows[row] for row in rows])
        number = int(self._segments[-1].removesuffix(".npz")) + 1 if self._segments else 0
        (self._folder / f"{number:010d}.npz").write(data.getvalue())
        self._segments.append(f"{number:010d}.npz")
        self._changed.clear()
        self._flushed = time.monotonic()

    def compact(self) -> None:
        """Merge the segments into one, so that the next run reads the ledger in one request."""
        if len(self._segments) > 1:
            self._changed.update(self._rows)
        self.flush()
        while len(self._segments) > 1:
            (self._folder / self._segments.pop(0)).unlink()
