"""Plans the layers that are made from sources. Layers that read the same scenes share their tasks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from covercube.core.digest import fingerprint
from covercube.core.grid import Grid, Window
from covercube.core.periods import Period
from covercube.core.projection import in_degrees
from covercube.cube.composite import Composite
from covercube.cube.finish import HALOS, Finish, Terrain
from covercube.cube.ground import Clip, Ground, tile_boxes
from covercube.cube.products import AMOUNTS, Product
from covercube.cube.resample import Painter, Resample
from covercube.cube.timeline import by_period
from covercube.sources.discovery import Feed
from covercube.sources.placing import facing, fineness
from covercube.sources.scene import Lattice, Scene
from covercube.store import Draft, Layout, Piece, Variable

_NEAR = 1.5  # a source within this ratio of the grid's resolution is not resampled


class Reach:
    """Which of a grid's tiles each scene falls on."""

    def __init__(self, grid: Grid, tiles: Sequence[Window]) -> None:
        self._grid, self._tiles = grid, tiles
        self._boxes: dict[str, NDArray[np.float64]] = {}

    def __call__(self, scenes: Sequence[Scene]) -> NDArray[np.bool_]:
        """(tile, scene)"""
        hits = np.zeros((len(self._tiles), len(scenes)), np.bool_)
        for crs in {scene.extent.crs for scene in scenes}:
            if crs not in self._boxes:
                self._boxes[crs] = tile_boxes(self._grid, self._tiles, crs).T[:, :, None]
            columns = [place for place, scene in enumerate(scenes) if scene.extent.crs == crs]
            west, south, east, north = np.array([scenes[place].extent.bounds for place in columns]).T
            left, bottom, right, top = self._boxes[crs]
            for turn in (-360, 0, 360) if in_degrees(crs) else (0,):
                hits[:, columns] |= (left <= east + turn) & (right >= west + turn) & (bottom <= north) & (top >= south)
        return hits


