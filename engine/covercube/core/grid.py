"""The output grid, and its division into tiles and chunks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from affine import Affine

if TYPE_CHECKING:
    from odc.geo.geobox import GeoBox

TILE = 1024
CHUNK = 512


class Window(NamedTuple):
    """A rectangle of pixels. It may reach past the grid's edges."""

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def size(self) -> int:
        return self.height * self.width

    def pad(self, halo: int) -> "Window":
        return Window(self.row - halo, self.col - halo, self.height + 2 * halo, self.width + 2 * halo)

    def shift(self, rows: int, cols: int) -> "Window":
        return Window(self.row + rows, self.col + cols, self.height, self.width)

    def zoom(self, factor: int) -> "Window":
        """The same ground on a grid whose pixels are `factor` times smaller."""
        return Window(self.row * factor, self.col * factor, self.height * factor, self.width * factor)

    def __and__(self, other: "Window") -> "Window":
        """The overlap, which has size 0 if there is none."""
        row, col = max(self.row, other.row), max(self.col, other.col)
        bottom = min(self.row + self.height, other.row + other.height)
        right = min(self.col + self.width, other.col + other.width)
        return Window(row, col, max(0, bottom - row), max(0, right - col))

    def inside(self, outer: "Window") -> tuple[Any, slice, slice]:
        """The index that cuts this window from an array whose last two axes cover `outer`."""
        row, col = self.row - outer.row, self.col - outer.col
        return ..., slice(row, row + self.height), slice(col, col + self.width)

    def cells(self, height: int, width: int) -> Iterator["Window"]:
        """The whole cells that this window touches, in a lattice of such cells from pixel (0, 0)."""
        if self.size:
            for row in range(self.row - self.row % height, self.row + self.height, height):
                for col in range(self.col - self.col % width, self.col + self.width, width):
                    yield Window(row, col, height, width)

    def split(self, size: int) -> list["Window"]:
        """This window, cut along a lattice of squares from pixel (0, 0)."""
        return [cell & self for cell in self.cells(size, size)]


@dataclass(frozen=True)
class Grid:
    """A raster grid. A task computes one tile, which is a whole number of stored chunks."""

    crs: str
    transform: Affine
    shape: tuple[int, int]
    tile: int = TILE

    @property
    def geobox(self) -> "GeoBox":
        return self.crop(self.window)

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def chunks(self) -> tuple[int, int]:
        side = CHUNK if self.tile % CHUNK == 0 else self.tile
        return min(side, self.shape[0]), min(side, self.shape[1])

    @property
    def tiles(self) -> list[Window]:
        return self.window.split(self.tile)

    @property
    def tile_count(self) -> int:
        return -(-self.shape[0] // self.tile) * -(-self.shape[1] // self.tile)

    def tile_index(self, tile: Window) -> int:
        """A tile's place in `tiles`."""
        return tile.row // self.tile * -(-self.shape[1] // self.tile) + tile.col // self.tile

    def crop(self, window: Window) -> "GeoBox":
        from odc.geo.geobox import GeoBox  # it imports Dask, which a query does not need

        return GeoBox(window.shape, self.transform @ Affine.translation(window.col, window.row), self.crs)

    def zoom(self, factor: int) -> "Grid":
        """The same ground with pixels `factor` times smaller."""
        transform = self.transform @ Affine.scale(1 / factor)
        return replace(self, transform=transform, shape=self.window.zoom(factor).shape)

    def to_json(self) -> dict[str, Any]:
        return {"crs": self.crs, "transform": self.transform[:6], "shape": self.shape, "tile": self.tile}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Grid":
        height, width = fields["shape"]
        return Grid(fields["crs"], Affine(*fields["transform"]), (height, width), fields["tile"])
