"""Reads a scene onto a window of the grid: its masks first, then only the blocks that they leave in use."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core import spares
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.location import is_local
from covercube.core.threads import shared_pool
from covercube.kernels import sampling
from covercube.sources import cogs
from covercube.sources.access import patiently
from covercube.sources.blocks import Wanted, read_window
from covercube.sources.masks import clear_cells
from covercube.sources.opening import open_asset
from covercube.sources.placing import OwnCells, Placement, Placer, copies
from covercube.sources.rasters import Raster
from covercube.sources.scene import Asset, Lattice, Scene, mask_key
from covercube.sources.section import Band, Mask, Source

Flags = NDArray[np.bool_]

_REQUESTS = 64  # remote reads mostly wait, so many go at once
_LARGEST = 9e36  # NetCDF's default fill and the float minimum that GIS use as nodata both lie beyond
_USUAL_GAPS: dict[str, tuple[float, ...]] = {  # for a file that names none
    "int16": (-9999, -(2**15)),
    "int32": (-9999, -(2**31)),
    "uint16": (2**16 - 1,),
    "float32": (-9999,),
    "float64": (-9999,),
}


@dataclass(frozen=True)
class Patch:
    """One band of one scene, on a `part` of the tile and still in its stored type; see `sampling.decode`."""

    stored: NDArray[Any]
    part: Window
    clear: Flags
    packing: NDArray[np.float32]

    def decode(self, first: int, out: NDArray[np.float32]) -> None:
        """Physical values, or NaN, for the tile's rows from `first` on, into `out` (observation, y, x)."""
        sampling.decode(self.stored, self.part[:2], self.clear, first, self.packing, out)


def read_scenes(
    scenes: Sequence[Scene],
    sources: Mapping[str, Source],
    bands: Mapping[str, Sequence[str]],
    placer: Placer | OwnCells,
    wanted: Flags,
    run: str,
) -> list[dict[str, Patch]]:
    """The named stored bands of each scene, at the `wanted` pixels. A scene with nothing clear gives none.

    Reads with the same `run` share headers and blocks. No others do: a worker outlives a run, and a file may be
    replaced without its catalog saying so.
    """
    remote = any(not is_local(asset.href) for scene in scenes for asset in scene.assets.values())
    each: Any = shared_pool("read", _REQUESTS).map if remote else map
    readers = [_Reader(scene, sources[scene.source], placer, wanted, run) for scene in scenes]
    masked = each(_Reader.apply_masks, readers)
    for scene in scenes if remote else ():
        _send_for_headers(scene, sources[scene.source], bands[scene.source], run)
    # `each` starts on a scene's bands as soon as its masks, and those of the scenes before it, are in.
    reads = (
        partial(reader.read_file, names)
        for reader, seen in zip(readers, masked, strict=True)
        if seen
        for names in _by_file(reader.scene, bands[reader.scene.source])
    )
    list(each(call, reads))
    return [reader.patches for reader in readers]


def _send_for_headers(scene: Scene, source: Source, bands: Sequence[str], run: str) -> None:
    """The bands' headers travel while the masks do. A fault is left for the band's own read to meet."""
    for asset in (scene.assets[band] for band in bands if source.mask):
        if asset.variable is None:
            shared_pool("read", _REQUESTS).submit(cogs.find, asset, source, run)


def _by_file(scene: Scene, bands: Sequence[str]) -> list[list[str]]:
    """Bands of one file are read while it is open, since their pixels may be stored together."""
    files = defaultdict(list)
    for band in bands:
        files[scene.assets[band].href, scene.assets[band].variable].append(band)
    return list(files.values())


