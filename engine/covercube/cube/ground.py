"""The cube's grid, and the tiles of it that hold some of the area."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.projection import LONLAT, in_degrees, locate, project, same_crs
from covercube.core.vectors import burn
from covercube.cube.section import Cube
from covercube.sources.discovery import Feed
from covercube.sources.placing import fineness
from covercube.sources.scene import Lattice
from covercube.sources.stac import Bounds

LONGEST_SIDE = 1_000_000
MOST_TILES = 250_000
_HAIR = 1e-3  # of a pixel: an edge this close to a pixel's edge is on it


@dataclass(frozen=True)
class Clip:
    """The part of one tile that is in the area, in pixel coordinates; None stands for all of it."""

    tile: Window
    outline: Any = None

    def mask(self) -> NDArray[np.bool_]:
        """The pixels that the area touches, so that a paddock's edge has values."""
        if self.outline is None:
            return np.ones(self.tile.shape, np.bool_)
        pixels = Grid(LONLAT, Affine.identity(), self.tile.shape).crop(self.tile)
        return np.asarray(burn([self.outline], [1], pixels, all_touched=True) == 1)


@dataclass(frozen=True)
class Ground:
    grid: Grid
    clips: Mapping[Window, Clip]

    @property
    def tiles(self) -> tuple[Window, ...]:
        return tuple(self.clips)


def search_bounds(cube: Cube) -> Bounds | None:
    """The area in degrees, with room for the pixels round its edge and for a grid that is turned against it."""
    if cube.area is None:
        return None
    area = cube.area.geometry(LONLAT)
    west, south, east, north = area.bounds
    split = west < -170 and east > 170 and not area.intersects(shapely.box(-1, -90, 1, 90))
    if split or west < 180 < east < west + 180:
        raise InputError("area: it crosses the antimeridian. Make one cube for each side of 180 degrees.")
    if cube.area.bounds and cube.grid.crs:
        west, south, east, north = project(cube.area.geometry(cube.grid.crs).envelope, cube.grid.crs, LONLAT).bounds
    west, east = (west - 360, east - 360) if west >= 180 else (west, east)
    margin = 0.05
    return max(west - margin, -180), max(south - margin, -90), min(east + margin, 180), min(north + margin, 90)


def choose_ground(cube: Cube, feeds: Sequence[Feed], fixed: Grid | None) -> Ground:
    """`fixed` is the grid of a published cube with these same settings, which new scenes must not move."""
    grid = fixed or _grid(cube, feeds)
    if max(grid.shape) > LONGEST_SIDE or grid.tile_count > MOST_TILES:
        raise InputError(
            f"grid: {grid.shape[1]:,} x {grid.shape[0]:,} pixels is past the limit of {LONGEST_SIDE:,} a side and "
            f"{MOST_TILES:,} tiles. Check that `resolution` is in the units of the CRS, or cube a smaller area."
        )
    if cube.area is None or cube.area.path is None:
        return Ground(grid, {tile: Clip(tile) for tile in grid.tiles})
    outline = shapely.affinity.affine_transform(cube.area.geometry(grid.crs), (~grid.transform).to_shapely())
    return Ground(grid, {clip.tile: clip for clip in _clips(outline, grid.window, grid.tile)})


