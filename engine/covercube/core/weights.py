"""The exact fraction of each pixel that each zone covers. Found once a tile, it serves every period and layer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource
from numpy.typing import NDArray
from scipy.sparse import csr_array

from covercube.core.grid import Grid, Window

Geometries = NDArray[Any]

# In pixels. exactextract 0.3 can lose a whole pixel when an edge passes exactly through its corner.
_NUDGE = (1.1e-9, 0.7e-9)
_SLIVER = 1e-8
_MANY_VERTICES = 200


@dataclass(frozen=True)
class ZoneWeights:
    """`fractions` is sparse, (zone, pixel), with the tile's pixels counted along its rows. Zones may overlap."""

    fractions: Any

    def sums(self, image: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each zone's weighted sum of a (y, x) image, and its weight of pixels that are not NaN.

        Both add up across tiles; their ratio is then the zone's mean.
        """
        valid = ~np.isnan(image.ravel())
        return self.fractions @ np.where(valid, image.ravel(), 0), self.fractions @ valid

    def scaled(self, factors: NDArray[Any]) -> "ZoneWeights":
        """With each pixel's fractions multiplied by its value in a (y, x) image, such as its hectares."""
        fractions = self.fractions.copy()
        fractions.data *= factors.ravel()[fractions.indices]
        return ZoneWeights(fractions)


def zones_by_tile(
    geometries: Geometries, grid: Grid, tiles: Sequence[Window]
) -> Iterator[tuple[Window, NDArray[np.intp]]]:
    """Each tile that some zone touches, with the places of those zones. Geometries are in the grid's CRS."""
    index = shapely.STRtree(geometries)
    for tile in tiles:
        touching = index.query(grid.crop(tile).extent.geom, predicate="intersects")
        if touching.size:
            yield tile, np.sort(touching)


def zone_weights(geometries: Geometries, grid: Grid, tile: Window) -> ZoneWeights:
    """One row for each of these valid polygons, which are in the grid's CRS."""
    # Mending a catchment's whole outline again for every tile would take seconds each time.
    geometries, intricate = geometries.copy(), shapely.get_num_coordinates(geometries) > _MANY_VERTICES
    geometries[intricate] = shapely.intersection(geometries[intricate], grid.crop(tile.pad(2)).extent.geom)
    # Measured in pixels from the tile's corner, every grid is the north-up one that exactextract expects.
    a, b, c, d, e, f = (~grid.crop(tile).affine)[:6]
    outlines = shapely.transform(geometries, lambda points: points @ [[a, -d], [b, -e]] + [c, -f] + _NUDGE)
    bounds = 0, -tile.height, tile.width, 0
    features = [{"type": "Feature", "properties": {}, "geometry": _clipped(outline, bounds)} for outline in outlines]
    pixels = NumPyRasterSource(np.zeros(tile.shape, np.int8), *bounds)
    found = [zone["properties"] for zone in exact_extract(pixels, features, ["cell_id", "coverage"])]
    coverage, cells = (np.concatenate([zone[key] for zone in found]) for key in ("coverage", "cell_id"))
    starts = np.cumsum([0, *(len(zone["cell_id"]) for zone in found)])
    fractions = csr_array((np.where(coverage > _SLIVER, coverage, 0), cells, starts), (len(found), tile.size))
    fractions.eliminate_zeros()
    return ZoneWeights(fractions)


def _clipped(outline: Any, bounds: tuple[int, int, int, int]) -> dict[str, Any]:
    """The polygons inside the bounds, as GeoJSON. exactextract 0.3 crashes on a hole that touches them from outside."""
    parts = shapely.get_parts(shapely.make_valid(outline, method="structure") & shapely.box(*bounds))
    off_the_tile = shapely.box(-2, 1, -1, 2)  # it refuses an empty geometry
    return dict(shapely.MultiPolygon([part for part in parts if part.area > 0] or [off_the_tile]).__geo_interface__)