class _Reader:
    """A scene's bands mostly lie on one lattice, so what depends only on that is worked out once."""

    def __init__(self, scene: Scene, source: Source, placer: Placer | OwnCells, wanted: Flags, run: str) -> None:
        self.scene, self._source, self._placer, self._run = scene, source, placer, run
        self.patches: dict[str, Patch] = {}
        self._clear = spares.empty((len(scene.observations), *wanted.shape), np.bool_)
        self._clear[:] = wanted
        self._wanted: dict[tuple[Lattice, tuple[int, int]], Wanted] = {}
        self._held: dict[Lattice, tuple[Flags | None, Flags]] = {}

    def apply_masks(self) -> bool:
        """True if any pixel is left."""
        for index, mask in enumerate(self._source.mask):
            if self._clear.any():
                asset = self.scene.assets[mask_key(index)]
                self._clear &= patiently(asset.href, self._source.access, partial(self._mask, asset, mask))
                self._wanted.clear()
        return bool(self._clear.any())

    def read_file(self, names: list[str]) -> None:
        """These bands share one file."""
        asset = self.scene.assets[names[0]]

        def read() -> None:
            with open_asset(asset, self._source, self._run) as raster:
                self.patches.update({name: self._band(raster, name) for name in names})

        patiently(asset.href, self._source.access, read)

    def _planes(self, index: int) -> list[int]:
        return [index - 1 if each.place is None else each.place for each in self.scene.observations]

    def _mask(self, asset: Asset, mask: Mask) -> Flags:
        with open_asset(asset, self._source, self._run) as raster:
            planes, placement = self._planes(mask.index), self._placer.place(raster.lattice)
            cells, blocks = placement.on(raster.lattice), None if mask.buffer else self._blocks(raster, placement)
            wide = cells.pad(mask.buffer)
            stored, held = read_window(raster, (self._run, asset), planes, wide, blocks)
            nodata: tuple[float, ...] = mask.nodata or (*raster.nodata(planes[0]), *asset.nodata)
        return self._spread(clear_cells(stored, mask, nodata, held)[cells.inside(wide)], cells, placement)

    def _band(self, raster: Raster, name: str) -> Patch:
        band, asset = self._source.bands[name], self.scene.assets[name]
        planes, placement = self._planes(band.index), self._placer.place(raster.lattice)
        cells = placement.on(raster.lattice)
        stored, held = read_window(raster, (self._run, asset), planes, cells, self._blocks(raster, placement))
        clear = self._clear_within(held, raster.lattice, placement)
        scale, offset = _packing(band, asset, raster.packing(planes[0]))
        low, high = _stored_range(band.valid, scale, offset)
        marks = {*band.nodata, *raster.nodata(planes[0]), *asset.nodata}
        if not (marks or band.valid) and raster.packing(planes[0]) == (1, 0):  # a packed file uses every code
            marks = {*_USUAL_GAPS.get(stored.dtype.name, ())}
        gap, *others = sorted(mark for mark in marks if abs(mark) < _LARGEST) or [np.nan]
        for other in others:
            clear = clear & self._spread(stored != other, cells, placement)
        stored, part = self._onto(stored, cells, placement)  # now, while the window is in the cache
        patch = Patch(stored, part, clear, np.array([scale, offset, low, high, gap], np.float32))
        if band.expect:
            _check_range(patch, band.expect, f"sources.{self.scene.source}.bands.{name}: {asset.href}")
        return patch

    def _blocks(self, raster: Raster, placement: Placement) -> Wanted | None:
        lattice = raster.lattice
        if len(copies(lattice)) > 1 or (raster.block[0] >= lattice.shape[0] and raster.block[1] >= lattice.shape[1]):
            return None
        if (key := (lattice, raster.block)) not in self._wanted:
            self._wanted[key] = Wanted.under(self._clear, placement, raster)
        return self._wanted[key]

    def _clear_within(self, held: Flags | None, lattice: Lattice, placement: Placement) -> Flags:
        """The clear pixels that lie on cells which the file holds."""
        if held is None and placement.shown is None:
            return self._clear
        known = self._held.get(lattice)
        if known is None or known[0] is not held:
            clear = self._clear
            if held is not None:
                clear = clear & self._spread(held[None].repeat(len(clear), axis=0), placement.on(lattice), placement)
            known = self._held[lattice] = held, clear if placement.shown is None else clear & placement.shown
        return known[1]

    def _onto(self, values: NDArray[Any], cells: Window, placement: Placement) -> tuple[NDArray[Any], Window]:
        """From the source's `cells` to a part of the tile, right at least where it is clear."""
        values = np.ascontiguousarray(values)
        if placement.cells is None:
            return values, cells.shift(-placement.window.row, -placement.window.col)
        placed = spares.empty(self._clear.shape, values.dtype)
        flat, clear, out = (array.reshape(len(values), -1) for array in (values, self._clear, placed))
        sampling.gather(flat, placement.cells, clear, out)
        return placed, Window(0, 0, *placed.shape[1:])

    def _spread(self, flags: Flags, cells: Window, placement: Placement) -> Flags:
        """As `_onto`, but over the whole tile, and False beyond the file."""
        (flags, part), tile = self._onto(flags, cells, placement), Window(0, 0, *self._clear.shape[1:])
        if part == tile:
            return flags
        whole = np.zeros_like(self._clear)
        whole[part.inside(tile)] = flags
        return whole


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
    return sorted(min(max((limit - offset) / scale, -_LARGEST), _LARGEST) for limit in valid)


def _check_range(patch: Patch, expect: tuple[float, float], what: str) -> None:
    """Stop if the values look as if they were scaled in another way than the source says."""
    (scale, offset, _, _, gap), clear = patch.packing, patch.clear[patch.part.inside(Window(0, 0, 0, 0))]
    every = 1 + math.isqrt(clear.size // 20_000)
    stored = patch.stored[:, ::every, ::every][clear[:, ::every, ::every]].astype(np.float64)
    stored = stored[abs(stored) <= _LARGEST].astype(np.float32)
    values = stored[stored != gap] * scale + offset
    if np.count_nonzero((values < expect[0]) | (values > expect[1])) > values.size / 2:
        raise InputError(
            f"{what} holds values near {np.median(values):g}, where {expect[0]:g} to {expect[1]:g} was expected. "
            "Set the band's `scale`, `offset` and `nodata` to match the file."
        )
