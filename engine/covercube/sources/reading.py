"""Reads a scene onto a window of the grid: its masks first, then only the blocks that they leave in use."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.location import is_local
from covercube.kernels import sampling
from covercube.sources.access import patiently
from covercube.sources.masks import clear_cells
from covercube.sources.placing import Placement, Placer, copies
from covercube.sources.rasters import Raster, open_asset
from covercube.sources.scene import Asset, Scene, mask_key
from covercube.sources.section import Band, Mask, Source

Flags = NDArray[np.bool_]

_REQUESTS = 64
_LARGEST = 9e36  # NetCDF's default fill and the float minimum that GIS use as nodata both lie beyond


@dataclass(frozen=True)
class Patch:
    """One band of one scene, still in its stored type and on its own lattice; see `sampling.decode`."""

    stored: NDArray[Any]
    cells: NDArray[np.int32] | None
    clear: Flags
    packing: NDArray[np.float32]

    def decode(self, first: int, out: NDArray[np.float32]) -> None:
        """Physical values, or NaN, for the pixels from `first` on, into `out` (observation, pixel)."""
        sampling.decode(self.stored, self.cells, self.clear, first, self.packing, out)


def read_scenes(
    scenes: Sequence[Scene],
    sources: Mapping[str, Source],
    bands: Mapping[str, Sequence[str]],
    placer: Placer,
    wanted: Flags,
) -> list[dict[str, Patch]]:
    """The named stored bands of each scene, at the `wanted` pixels. A scene with nothing clear gives none."""
    remote = any(not is_local(asset.href) for scene in scenes for asset in scene.assets.values())
    each: Any = _pool().map if remote else map
    readers = [_Reader(scene, sources[scene.source], placer, wanted) for scene in scenes]
    # `each` starts on a scene's bands as soon as its masks, and those of the scenes before it, are in.
    reads = (
        partial(reader.read_file, names)
        for reader, seen in zip(readers, each(_Reader.apply_masks, readers), strict=True)
        if seen
        for names in _by_file(reader.scene, bands[reader.scene.source])
    )
    list(each(call, reads))
    return [reader.patches for reader in readers]


def _by_file(scene: Scene, bands: Sequence[str]) -> list[list[str]]:
    """Bands of one file are read while it is open, since their pixels may be stored together."""
    files = defaultdict(list)
    for band in bands:
        files[scene.assets[band].href, scene.assets[band].variable].append(band)
    return list(files.values())


@cache
def _pool() -> ThreadPoolExecutor:
    """Remote reads mostly wait, so many go at once. The threads keep their connections between tasks."""
    return ThreadPoolExecutor(_REQUESTS, "covercube-read")


class _Reader:
    def __init__(self, scene: Scene, source: Source, placer: Placer, wanted: Flags) -> None:
        self.scene, self._source, self._placer = scene, source, placer
        self.patches: dict[str, Patch] = {}
        self._clear = np.repeat(wanted.reshape(1, -1), len(scene.observations), axis=0)
        self._blocks: dict[tuple[Window, tuple[int, int], int], list[Window]] = {}

    def apply_masks(self) -> bool:
        """True if any pixel is left."""
        for index, mask in enumerate(self._source.mask):
            if self._clear.any():
                asset = self.scene.assets[mask_key(index)]
                self._clear &= patiently(asset.href, self._source.access, partial(self._mask, asset, mask))
        return bool(self._clear.any())

    def read_file(self, names: list[str]) -> None:
        """These bands share one file."""
        asset = self.scene.assets[names[0]]

        def read() -> None:
            with open_asset(asset, self._source) as raster:
                self.patches.update({name: self._band(raster, name) for name in names})

        patiently(asset.href, self._source.access, read)

    def _planes(self, index: int) -> list[int]:
        return [index - 1 if each.place is None else each.place for each in self.scene.observations]

    def _mask(self, asset: Asset, mask: Mask) -> Flags:
        with open_asset(asset, self._source) as raster:
            planes, placement = self._planes(mask.index), self._placer.place(raster.lattice)
            window = placement.window.pad(mask.buffer)
            parts = [window] if mask.buffer else self._rectangles(raster, placement)
            stored, held = _read(raster, planes, window, parts)
            nodata: tuple[float, ...] = mask.nodata or (*raster.nodata(planes[0]), *asset.nodata)
        return _onto(clear_cells(stored, mask, nodata, held)[placement.window.inside(window)], placement)

    def _band(self, raster: Raster, name: str) -> Patch:
        band, asset = self._source.bands[name], self.scene.assets[name]
        planes, placement = self._planes(band.index), self._placer.place(raster.lattice)
        stored, held = _read(raster, planes, placement.window, self._rectangles(raster, placement))
        clear = self._clear if held is None else self._clear & _onto(held[None], placement)
        clear = clear if placement.shown is None else clear & placement.shown
        scale, offset = _packing(band, asset, raster.packing(planes[0]))
        low, high = _stored_range(band.valid, scale, offset)
        marks = {*band.nodata, *raster.nodata(planes[0]), *asset.nodata}
        gap, *others = sorted(mark for mark in marks if abs(mark) < _LARGEST) or [np.nan]
        for other in others:
            clear = clear & _onto(stored != np.float32(other), placement)
        packing = np.array([scale, offset, low, high, gap], np.float32)
        patch = Patch(stored.reshape(len(planes), -1), placement.cells, clear, packing)
        if band.expect:
            _check_range(patch, band.expect, f"sources.{self.scene.source}.bands.{name}: {asset.href}")
        return patch

    def _rectangles(self, raster: Raster, placement: Placement) -> list[Window]:
        """The blocks under a clear pixel, joined into few rectangles. A scene's bands mostly share them."""
        window, (height, width) = placement.window, raster.block
        if len(copies(raster.lattice)) > 1 or raster.block == raster.lattice.shape:
            return [window]
        key = window, raster.block, int(np.count_nonzero(self._clear))
        if key not in self._blocks:
            first = window.row % height, window.col % width
            used = sampling.blocks_in_use(self._clear, placement.cells, window.shape, first, raster.block)
            self._blocks[key] = [
                Window(part.row * height, part.col * width, part.height * height, part.width * width).shift(
                    window.row - first[0], window.col - first[1]
                )
                for part in _join(used)
            ]
        return self._blocks[key]


