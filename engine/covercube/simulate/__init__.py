"""A seeded grazing landscape whose truth is known, as arrays or as files in the formats of the real archives."""

from covercube.simulate.archive import write
from covercube.simulate.land import LAND_TYPES, VEGETATION, Land
from covercube.simulate.landsat import Ground, landsat_grid, write_catalog, write_scene
from covercube.simulate.landscape import Landscape, Season

__all__ = [
    "LAND_TYPES",
    "VEGETATION",
    "Ground",
    "Land",
    "Landscape",
    "Season",
    "landsat_grid",
    "write",
    "write_catalog",
    "write_scene",
]
