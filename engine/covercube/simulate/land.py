"""What does not change from season to season: soils, trees and fences."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from covercube.core.grid import Grid
from covercube.simulate.noise import Image, smooth, stream

LAND_TYPES = {1: "Alluvial flats", 2: "Black-soil downs", 3: "Red earths", 4: "Sandy ridges"}
VEGETATION = {1: "Tussock grassland", 2: "Sparse grassland", 3: "Open woodland", 4: "Forest"}

_SAND = np.array([0, 35, 20, 55, 78], np.float32)
_PADDOCKS_ALONG_A_PROPERTY = 3


@dataclass(frozen=True)
class Land:
    """Images of the land type, of percent sand and tree cover, and of each pixel's paddock, counted from 0.

    `fences` holds each paddock's polygon, and `properties` the property that it belongs to.
    """

    types: NDArray[np.uint8]
    sand: Image
    trees: Image
    paddock: NDArray[np.intp]
    fences: NDArray[Any]
    properties: NDArray[np.intp]

    @staticmethod
    def draw(seed: int, grid: Grid, paddock_side: int) -> "Land":
        rng = stream(seed, "land")
        relief = smooth(rng, grid.shape, 1.2 * paddock_side) + 0.25 * smooth(rng, grid.shape, 0.25 * paddock_side)
        types = (1 + np.digitize(relief, np.quantile(relief, [0.2, 0.5, 0.8]))).astype(np.uint8)
        sand = np.clip(_SAND[types] + 5 * smooth(rng, grid.shape, 0.4 * paddock_side), 2, 98)
        stands = smooth(rng, grid.shape, 0.6 * paddock_side) + 0.3 * smooth(rng, grid.shape, 0.12 * paddock_side)
        canopy = np.array([0, 25, 60], np.float32)[np.digitize(stands, np.quantile(stands, [0.86, 0.94]))]
        trees = canopy * np.clip(1 + 0.12 * smooth(rng, grid.shape, 1.5), 0.65, 1.4)
        return Land(types, sand, trees, *_fence(rng, grid, paddock_side))

    def vegetation(self, trees: Image) -> NDArray[np.uint8]:
        """The VEGETATION class of each pixel under this tree cover."""
        return np.select([trees > 37, trees > 15, self.types > 2], [4, 3, 2], 1).astype(np.uint8)


def _fence(rng: np.random.Generator, grid: Grid, side: int) -> tuple[NDArray[np.intp], NDArray[Any], NDArray[np.intp]]:
    """Paddocks are the cells round jittered points, and a property is a block of them."""
    rows, cols = (max(2, round(length / side)) for length in grid.shape)
    places = np.indices((rows, cols)).reshape(2, -1).T
    centres = (places + rng.uniform(0.2, 0.8, places.shape)) * np.divide(grid.shape, (rows, cols))
    pixels = np.indices(grid.shape).reshape(2, -1).T + 0.5
    paddock = np.asarray(KDTree(centres).query(pixels)[1]).reshape(grid.shape)
    extent = grid.geobox.extent.geom
    points = shapely.multipoints([grid.transform @ (col, row) for row, col in centres])
    cells = shapely.get_parts(shapely.voronoi_polygons(points, extend_to=extent, ordered=True))
    properties = np.unique(places // _PADDOCKS_ALONG_A_PROPERTY, axis=0, return_inverse=True)[1]
    return paddock, shapely.intersection(cells, extent), properties