def _clips(outline: Any, window: Window, tile: int) -> list[Clip]:
    """Halves the outline until the parts are tiles, so that each vertex is handled only a few times."""
    box = shapely.box(window.col, window.row, window.col + window.width, window.row + window.height)
    part = outline.intersection(box)
    if part.area < _HAIR**2:
        return []
    rows, cols = -(-window.height // tile), -(-window.width // tile)
    if part.area >= window.size - _HAIR:
        return [Clip(each) for each in window.split(tile)]
    if rows == cols == 1:
        inner = part.buffer(-_HAIR, join_style="bevel")  # so that it does not touch the pixels beyond a shared edge
        return [Clip(window, part if inner.is_empty else inner)]
    height, width = (rows // 2 * tile, window.width) if rows > cols else (window.height, cols // 2 * tile)
    first = Window(window.row, window.col, height, width)
    second = window.shift(height % window.height, width % window.width) & window
    return sorted(
        [*_clips(part, first, tile), *_clips(part, second, tile)], key=lambda clip: (clip.tile.row, clip.tile.col)
    )


def _grid(cube: Cube, feeds: Sequence[Feed]) -> Grid:
    """What the recipe leaves open comes from the first source of local files, or else from the first source."""
    found = [feed for feed in feeds if feed.lattice]
    order = list(cube.sources)
    model = min(found, key=lambda feed: (not feed.local, order.index(feed.name)), default=None)
    lattice, settings = model.lattice if model else None, cube.grid
    crs = settings.crs or (lattice and lattice.crs)
    if not crs or not (model or (cube.area and settings.resolution)):
        raise InputError(
            f"'{feeds[0].name}' has no scene for this area and these dates. "
            "Check `area`, `time` and the source's filters."
            if feeds
            else "No source gives a grid. Give `area`, `grid.crs` and `grid.resolution`."
        )
    if settings.resolution and in_degrees(crs) and settings.resolution > 20:
        raise InputError(
            f"grid.resolution: {settings.resolution:g} would be degrees in this CRS. Give a projected `grid.crs`."
        )
    bounds = cube.area.geometry(crs).bounds if cube.area else _extent(model, crs)
    pixel = _pixel(crs, settings.resolution, lattice, bounds)
    if cube.area and cube.area.bounds and same_crs(cube.area.crs or LONLAT, crs) and settings.resolution:
        sides = np.array([bounds[2] - bounds[0], bounds[3] - bounds[1]]) / settings.resolution
        if np.allclose(sides, sides.round(), rtol=0, atol=_HAIR):  # the user has given the very pixels
            pixel = Affine(settings.resolution, 0, bounds[0], 0, -settings.resolution, bounds[3])
    (left, top), (right, bottom) = ~pixel @ (bounds[0], bounds[3]), ~pixel @ (bounds[2], bounds[1])
    col, row = math.floor(left + _HAIR), math.floor(top + _HAIR)
    shape = max(1, math.ceil(bottom - _HAIR) - row), max(1, math.ceil(right - _HAIR) - col)
    return Grid(crs, pixel @ Affine.translation(col, row), shape, settings.tile)


def _extent(feed: Feed | None, crs: str) -> Bounds:
    extents = dict.fromkeys(scene.extent for scene in (feed.scenes if feed else ()))
    boxes = [project(shapely.box(*extent.bounds), extent.crs, crs) for extent in extents]
    west, south, east, north = shapely.total_bounds(boxes).tolist()
    if not math.isfinite(west + south + east + north):
        raise InputError("The first source reaches beyond what `grid.crs` can show. Give an `area`.")
    if in_degrees(crs) and east > 181:  # a 0 to 360 axis; the reader turns the cells to match
        turn = 360 if west > 179 else 180 if east - west > 359.99 else 0
        west, east = west - turn, east - turn
    return west, south, east, north


def _pixel(crs: str, resolution: float | None, lattice: Lattice | None, bounds: Bounds) -> Affine:
    """One north-up pixel of the grid: the source's own if it fits, so that nothing is shifted."""
    if lattice and same_crs(crs, lattice.crs) and lattice.transform.is_rectilinear:
        own, (height, width) = lattice.transform, lattice.shape
        across, down = abs(own.a), abs(own.e)
        if resolution is None or np.allclose([across, down], resolution, rtol=1e-9):
            return Affine(across, 0, min(own.c, own.c + own.a * width), 0, -down, max(own.f, own.f + own.e * height))
    if resolution is None and lattice:
        trial = 0.001 if in_degrees(crs) else 100.0
        probe = Grid(crs, Affine(trial, 0, (bounds[0] + bounds[2]) / 2, 0, -trial, (bounds[1] + bounds[3]) / 2), (1, 1))
        resolution = float(f"{trial / fineness(lattice, probe):.2g}")
    if not (resolution and math.isfinite(resolution)):
        raise InputError(
            "area: it lies where the first source cannot be. Check its coordinates, or give `grid.resolution`."
        )
    return Affine.scale(resolution, -resolution)


def tile_boxes(grid: Grid, tiles: Sequence[Window], crs: str) -> NDArray[np.float64]:
    """(tile, 4): the bounds of each tile's pixel centres in another CRS, or NaN where that CRS cannot show it."""
    row, col, height, width = np.array([(t.row, t.col, t.height, t.width) for t in tiles], float).T[:, :, None]
    down, across = np.indices((9, 9)).reshape(2, 1, -1) / 8
    x, y = locate(grid, col + 0.5 + across * (width - 1), row + 0.5 + down * (height - 1), crs)
    low = np.stack([np.fmin.reduce(x, axis=1), np.fmin.reduce(y, axis=1)], axis=1)
    high = np.stack([np.fmax.reduce(x, axis=1), np.fmax.reduce(y, axis=1)], axis=1)
    bulge = 0 if same_crs(grid.crs, crs) else 0.002 * (high - low)  # edges curve between the points taken
    return np.concatenate([low - bulge, high + bulge], axis=1)
