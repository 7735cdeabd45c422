"""What the reader needs of a raster, and the one that GDAL gives."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.session import DummySession

from covercube.core import meter
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.projection import short_name
from covercube.sources.access import gdal_options, s3_keys, signed
from covercube.sources.scene import Lattice
from covercube.sources.section import Access

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # `of` raises a better message


class Raster(Protocol):
    """Planes of pixels, numbered from 0: a file's bands, or a variable's times."""

    @property
    def lattice(self) -> Lattice: ...

    @property
    def block(self) -> tuple[int, int]:
        """The smallest rectangle that can be read without waste."""

    def dtype(self, plane: int) -> np.dtype[Any]: ...

    def packing(self, plane: int) -> tuple[float, float]:
        """The file's own scale and offset."""

    def nodata(self, plane: int) -> tuple[float, ...]: ...

    def read(self, planes: Sequence[int], parts: Mapping[Window, NDArray[Any]]) -> None:
        """Fill each window's array (plane, y, x) with stored values."""

    def valid(self, planes: Sequence[int], window: Window) -> NDArray[np.bool_] | None:
        """The file's own mask, if it has one apart from nodata."""


@dataclass(frozen=True)
class Bands:
    """What a file's header says."""

    href: str
    lattice: Lattice
    block: tuple[int, int]
    types: Sequence[str]
    packings: Sequence[tuple[float, float]]
    gaps: Sequence[float | None]

    def dtype(self, plane: int) -> np.dtype[Any]:
        if plane >= len(self.types):
            raise InputError(f"{self.href} has {len(self.types)} bands, so no band {plane + 1}. Check `index`.")
        return np.dtype(self.types[plane])

    def packing(self, plane: int) -> tuple[float, float]:
        return self.packings[plane]

    def nodata(self, plane: int) -> tuple[float, ...]:
        return () if (value := self.gaps[plane]) is None else (value,)


@dataclass(frozen=True)
class GdalRaster(Bands):
    dataset: Any

    @staticmethod
    def of(dataset: Any, href: str, crs: str | None) -> "GdalRaster":
        if dataset.count == 0:
            raise InputError(f"{href} holds named variables, not bands. List it under `grids`, not `files`.")
        if dataset.transform.is_identity:
            raise InputError(f"{href} is not georeferenced. Save it as a GeoTIFF with its position.")
        if not (crs or dataset.crs is not None):
            raise InputError(f"{href} has no CRS. Give its source a `crs`, such as EPSG:3577.")
        lattice = Lattice(crs or short_name(dataset.crs.to_wkt()), dataset.transform, dataset.shape)
        height, width = dataset.block_shapes[0]
        block = height * max(1, 128 // height), width  # strips a few rows high are taken in bundles
        packings = tuple(zip(dataset.scales, dataset.offsets, strict=True))
        return GdalRaster(href, lattice, block, dataset.dtypes, packings, dataset.nodatavals, dataset)

    @property
    def masked(self) -> bool:
        return MaskFlags.per_dataset in self.dataset.mask_flag_enums[0]

    def read(self, planes: Sequence[int], parts: Mapping[Window, NDArray[Any]]) -> None:
        for window, out in parts.items():
            self.dataset.read([plane + 1 for plane in planes], window=_ranges(window), out=out)
            meter.count("bytes_decoded", out.nbytes)

    def valid(self, planes: Sequence[int], window: Window) -> NDArray[np.bool_] | None:
        return np.asarray(self.dataset.read_masks(planes[0] + 1, window=_ranges(window)) > 0) if self.masked else None


def _ranges(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.row, window.row + window.height), (window.col, window.col + window.width)


class _Keys(DummySession):  # type: ignore[misc]
    """rasterio takes AWS keys only from a session. With none given, GDAL finds its own."""

    def __init__(self, keys: dict[str, str]) -> None:
        super().__init__()
        self._keys = keys

    def get_credential_options(self) -> dict[str, str]:
        names = {"key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY"}
        return {names[name]: value for name, value in self._keys.items()}


@contextmanager
def open_file(href: str, login: Access, crs: str | None, head: bytes | None = None) -> Iterator[GdalRaster]:
    """Given the file's `head`, only that is opened, so no pixels can be read."""
    settings = rasterio.Env(session=_Keys(s3_keys(login)), **gdal_options("" if head else href, login))
    with settings, rasterio.open(io.BytesIO(head) if head else signed(href, login)) as dataset:
        yield GdalRaster.of(dataset, href, crs)
