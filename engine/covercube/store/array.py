"""Reads and writes the chunks of one variable, from any worker, whether published yet or not.

Chunks are coded here rather than through zarr's event loop, which costs more than the codec does.
`metadata.py` describes the same encoding to everyone else.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

from covercube.core.digest import checksum, fingerprint
from covercube.core.errors import ReadError
from covercube.core.grid import Grid, Window
from covercube.core.location import Location
from covercube.store.layout import Variable
from covercube.store.outbox import Outbox

CODEC = Zstd(level=1)
PENDING = ".pending"
_CHUNKS_AT_ONCE = 64


@dataclass(frozen=True)
class Array:
    """A small, picklable handle on a variable.

    The first `protected` steps are published. Writes to them wait under PENDING until the store is
    published again, so that a run which fails changes nothing that a reader can see.
    """

    store: Location
    variable: Variable
    grid: Grid
    leads: int = 0
    protected: int = 0
    zarr_format: int = 3

    def read(self, steps: int | Sequence[int] = 0, window: Window | None = None) -> NDArray[np.float32]:
        """Values in physical units, with NaN where they are missing or the window leaves the grid.

        Returns (step, y, x), or (y, x) for a single step; a forecast has a lead axis before y.
        """
        stored = self.read_stored(steps, window)
        values = stored.astype(np.float32, copy=False)
        if self.variable.missing is not None:
            values[stored == self.variable.missing] = np.nan
        if self.variable.scale is not None:
            values *= np.float32(self.variable.scale)
        return values

    def read_stored(self, steps: int | Sequence[int] = 0, window: Window | None = None) -> NDArray[Any]:
        """As `read`, but in the stored type, with the variable's fill value for what is missing."""
        if isinstance(steps, int | np.integer):
            return np.asarray(self.read_stored([int(steps)], window)[0])
        window = window or self.grid.window
        planes = [(step, *lead) for step in steps for lead in np.ndindex(self._lead_shape)]
        out = np.full((len(planes), *window.shape), self.variable.fill, self.variable.dtype)
        cells = list((window & self.grid.window).cells(*self.grid.chunks))
        wanted = [(place, plane, cell) for place, plane in enumerate(planes) for cell in cells]
        for first in range(0, len(wanted), _CHUNKS_AT_ONCE):
            batch = wanted[first : first + _CHUNKS_AT_ONCE]
            for (place, plane, cell), data in zip(batch, self._fetch(batch), strict=True):
                if data is not None:
                    part = cell & window
                    out[place][part.inside(window)] = self._decode(data, plane, cell)[part.inside(cell)]
        return out.reshape(len(steps), *self._lead_shape, *window.shape)

    def write(self, step: int, tile: Window, values: NDArray[Any], outbox: Outbox) -> str:
        """Store one step of a tile, with NaN where missing. Returns a digest of what is stored."""
        if values.shape != (*self._lead_shape, *tile.shape):
            raise ValueError(f"{self.variable.name}: {values.shape} does not fit {tile}")
        stored, digests = self._pack(values), []
        for lead in np.ndindex(self._lead_shape):
            for cell in tile.cells(*self.grid.chunks):
                chunk = np.full(cell.shape, self.variable.fill, stored.dtype)
                chunk[(cell & tile).inside(cell)] = stored[lead][(cell & tile).inside(tile)]
                digests.append(checksum(chunk))
                outbox.put(*self._file(self._key((step, *lead), cell), chunk, held=step < self.protected))
        return fingerprint(digests)

    @property
    def _lead_shape(self) -> tuple[int, ...]:
        return (self.leads,) if self.leads and not self.variable.static else ()

    def _key(self, plane: tuple[int, ...], cell: Window) -> str:
        place = (*(() if self.variable.static else plane), cell.row // cell.height, cell.col // cell.width)
        return f"{self.variable.name}/{'c/' * (self.zarr_format == 3)}{'/'.join(map(str, place))}"

    def _pack(self, values: NDArray[Any]) -> NDArray[Any]:
        dtype = np.dtype(self.variable.dtype)
        if dtype.kind == "f" or values.dtype.kind != "f":
            return values.astype(dtype, copy=False)
        packed = np.rint(values / self.variable.scale if self.variable.scale else values)
        if (packed < np.iinfo(dtype).min).any() or (packed > np.iinfo(dtype).max).any():
            raise ValueError(f"{self.variable.name}: values do not fit {dtype}")
        stored = np.full(packed.shape, self.variable.fill, dtype)
        np.copyto(stored, packed, casting="unsafe", where=~np.isnan(packed))
        return stored

    def _file(self, key: str, chunk: NDArray[Any], *, held: bool) -> tuple[Location, bytes | None]:
        """A blank chunk has no file, so one that an interrupted run left is deleted."""
        blank = np.isnan if chunk.dtype.kind == "f" else lambda values: values == self.variable.fill
        if held:
            return self.store / PENDING / key, CODEC.encode(chunk)
        return self.store / key, None if blank(chunk[0, 0]) and blank(chunk).all() else CODEC.encode(chunk)

    def _fetch(self, batch: list[tuple[int, tuple[int, ...], Window]]) -> list[bytes | None]:
        keys = [self._key(plane, cell) for _, plane, cell in batch]
        if not self.protected:
            return self.store.read_all(keys)
        held = (self.store / PENDING).read_all(keys)
        rest = iter(self.store.read_all([key for key, data in zip(keys, held, strict=True) if data is None]))
        return [data or next(rest) for data in held]

    def _decode(self, data: bytes, plane: tuple[int, ...], cell: Window) -> NDArray[Any]:
        try:
            return np.frombuffer(CODEC.decode(data), self.variable.dtype).reshape(cell.shape)
        except (RuntimeError, ValueError) as error:
            raise ReadError(
                f"{self.store / self._key(plane, cell)} is damaged ({error}). "
                "Restore it, or build that stage again with --overwrite."
            ) from None