@dataclass(frozen=True)
class Group:
    """Products with the same feeds, months and resampling.

    Scenes at or finer than the grid's resolution are composited straight onto its tiles. Coarser ones, and
    all NetCDF and Zarr grids, are first composited on their own lattice in a staging store. That reads each
    file once, and a file that grows leaves the tiles of its unchanged periods alone.

    `run` is new for each plan. `kept` holds the published steps whose inputs are no longer there; they keep
    their values.
    """

    feeds: Sequence[Feed]
    products: Sequence[Product]
    ground: Ground
    periods: Sequence[Period]
    run: str
    kept: frozenset[int] = frozenset()

    @property
    def static(self) -> bool:
        return self.products[0].variables[0].static

    @cached_property
    def scenes(self) -> list[list[Scene]]:
        """Those of each step."""
        if self.static:
            return [[scene for feed in self.feeds for scene in feed.scenes]]
        return by_period(self.feeds, self.periods, self.products[0].months)

    def observations(self, step: int) -> int:
        return sum(len(scene.observations) for scene in self.scenes[step])

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.ground.grid, self._wide_tiles)

    def reaching(self, scenes: Sequence[Scene]) -> list[Scene]:
        """Those that fall on any tile."""
        return [scenes[place] for place in np.flatnonzero(self.reach(scenes).any(axis=0)).tolist()]

    @cached_property
    def staging(self) -> Layout | None:
        gridded = any(feed.source.grids for feed in self.feeds)
        if self._lattice is None or not (gridded or self._resampling == "bilinear" or self._fineness < 1 / _NEAR):
            return None
        windows = [window for window in self._under_tiles if window.size]
        row, col = min((each.row for each in windows), default=0), min((each.col for each in windows), default=0)
        height = max((each.row + each.height - row for each in windows), default=1)
        width = max((each.col + each.width - col for each in windows), default=1)
        transform = self._lattice.transform @ Affine.translation(col, row)
        grid = Grid(self._lattice.crs, transform, (height, width), self.ground.grid.tile)
        tiles = dict.fromkeys(tile for window in windows for tile in _tiles_under(grid, window.shift(-row, -col)))
        variables = (
            variable
            if variable is product.count
            else Variable(variable.name, static=self.static, definition=variable.definition)
            for product in self.products
            for variable in product.outputs
        )
        return Layout(grid, tuple(tiles), tuple(self.periods), tuple(variables))

    def staged_pieces(self, staged: Draft) -> Iterator[Piece]:
        layout = staged.layout
        reach = Reach(layout.grid, layout.tiles)
        for step, tile, inputs, composite in self._composites(layout.grid, layout.tiles, reach, staged):
            variables = [staged.array(v.name).variable for product in composite.products for v in product.outputs]
            yield Piece(list(inputs), [step], tile, inputs, Finish(composite, Clip(tile), step, variables, {}))

    def pieces(self, draft: Draft, staged: Draft | None) -> Iterator[Piece]:
        if staged is None:
            for step, tile, inputs, composite in self._composites(
                self.ground.grid, self.ground.tiles, self.reach, draft
            ):
                yield self._piece(step, tile, inputs, replace(composite, zoom=self._zoom), composite.products)
            return
        own = staged.layout.grid
        col, row = (round(value) for value in (~own.transform @ (self._lattice or own).transform) @ (0, 0))
        under = [_tiles_under(own, window.shift(row, col)) for window in self._under_tiles]
        arrays = {variable.name: staged.array(variable.name) for variable in staged.layout.variables}
        for step in self._steps:
            paint = Resample(self.ground.grid, self.products, arrays, step, self._resampling == "bilinear", self._zoom)
            for tile, parts in zip(self.ground.tiles, under, strict=True):
                inputs = {name: " ".join(staged.digest(name, step, part) for part in parts) for name in arrays}
                yield self._piece(step, tile, inputs, paint, self.products)

    @property
    def _steps(self) -> list[int]:
        return [step for step in range(len(self.scenes)) if step not in self.kept]

    @property
    def _wide_tiles(self) -> list[Window]:
        return [tile.pad(HALOS[self.products[0].layer.terrain] + (self._zoom > 1)) for tile in self.ground.tiles]

    @cached_property
    def _lattice(self) -> Lattice | None:
        """The finest of the pooled sources'."""
        grid = self.ground.grid
        lattices = [facing(feed.lattice, grid) for feed in self.feeds if feed.lattice]
        return max(lattices, key=lambda lattice: round(fineness(lattice, grid), 3), default=None)

    @cached_property
    def _fineness(self) -> float:
        return float(np.nan_to_num(fineness(self._lattice, self.ground.grid), nan=1.0)) if self._lattice else 1.0

    @property
    def _resampling(self) -> str:
        product = self.products[0]
        if product.layer.resampling:
            return product.layer.resampling
        if self._fineness > _NEAR:
            return "average"
        smooth = product.layer.terrain or (self._fineness < 1 / _NEAR and not product.categorical)
        return "bilinear" if smooth else "nearest"

    @cached_property
    def _zoom(self) -> int:
        """Samples a side for each pixel: one a source cell, or more where cells straddle few pixels."""
        if self._resampling not in ("average", "mode"):
            return 1
        whole = abs(self._fineness - round(self._fineness)) < 0.01 and self._fineness > _NEAR
        return round(self._fineness) if whole else max(2, math.ceil(self._fineness * (2 if self._fineness < 4 else 1)))

    @cached_property
    def _under_tiles(self) -> list[Window]:
        """The cells of the source's lattice that each tile needs."""
        if self._lattice is None:
            return []
        west, south, east, north = tile_boxes(self.ground.grid, self._wide_tiles, self._lattice.crs).T
        cols, rows = np.floor(
            ~self._lattice.transform @ (np.stack([west, west, east, east]), np.stack([south, north] * 2))
        )
        corners = np.stack(
            [rows.min(axis=0), cols.min(axis=0), np.ptp(rows, axis=0) + 1, np.ptp(cols, axis=0) + 1], axis=1
        )
        return [
            Window(0, 0, 0, 0) if np.isnan(each).any() else Window(*each.astype(int).tolist()).pad(1)
            for each in corners
        ]

    def _composites(
        self, grid: Grid, tiles: Sequence[Window], reach: Reach, draft: Draft
    ) -> Iterator[tuple[int, Window, dict[str, str], Composite]]:
        """For each step and tile: the inputs of each variable, and a task for the products that are out of date."""
        sources = {feed.name: feed.source for feed in self.feeds}
        # Two rows at a time, so that most of a tile's neighbours come while its edge blocks are still on the shelf.
        order = sorted(range(len(tiles)), key=lambda n: (tiles[n].row // (2 * grid.tile), tiles[n].col, tiles[n].row))
        for step in self._steps:
            scenes = self.scenes[step]
            identities = [[self._identity(scene, product) for scene in scenes] for product in self.products]
            for tile, hits in zip((tiles[n] for n in order), reach(scenes)[order], strict=True):
                places, inputs, stale = np.flatnonzero(hits).tolist(), dict[str, str](), []
                for product, each in zip(self.products, identities, strict=True):
                    key = fingerprint(" ".join(sorted(each[place] for place in places)))
                    inputs |= {variable.name: key for variable in product.outputs}
                    if not all(draft.is_current(variable.name, step, tile, key) for variable in product.outputs):
                        stale.append(product)
                period = None if self.static else self.periods[step]
                own = [scenes[place] for place in places]
                yield step, tile, inputs, Composite(grid, sources, stale, own, period, self.run)

    def _identity(self, scene: Scene, product: Product) -> str:
        source = next(feed.source for feed in self.feeds if feed.name == scene.source)
        durations = [str(each.end) for each in scene.observations] if product.reduce in AMOUNTS else []
        return scene.identity(source.stored(product.origins[scene.source])) + "".join(durations)

    def _piece(
        self, step: int, tile: Window, inputs: Mapping[str, str], paint: Painter, products: Sequence[Product]
    ) -> Piece:
        if kind := self.products[0].layer.terrain:
            paint = Terrain(paint, self.ground.grid, kind)
        variables = [variable for product in products for variable in product.outputs]
        valid = {v.name: product.layer.valid for product in products for v in product.variables if product.layer.valid}
        return Piece(list(inputs), [step], tile, inputs, Finish(paint, self.ground.clips[tile], step, variables, valid))


def _tiles_under(grid: Grid, window: Window) -> list[Window]:
    return [cell & grid.window for cell in (window & grid.window).cells(grid.tile, grid.tile)]


def group_key(feeds: Sequence[Feed], product: Product) -> tuple[object, ...]:
    layer = product.layer
    return *map(id, feeds), product.months, product.categorical, layer.resampling, layer.terrain
