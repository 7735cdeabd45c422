"""Copies of a store in the formats that any GIS opens."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from covercube.access.legends import Legend, read_legend
from covercube.access.pixels import in_pixels, window_round
from covercube.access.request import Request, typed_numbers
from covercube.access.saving import check_free
from covercube.access.stores import has_classes, name_of
from covercube.access.tasks import Readers
from covercube.core.area import Area
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.store import Published

_OTHER_FORMATS = (".csv", ".parquet", ".xlsx", ".png", ".jpg", ".gpkg", ".shp", ".zarr", ".zip", ".nc4", ".cog")


class Export(Request):
    area: Annotated[Area | None, BeforeValidator(lambda given: typed_numbers(given) or given)] = None


def write_files(readers: Readers, asked: Export, to: Location, overwrite: bool) -> list[Location]:
    """One NetCDF file if `to` ends in .nc, one COG if it ends in .tif, or else a folder of COGs."""
    store = readers.store
    names, steps, window = asked.names(store), asked.steps(store), _window(store, asked.area)
    if to.url.lower().endswith(_OTHER_FORMATS):
        raise InputError(f"to: {to} must be a folder, or end in .tif or .nc. `covercube query` writes tables.")
    if to.url.lower().endswith(".nc"):
        from covercube.access.netcdf import write_netcdf

        if readers.scheduler:
            raise InputError("One process writes a NetCDF file. Leave out --scheduler, or export GeoTIFFs.")
        check_free([to], overwrite)
        write_netcdf(store, names, steps, window, to, readers.workers)
        return [to]
    from covercube.access.cog import WriteCog

    images, single = list(_images(store, names, steps)), to.url.lower().endswith((".tif", ".tiff"))
    if single and len(images) > 1:
        raise InputError(f"to: {to} can hold one image, not {len(images)}. Name a folder, or one layer and period.")
    files = [to if single else to / f"{stem}.tif" for *_, stem, _ in images]
    check_free(files, overwrite)
    legends = {name: _legend(readers, name, steps, window) for name in names}
    tasks = [
        WriteCog(store.array(name), step, lead, window, tags, legends[name], file)
        for (name, step, lead, _, tags), file in zip(images, files, strict=True)
    ]
    readers.map(tasks, "export")
    if readers.scheduler and not all(file.exists() for file in files):
        raise InputError(f"The workers wrote to a {to} of their own. With --scheduler, export to a bucket.")
    return files


def _legend(readers: Readers, name: str, steps: Sequence[int], window: Window) -> Legend:
    array = readers.store.array(name)
    if not has_classes(array.variable):
        return {}
    tiles = [tile & window for tile in readers.store.tiles if (tile & window).size]
    return read_legend(array, [0] if array.variable.static else steps, tiles, readers.map)


def _window(store: Published, area: Area | None) -> Window:
    if area is None:
        return store.grid.window
    window = window_round(in_pixels(np.array([area.geometry(store.grid.crs)]), store.grid)) & store.grid.window
    if not window.size:
        raise InputError("area: it lies outside the data. Bounds are west,south,east,north in degrees.")
    return window


def _images(
    store: Published, names: Sequence[str], steps: Sequence[int]
) -> Iterator[tuple[str, int, int, str, dict[str, str]]]:
    """Each image's variable, step and lead (0 where there are none), with its file's stem and tags."""
    shared = {"software": f"covercube {version('covercube')}"} | (
        {"simulated": "yes"} if store.layout.simulated else {}
    )
    for name in names:
        variable, stem = store.variable(name), f"{name_of(store)}_{name}"
        tags = shared | {key: variable.attrs[key] for key in ("long_name",) if key in variable.attrs}
        if variable.static:
            yield name, 0, 0, stem, tags
        for step in () if variable.static else steps:
            period = store.periods[step]
            if not store.layout.leads:
                yield name, step, 0, f"{stem}_{period}", tags | {"time": str(period.start)}
            for lead in range(1, store.layout.leads + 1):
                when = {"issued": str(period.start), "lead": str(lead), "time": str(period.shift(lead).start)}
                yield name, step, lead, f"{stem}_{period}_lead{lead}", tags | when
