"""A layer's scenes before they are reduced, as a lazy stack.

stackstac lays the stack out and builds its Dask graph. Its `reader` hook is given the cube's own reader, so
masks, scaling, signing, retries and pixel positions are exactly the cube's.
"""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import stackstac
import xarray
from odc.geo.xr import xr_coords

from covercube.core.errors import InputError, choices
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.cube.composite import Composite, pass_of
from covercube.cube.ground import Clip, Ground
from covercube.cube.groups import Group
from covercube.cube.plan import make_plan
from covercube.cube.products import products
from covercube.cube.resample import Images
from covercube.cube.section import Cube, Layer
from covercube.sources.scene import Scene

_last = threading.local()


def scenes(cube: Cube, output: Location, name: str | None) -> xarray.DataArray:
    made = [each for each, layer in cube.layers.items() if layer.origin]
    name = name or next(iter(made), "")
    if name not in made:
        raise InputError(f"The recipe has no layer '{name}' that is made from sources. {choices(name, made)}")
    group = _unreduced(cube, output, name)
    passes = _passes(group)
    bands = [variable.name.removeprefix(f"{name}_") for variable in group.products[0].variables]
    grid, sources = group.ground.grid, {feed.name: feed.source for feed in group.feeds}
    composites = [Composite(grid, sources, group.products, each, None, group.run) for each in passes.values()]
    # It is laid out in pixel coordinates, since stackstac knows only the CRSs that have an EPSG code.
    pixels = {"proj:epsg": 3857, "proj:bbox": (0, 0, grid.shape[1], grid.shape[0])}
    items = [
        {
            "id": each[0].id,
            "properties": {"datetime": f"{max(time, datetime(1700, 1, 1)).isoformat()}Z", "platform": platform},
            "assets": {band: {"href": f"{row} {place}", **pixels} for place, band in enumerate(bands)},
        }
        for row, ((time, platform), each) in enumerate(passes.items())
    ]
    stack = stackstac.stack(
        items,
        assets=bands,
        resolution=1,
        chunksize=(1, -1, grid.tile, grid.tile),
        dtype=np.dtype("float32"),
        fill_value=np.float32(np.nan),
        rescale=False,
        sortby_date=False,
        xy_coords=False,
        band_coords=False,
        reader=_Readers(composites, group.ground),
    )
    placed = stack.drop_vars("epsg").drop_attrs().assign_coords(xr_coords(grid.geobox, dims=("y", "x")))
    return xarray.DataArray(placed, name=name)


def _unreduced(cube: Cube, output: Location, name: str) -> Group:
    """The layer's bands on the cube's grid, with a reducer that gives a lone observation back as it is."""
    plan, layer = make_plan(cube, output, overwrite=False), cube.layers[name]
    plain = Layer.model_validate({"from": layer.origin, "bands": layer.bands, "months": layer.months, "reduce": "max"})
    feeds = next(group.feeds for group in plan.groups for product in group.products if product.name == name)
    made = products(name, cube.model_copy(update={"layers": {name: plain}}), feeds)
    return Group(feeds, made, plan.ground, plan.layout.periods, plan.groups[0].run)


def _passes(group: Group) -> Mapping[tuple[datetime, str], list[Scene]]:
    passes = defaultdict(list)
    for scenes in group.scenes:
        for scene in group.reaching(scenes):
            for observation in scene.observations:
                passes[pass_of(scene, observation)].append(replace(scene, observations=(observation,)))
    return dict(sorted(passes.items()))


@dataclass(frozen=True)
class _Readers:
    composites: Sequence[Composite]
    ground: Ground

    def __call__(self, *, url: str, **_: object) -> "_Reader":
        row, place = map(int, url.split())
        return _Reader(self.composites[row], place, self.ground.clips)


@dataclass(frozen=True)
class _Reader:
    composite: Composite
    band: int
    clips: Mapping[Window, Clip]

    def read(self, window: Any) -> Any:
        tile = Window(int(window.row_off), int(window.col_off), int(window.height), int(window.width))
        if tile not in self.clips:
            return np.full(tile.shape, np.nan, np.float32)
        # stackstac asks for a pass's bands one after another, and they are read together.
        if getattr(_last, "composite", None) is not self.composite or _last.tile != tile:
            images: Images = self.composite(tile, self.clips[tile].mask())
            _last.composite, _last.tile, _last.images = self.composite, tile, images
        return _last.images[self.composite.products[0].variables[self.band].name]

    def close(self) -> None:
        """Files are closed as soon as they are read."""