def _join(used: Flags) -> Iterator[Window]:
    """Rectangles that cover exactly the set cells: runs along each row, stacked where rows agree."""
    row = 0
    for line, same in groupby(used.tolist()):
        height = len(list(same))
        edges = np.flatnonzero(np.diff([False, *line, False])).tolist()
        yield from (
            Window(row, start, height, stop - start) for start, stop in zip(edges[::2], edges[1::2], strict=True)
        )
        row += height


def _read(raster: Raster, planes: list[int], window: Window, parts: list[Window]) -> tuple[NDArray[Any], Flags | None]:
    """Stored values (plane, y, x) in these parts of the window, and the cells that the file holds, if not all."""
    stored = np.empty((len(planes), *window.shape), raster.dtype(planes[0]))
    held = np.zeros(window.shape, np.bool_)
    for copy in copies(raster.lattice):
        for part in (part & window & copy for part in parts):
            if part.size:
                raster.read(planes, part.shift(0, -copy.col), stored[part.inside(window)])
        if (part := window & copy).size:
            valid = raster.valid(planes, part.shift(0, -copy.col))
            if valid is None and part == window:
                return stored, None
            held[part.inside(window)] = True if valid is None else valid
    return stored, held


def _onto(flags: Flags, placement: Placement) -> Flags:
    """(observation, y, x) on the source's window to (observation, pixel)."""
    flags = np.ascontiguousarray(flags).reshape(len(flags), -1)
    return flags if placement.cells is None else sampling.gather(flags, placement.cells)


def _packing(band: Band, asset: Asset, own: tuple[float, float]) -> tuple[float, float]:
    """The recipe's scale and offset, or else the catalog's, or else the file's: only ever one of them."""
    if band.scale is not None:
        return band.scale, band.offset or 0.0
    scale, offset = asset.packing or own
    if band.offset is not None and offset not in (0, band.offset):
        raise InputError(
            f"{asset.href} is packed with its own offset ({offset:g}), and the recipe gives another without a scale. "
            "Give `scale` too, to replace the packing, or convert the unpacked band with an `expr`."
        )
    return scale, offset if band.offset is None else band.offset


def _stored_range(valid: tuple[float, float] | None, scale: float, offset: float) -> list[float]:
    if valid is None:
        return [-_LARGEST, _LARGEST]
    return sorted(float(np.clip((limit - offset) / scale, -_LARGEST, _LARGEST)) for limit in valid)


def _check_range(patch: Patch, expect: tuple[float, float], what: str) -> None:
    """Stop if the values look as if they were scaled in another way than the source says."""
    pixels = np.arange(0, patch.clear.shape[1], 1 + patch.clear.size // 20_000 if patch.clear.shape[1] > 64 else 1)
    sample = replace(
        patch,
        cells=(pixels if patch.cells is None else patch.cells[pixels]).astype(np.int32),
        clear=np.ascontiguousarray(patch.clear[:, pixels]),
        packing=np.array([*patch.packing[:2], -_LARGEST, _LARGEST, patch.packing[4]], np.float32),
    )
    values = np.empty(sample.clear.shape, np.float32)
    sample.decode(0, values)
    values = values[~np.isnan(values)]
    if np.count_nonzero((values < expect[0]) | (values > expect[1])) > values.size / 2:
        raise InputError(
            f"{what} holds values near {np.median(values):g}, where {expect[0]:g} to {expect[1]:g} was expected. "
            "Set the band's `scale`, `offset` and `nodata` to match the file."
        )
