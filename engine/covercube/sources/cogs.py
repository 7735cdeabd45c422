"""Tiled, compressed GeoTIFFs, as the archives' are, read block by block.

GDAL says once what such a file's values mean and where they lie. After that a tile's blocks take one round
trip, where opening the file again would take three more, and they decode about a third faster.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from covercube.core import meter, spares
from covercube.core.grid import Window
from covercube.core.location import is_local
from covercube.kernels.sampling import assemble
from covercube.sources import ranges
from covercube.sources.rasters import Bands, open_file
from covercube.sources.scene import Asset
from covercube.sources.section import Access, Source
from covercube.sources.tiffs import read_header

_LOSSLESS = (5, 8, 32946, 50000)  # LZW, both codes for deflate, and Zstandard
_INDEX, _POSITION = (324, 325), (33922, 34264)  # the codes of the tags for blocks, and for a tie point or a transform

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it complains of tags that are left to GDAL


@dataclass(frozen=True)
class Cog(Bands):
    """`index` is (plane, row, col, 2): each block's offset and length. It has one plane if pixels are interleaved."""

    login: Access
    index: NDArray[np.int64]
    decompress: Callable[..., Any]
    differenced: bool

    def read(self, planes: Sequence[int], parts: Mapping[Window, NDArray[Any]]) -> None:
        (height, width), samples = self.block, len(self.types) // len(self.index)
        index = self.index[list(planes)] if len(self.index) > 1 else self.index
        under = [
            index[
                :, p.row // height : -(-(p.row + p.height) // height), p.col // width : -(-(p.col + p.width) // width)
            ]
            for p in parts
        ]
        spans = [span for blocks in under for span in blocks.reshape(-1, 2).tolist()]
        fetched = iter(ranges.fetch(self.href, self.login, spans))
        for (part, out), wanted in zip(parts.items(), under, strict=True):
            bits = out.view(f"u{out.itemsize}")
            for place, plane in enumerate(planes):
                if samples == 1 or place == 0:
                    blocks = self._decoded(fetched, (*wanted.shape[1:3], height, width, samples), bits.dtype)
                assemble(blocks, plane % samples, self.differenced, part.row % height, part.col % width, bits[place])
            meter.count("bytes_decoded", out.nbytes)

    def valid(self, planes: Sequence[int], window: Window) -> None:
        return None

    def _decoded(self, fetched: Iterator[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        blocks = spares.empty(shape, dtype)
        try:
            for block in blocks.reshape(shape[0] * shape[1], -1).view(np.uint8):
                if len(self.decompress(next(fetched), out=block)) < len(block):
                    raise ValueError("it ends too soon")
        except (RuntimeError, ValueError) as error:
            forget()  # the file may have been replaced
            raise OSError(f"a block is damaged ({error})") from None
        return blocks


def find(asset: Asset, source: Source, run: str) -> Cog | None:
    """None if the file is of another kind, or has a mask of its own. Its header is trusted for one `run`."""
    with _turn(asset.href):
        return _describe(asset.href, source.access, source.crs, run)


@lru_cache(maxsize=4096)
def _turn(href: str) -> "threading.Lock":
    """Threads that want a header at the same moment fetch it once."""
    return threading.Lock()


def forget() -> None:
    _describe.cache_clear()


@lru_cache(maxsize=4096)
def _describe(href: str, login: Access, crs: str | None, run: str) -> Cog | None:
    header = read_header(href, login) if ranges.offered(href, login) else None
    if header is None or header.masked:
        return None
    page, tags = header.image, header.tags
    plain = header.little_endian and page.predictor < 3 and page.dtype and page.bitspersample == 8 * page.dtype.itemsize
    if not (plain and page.is_tiled and page.compression in _LOSSLESS and all(page.databytecounts)):
        return None
    if is_local(href) and (tags.keys().isdisjoint(_POSITION) or _has_sidecar(href)):
        bands = _interpret(href, None, login, crs)
    else:
        meaning = tuple(tag for tag in tags.items() if tag[0] not in _INDEX)
        bands = _interpret_once(_Tags(meaning, href, header.head), login, crs)
    if bands is None or page.dtype != bands.dtype(0):
        return None
    block, (rows, cols) = (page.tilelength, page.tilewidth), bands.lattice.shape
    index = np.transpose([page.dataoffsets, page.databytecounts]).reshape(
        -1, -(-rows // block[0]), -(-cols // block[1]), 2
    )
    coding = tifffile.TIFF.DECOMPRESSORS[page.compression], page.predictor == 2
    return Cog(href, bands.lattice, block, bands.types, bands.packings, bands.gaps, login, index, *coding)


def _has_sidecar(path: str) -> bool:
    """Whether there is a file beside it from which GDAL may take its position, nodata or mask."""
    names = [os.path.splitext(path)[0] + ".aux", *(path + suffix for suffix in (".aux.xml", ".aux", ".msk", ".MSK"))]
    return any(map(os.path.exists, names))


@dataclass(frozen=True)
class _Tags:
    """Files whose tags differ only in the index of blocks, as a scene's bands do, mean the same."""

    values: tuple[tuple[int, bytes], ...]
    href: str = field(compare=False)
    head: bytes | None = field(compare=False)


@lru_cache(maxsize=256)
def _interpret_once(tags: _Tags, login: Access, crs: str | None) -> Bands | None:
    return _interpret(tags.href, tags.head, login, crs)


def _interpret(href: str, head: bytes | None, login: Access, crs: str | None) -> Bands | None:
    """What GDAL makes of a header, or None if it finds a mask."""
    with open_file(href, login, crs, head) as raster:
        return None if raster.masked else replace(raster, dataset=None)
