"""Tiled, compressed GeoTIFFs whose header comes first, as the archives' are, read block by block.

GDAL says once what such a file's values mean and where they lie. After that a tile's blocks take one round
trip, where opening the file again would take three more, and they decode about a third faster.
"""

import io
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio
import tifffile
from numpy.typing import NDArray

from covercube.core import meter
from covercube.core.grid import Window
from covercube.core.location import is_local
from covercube.sources import ranges
from covercube.sources.access import gdal_options
from covercube.sources.rasters import Bands, GdalRaster
from covercube.sources.scene import Asset
from covercube.sources.section import Access, Source

_HEAD = 32_768  # enough for the index of a Landsat scene and its overviews, twice over
_LOSSLESS = (5, 8, 32946, 50000)  # LZW, both codes for deflate, and Zstandard
_TRUSTED_SECONDS = 600  # a worker outlives a run, and not every catalog gives its files a version


class _BeyondTheHead(BaseException):  # tifffile logs any Exception in a header, and carries on
    pass


class _Head(io.BytesIO):
    def read(self, size: int | None = -1, /) -> bytes:
        self._check(size or 0)
        return super().read(size)

    def readinto(self, buffer: Any, /) -> int:
        self._check(memoryview(buffer).nbytes)
        return super().readinto(buffer)

    def _check(self, size: int) -> None:
        if self.tell() + size > len(self.getvalue()):
            raise _BeyondTheHead


@dataclass(frozen=True)
class Cog(Bands):
    login: Access
    page: Any

    def read(self, planes: Sequence[int], parts: Mapping[Window, NDArray[Any]]) -> None:
        page, (height, width), (rows, cols) = self.page, self.block, self.lattice.shape
        across, together = -(-cols // width), page.planarconfig == 1
        blocks = [
            (slot, cell, part, (plane * -(-rows // height) + cell.row // height) * across + cell.col // width)
            for part in parts
            for cell in part.cells(height, width)
            for slot, plane in enumerate([0] if together else planes)
        ]
        starts, lengths = ([index[block[3]] for block in blocks] for index in (page.dataoffsets, page.databytecounts))
        for (slot, cell, part, index), data in zip(
            blocks, ranges.fetch(self.href, self.login, starts, lengths), strict=True
        ):
            shared = cell & part
            values, out = self._decode(data, index)[shared.inside(cell)], parts[part][shared.inside(part)]
            for place, plane in enumerate(planes) if together else [(slot, 0)]:
                out[place] = values[plane]
        meter.count("bytes_decoded", sum(out.nbytes for out in parts.values()))

    def valid(self, planes: Sequence[int], window: Window) -> None:
        return None

    def _decode(self, data: Any, index: int) -> NDArray[Any]:
        """(sample, y, x)"""
        try:
            if len(data) < self.page.databytecounts[index]:
                raise ValueError("the file ends too soon")
            return np.asarray(self.page.decode(data, index)[0][0].transpose(2, 0, 1))
        except (RuntimeError, ValueError) as error:
            forget()  # the file may have been replaced
            raise OSError(f"block {index} is damaged ({error})") from None


def find(asset: Asset, source: Source) -> Cog | None:
    """None if the file is of another kind, or has a mask of its own."""
    if not ranges.offered(asset.href, source.access):
        return None
    return _describe(asset.href, asset.version, source.access, source.crs, time.monotonic() // _TRUSTED_SECONDS)


def forget() -> None:
    _describe.cache_clear()


@lru_cache(maxsize=1024)
def _describe(href: str, version: str, login: Access, crs: str | None, epoch: float) -> Cog | None:
    try:
        head = bytes(ranges.fetch(href, login, [0], [_HEAD])[0])
        with tifffile.TiffFile(_Head(head), size=2**62) as file:
            page = file.pages.first
            len(file.pages)  # an overview or a mask that is described later in the file raises here
            if not (page.is_tiled and page.compression in _LOSSLESS and all(page.databytecounts) and page.decode):
                return None
    except ranges.StatusError:
        raise
    except (_BeyondTheHead, OSError, ValueError):
        return None
    # On disk, GDAL may find more in the files beside it.
    with (
        rasterio.Env(**gdal_options("", login)),
        rasterio.open(href if is_local(href) else io.BytesIO(head)) as dataset,
    ):
        raster = GdalRaster.of(dataset, href, crs)
        if raster.masked or page.dtype != raster.dtype(0) or page.bitspersample != 8 * page.dtype.itemsize:
            return None
    return Cog(
        href, raster.lattice, (page.tilelength, page.tilewidth), raster.types, raster.packings, raster.gaps, login, page
    )
