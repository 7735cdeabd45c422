"""One raster file on a window of the grid, for the stages that take a map of their own, such as labels."""

import uuid

import numpy as np
from numpy.typing import NDArray

from covercube.core.grid import Grid, Window
from covercube.core.location import is_local
from covercube.sources.listing import local_version
from covercube.sources.placing import Placer
from covercube.sources.reading import read_scenes
from covercube.sources.scene import TIMELESS, Asset, Extent, Scene
from covercube.sources.section import Source


def read_onto(href: str, grid: Grid, window: Window) -> NDArray[np.float32]:
    """The first band's value under each pixel's centre, whatever the file's CRS, with NaN where it has none."""
    source = Source.model_validate({"files": href})
    scene = Scene("map", href, {"value": Asset(href)}, (TIMELESS,), Extent(grid.crs, (0, 0, 0, 0)))
    everywhere, run = np.ones(window.shape, np.bool_), local_version(href) if is_local(href) else uuid.uuid4().hex
    (patches,) = read_scenes([scene], {"map": source}, {"map": ["value"]}, Placer(grid, window), everywhere, run)
    values = np.empty((1, *window.shape), np.float32)
    patches["value"].decode(0, values)
    return np.asarray(values[0])
