"""Opening one asset, whatever its format: anything that GDAL reads, or a variable of a NetCDF or Zarr grid."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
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
from covercube.sources.scene import Asset, Lattice
from covercube.sources.section import Source

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # `lattice` raises a better message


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

    def read(self, planes: Sequence[int], window: Window, out: NDArray[Any]) -> None:
        """Fill `out` (plane, y, x) with stored values."""

    def valid(self, planes: Sequence[int], window: Window) -> NDArray[np.bool_] | None:
        """The file's own mask, if it has one apart from nodata."""


class GdalRaster:
    def __init__(self, dataset: Any, href: str, crs: str | None) -> None:
        self.dataset, self._href, self._crs = dataset, href, crs

    @cached_property
    def lattice(self) -> Lattice:
        dataset = self.dataset
        if dataset.count == 0:
            raise InputError(f"{self._href} holds named variables, not bands. List it under `grids`, not `files`.")
        if dataset.transform.is_identity:
            raise InputError(f"{self._href} is not georeferenced. Save it as a GeoTIFF with its position.")
        if not (self._crs or dataset.crs is not None):
            raise InputError(f"{self._href} has no CRS. Give its source a `crs`, such as EPSG:3577.")
        return Lattice(self._crs or short_name(dataset.crs.to_wkt()), dataset.transform, dataset.shape)

    @property
    def block(self) -> tuple[int, int]:
        height, width = self.dataset.block_shapes[0]
        return height * max(1, 128 // height), width  # strips a few rows high are taken in bundles

    def dtype(self, plane: int) -> np.dtype[Any]:
        if plane >= self.dataset.count:
            raise InputError(f"{self._href} has {self.dataset.count} bands, so no band {plane + 1}. Check `index`.")
        return np.dtype(str(self.dataset.dtypes[plane]))

    def packing(self, plane: int) -> tuple[float, float]:
        return self.dataset.scales[plane], self.dataset.offsets[plane]

    def nodata(self, plane: int) -> tuple[float, ...]:
        value = self.dataset.nodatavals[plane]
        return () if value is None else (value,)

    def read(self, planes: Sequence[int], window: Window, out: NDArray[Any]) -> None:
        self.dataset.read([plane + 1 for plane in planes], window=_ranges(window), out=out)
        meter.count("bytes_decoded", out.nbytes)

    def valid(self, planes: Sequence[int], window: Window) -> NDArray[np.bool_] | None:
        if MaskFlags.per_dataset not in self.dataset.mask_flag_enums[planes[0]]:
            return None
        return np.asarray(self.dataset.read_masks(planes[0] + 1, window=_ranges(window)) > 0)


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
def open_file(href: str, source: Source) -> Iterator[GdalRaster]:
    settings = rasterio.Env(session=_Keys(s3_keys(source.access)), **gdal_options(href, source.access))
    with settings, rasterio.open(signed(href, source.access)) as dataset:
        yield GdalRaster(dataset, href, source.crs)


@contextmanager
def open_asset(asset: Asset, source: Source) -> Iterator[Raster]:
    if asset.variable is None:
        with open_file(asset.href, source) as raster:
            yield raster
    else:
        from covercube.sources.gridded import open_grids

        with open_grids(asset.href, asset.version, source) as grids:
            yield grids.variable(asset.variable)
