"""What a stage can know before the cube is built, so that it refuses a recipe then and not hours later."""

from dataclasses import dataclass

from covercube.core.location import Location
from covercube.core.zones import Zones
from covercube.store import Published


@dataclass(frozen=True)
class Prospect:
    """What a stage's `foresee` is given. `cube` has the layout that it will be published with, and no values or notes.

    `overwrite` is set if the stage's output is to be replaced, and `find` opens what earlier runs have published.
    """

    cube: Published
    output: Location
    zones: Zones | None = None
    overwrite: bool = False

    def find(self, store: str) -> Published | None:
        return Published.find(self.output / f"{store}.zarr")
