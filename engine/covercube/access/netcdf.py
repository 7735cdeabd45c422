"""Part of a store as one CF NetCDF file, with its values packed as they are stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covercube.access.saving import drafted
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.store import Published

_ZARR_ONLY = ("_CRS", "zarr_conventions", "proj:", "spatial:", "covercube_manifest", "covercube_format")
_IN_OWN_TYPE = ("_FillValue", "flag_values")


def write_netcdf(
    store: Published, names: Sequence[str], steps: Sequence[int], window: Window, file: Location, workers: int | None
) -> None:
    _, rows, cols = window.inside(store.grid.window)
    dataset = store.dataset(decode_cf=False).drop_vars(store.variables.keys() - set(names)).drop_encoding()
    dataset = dataset.isel(y=rows, x=cols, **{store.layout.axis: list(steps)} if store.periods else {})
    dataset["spatial_ref"].attrs["GeoTransform"] = " ".join(map(repr, store.grid.crop(window).affine.to_gdal()))
    for part in (dataset, *dataset.variables.values()):
        part.attrs = {key: value for key, value in part.attrs.items() if not key.startswith(_ZARR_ONLY)}
    encoding: dict[Any, Any] = {name: {"_FillValue": None} for name in ("x", "y")}
    for name in names:
        data = dataset[name]
        data.attrs |= {key: np.array(data.attrs[key], data.dtype) for key in _IN_OWN_TYPE if key in data.attrs}
        chunks = (1,) * (data.ndim - 2) + tuple(map(min, store.grid.chunks, window.shape))
        encoding[name] = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": chunks}
    with drafted(file) as draft:
        writing = dataset.to_netcdf(draft, engine="h5netcdf", encoding=encoding, compute=False)
        writing.compute(scheduler="threads", num_workers=workers)
