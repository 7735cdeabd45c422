"""Part of a store as one CF NetCDF file, with its values packed as they are stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covercube.access.saving import drafted
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.store import Published

# GDAL 3.12 turns a NetCDF image upside down if it has a GeoTransform. The coordinates say the same.
_LEFT_OUT = ("GeoTransform", "_CRS", "zarr_conventions", "proj:", "spatial:", "covercube_manifest", "covercube_format")
_IN_OWN_TYPE = ("_FillValue", "flag_values")


def write_netcdf(
    store: Published, names: Sequence[str], steps: Sequence[int], window: Window, file: Location, workers: int | None
) -> None:
    _, rows, cols = window.inside(store.grid.window)
    dataset = store.dataset(decode_cf=False).drop_vars(store.variables.keys() - set(names)).drop_encoding()
    dataset = dataset.isel({"y": rows, "x": cols, store.layout.axis: list(steps)}, missing_dims="ignore")
    parts: list[Any] = [dataset, *dataset.variables.values()]
    for part in parts:
        part.attrs = {key: _classic(value) for key, value in part.attrs.items() if not key.startswith(_LEFT_OUT)}
    encoding: dict[Any, Any] = {name: {"_FillValue": None} for name in ("x", "y")}
    for name in names:
        data = dataset[name]
        data.attrs |= {key: np.array(data.attrs[key], data.dtype) for key in _IN_OWN_TYPE if key in data.attrs}
        chunks = (1,) * (data.ndim - 2) + tuple(map(min, store.grid.chunks, window.shape))
        encoding[name] = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": chunks}
    with drafted(file) as draft:
        writing = dataset.to_netcdf(draft, engine="h5netcdf", encoding=encoding, compute=False)
        writing.compute(scheduler="threads", num_workers=workers)


def _classic(value: Any) -> Any:
    """Many readers look for `Conventions` and `units` only among character arrays, not NetCDF-4's strings."""
    return np.bytes_(value) if isinstance(value, str) and value and value.isascii() else value
