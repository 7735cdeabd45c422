"""What discovery finds: scenes, with their assets, their times and their place."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from affine import Affine

from covercube.core.digest import fingerprint


class Lattice(NamedTuple):
    """A raster's own pixels."""

    crs: str
    transform: Affine
    shape: tuple[int, int]


class Extent(NamedTuple):
    crs: str
    bounds: tuple[float, float, float, float]

    @staticmethod
    def of(lattice: Lattice) -> "Extent":
        height, width = lattice.shape
        x, y = zip(*(lattice.transform @ (col, row) for col in (0, width) for row in (0, height)), strict=True)
        return Extent(lattice.crs, (min(x), min(y), max(x), max(y)))


class Asset(NamedTuple):
    """One band or mask of a scene. `version` changes when the file does.

    `variable` names it in a NetCDF or Zarr file. `packing` is the scale and offset that a catalog declares.
    """

    href: str
    version: str = ""
    variable: str | None = None
    packing: tuple[float, float] | None = None
    nodata: tuple[float, ...] = ()
    units: str | None = None
    itemsize: int = 4


class Observation(NamedTuple):
    """One image in time, from `start` up to `end`, which is None for an instant.

    `place` is its position, from 0, in a file that holds many times.
    """

    start: datetime
    end: datetime | None = None
    place: int | None = None


TIMELESS = Observation(datetime.min)


@dataclass(frozen=True, slots=True)
class Scene:
    """Assets that belong together, by band name or `mask_key`. A NetCDF file is a scene of many observations."""

    source: str
    id: str
    assets: Mapping[str, Asset]
    observations: tuple[Observation, ...]
    extent: Extent
    lattice: Lattice | None = None
    platform: str = ""

    def select(self, wanted: Callable[[Observation], bool]) -> "Scene":
        return replace(self, observations=tuple(filter(wanted, self.observations)))

    def identity(self, bands: tuple[str, ...]) -> str:
        """Changes when these bands or the masks do, but not when the files move or a token is renewed."""
        used = {key: asset for key, asset in self.assets.items() if key in bands or key.startswith("mask ")}
        files = {key: (asset.href.partition("?")[0].rpartition("/")[2], *asset[1:-1]) for key, asset in used.items()}
        return fingerprint(self.id, files, [str(observation.start) for observation in self.observations])


def mask_key(index: int) -> str:
    return f"mask {index}"
