"""Which pixels each zone covers, and how much of each, as runs. Found once, they serve every layer and period."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.access.pixels import in_pixels, on_grid, window_round
from covercube.core.areas import pixel_hectares
from covercube.core.grid import Grid, Window
from covercube.core.projection import project
from covercube.core.weights import Geometries, zone_weights, zones_by_tile

_BLOCK = 4096
_EQUAL_AREA = "EPSG:6933"


@dataclass(frozen=True)
class Patch:
    """Neighbouring zones, whole. `zones` are their places among all zones.

    `runs` are as `kernels.zonal` takes them, and count pixels along the rows of each of `windows` in turn.
    """

    zones: NDArray[np.intp]
    windows: tuple[Window, ...]
    runs: tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]

    @property
    def size(self) -> int:
        return sum(window.size for window in self.windows)

    @property
    def hectares(self) -> NDArray[np.float64]:
        """Each zone's area on the grid."""
        first, _, lengths, weights = self.runs
        owners = np.repeat(np.arange(len(self.zones)), np.diff(first))
        return np.bincount(owners, lengths * weights, len(self.zones)).astype(np.float64)


@dataclass(frozen=True)
class FindPatch:
    """The task that makes a Patch. `geometries` are those of `zones`, in the grid's CRS."""

    zones: NDArray[np.intp]
    geometries: Geometries
    grid: Grid

    def __call__(self) -> Patch:
        reach = window_round(in_pixels(self.geometries, self.grid)) & self.grid.window
        chunks = [cell & reach for cell in reach.cells(*self.grid.chunks)]
        windows, parts = list[Window](), [(np.empty(0, np.int64),) * 3 + (np.empty(0),)]
        for window, touching in zones_by_tile(self.geometries, self.grid, chunks):
            owners, starts, lengths, weights = _runs(self.geometries[touching], self.grid, window)
            parts.append((touching[owners], starts + sum(earlier.size for earlier in windows), lengths, weights))
            windows.append(window)
        owners, starts, lengths, weights = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owners, kind="stable")
        first = np.searchsorted(owners[order], np.arange(len(self.zones) + 1))
        return Patch(self.zones, tuple(windows), (first, starts[order], lengths[order], weights[order].astype("f4")))


def plan_patches(zones: Any, grid: Grid) -> list[FindPatch]:
    """One task for the zones whose middles share a block of the grid. A zone larger than a block is alone."""
    geometries, places, blocks = zones.geometry.to_numpy(), on_grid(zones, grid), defaultdict(list)
    bounds = shapely.bounds(in_pixels(geometries[places], grid))
    for place, (col, row, right, bottom) in zip(places, bounds, strict=True):
        large = max(right - col, bottom - row) > _BLOCK
        blocks[place if large else ((row + bottom) // (2 * _BLOCK), (col + right) // (2 * _BLOCK))].append(place)
    return [FindPatch(np.array(places), geometries[places], grid) for places in blocks.values()]


def zone_hectares(zones: Any, grid: Grid, patches: Sequence[Patch]) -> NDArray[np.float64]:
    """Each zone's whole area, with any part that lies off the grid."""
    geometries, extent, hectares = zones.geometry.to_numpy(), grid.geobox.extent.geom, np.zeros(len(zones))
    for patch in patches:
        hectares[patch.zones] = patch.hectares
    for place in np.flatnonzero(~shapely.covered_by(geometries, extent) & ~shapely.is_empty(geometries)):
        if not (beyond := geometries[place] - extent).is_empty:
            hectares[place] += project(beyond, grid.crs, _EQUAL_AREA).area / 10_000
    return hectares


def _runs(geometries: Geometries, grid: Grid, window: Window) -> tuple[NDArray[Any], ...]:
    """Each run's zone, first pixel, length and hectares a pixel. A run is wholly covered pixels, or one that is not."""
    fractions = zone_weights(geometries, grid, window).fractions
    pixels, covered = fractions.indices.astype(np.int64), fractions.data
    breaks = np.ones(len(pixels) + 1, bool)
    breaks[1:-1] = (np.diff(pixels) != 1) | (covered[1:] != covered[:-1]) | (pixels[1:] % window.width == 0)
    breaks[fractions.indptr] = True
    edges = np.flatnonzero(breaks)
    heads, lengths = edges[:-1], np.diff(edges)
    # Area changes so slowly along a row that the run's middle pixel stands for all of it.
    middles = np.divmod(pixels[heads] + lengths // 2, window.width)
    hectares = np.broadcast_to(pixel_hectares(grid, window), window.shape)[middles]
    return np.searchsorted(fractions.indptr, heads, "right") - 1, pixels[heads], lengths, covered[heads] * hectares
