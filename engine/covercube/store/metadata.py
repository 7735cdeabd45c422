"""The Zarr documents and coordinates that let xarray, GDAL and others open a store."""

import base64
import json
import struct
from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from pyproj import CRS
from zarr.codecs import ZstdCodec
from zarr.storage import MemoryStore

from covercube.core.grid import Grid
from covercube.store import root
from covercube.store.array import CODEC
from covercube.store.layout import MOST_PERIODS, Layout, Variable
from covercube.store.published import FORMAT, Published

_DAYS = {"units": "days since 1970-01-01", "calendar": "proleptic_gregorian"}
_CONVENTIONS = [
    {"name": "proj:", "uuid": "f17cb550-5864-4468-aeb7-f3180cfb622f"},
    {"name": "spatial:", "uuid": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4"},
]


def documents(store: Published, recipe: str) -> tuple[dict[str, bytes], root.Documents]:
    """The coordinates and each array's metadata, by key in the order of writing; and the root."""
    layout, files = store.layout, dict[str, Any]()
    group = zarr.create_group(
        MemoryStore(files), attributes=_root_attrs(store, recipe), zarr_format=3 if layout.zarr_format == 3 else 2
    )
    _add_space(group, layout.grid)
    if layout.periods:
        _add_time(group, layout)
    placement = _placement(layout.grid)
    for variable in layout.variables:
        _add_variable(group, layout, variable, placement)
    contents = {key: bytes(files[key].to_bytes()) for key in sorted(files, key=_is_metadata)}
    described = {key: json.loads(data) for key, data in contents.items() if _is_metadata(key)}
    return {key: data for key, data in contents.items() if key not in root.ROOTS}, root.consolidate(described)


def _is_metadata(key: str) -> bool:
    return key.endswith((".zarray", *root.ROOTS))


def _create(
    group: zarr.Group, name: str, dims: dict[str, int], attrs: dict[str, Any], missing: float | None, **encoding: Any
) -> Any:
    """Format 2 has one fill value, which readers take for nodata. Format 3 has that, and `_FillValue`."""
    if group.metadata.zarr_format == 2:
        attrs = {**attrs, "_ARRAY_DIMENSIONS": list(dims)}
        encoding |= {
            "compressors": CODEC,
            "fill_value": missing,
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
        }
    else:
        if missing is not None:  # xarray spells a float in base 64
            attrs = {
                **attrs,
                "_FillValue": missing
                if isinstance(missing, int)
                else base64.b64encode(struct.pack("<d", missing)).decode(),
            }
        encoding |= {
            "compressors": ZstdCodec(level=CODEC.level),
            "fill_value": missing or 0,
            "dimension_names": list(dims),
        }
    return group.create_array(
        name, shape=tuple(dims.values()), attributes=attrs, config={"write_empty_chunks": True}, **encoding
    )


def _root_attrs(store: Published, recipe: str) -> dict[str, Any]:
    attrs = {
        "Conventions": "CF-1.11",
        "covercube_format": FORMAT,
        "covercube_version": version("covercube"),
        "covercube_manifest": store.manifest,
        "recipe": recipe,
    }
    if store.layout.periods and not store.layout.leads:
        attrs["coordinates"] = "time_bnds"
    if store.layout.simulated:
        attrs["simulated"] = "Made from simulated data, not from observations."
    return attrs


def _add(group: zarr.Group, name: str, dims: tuple[str, ...], values: NDArray[Any], attrs: dict[str, Any]) -> None:
    # The growing axis has a fixed chunk length, so that an append only adds to its one chunk.
    sizes = dict(zip(dims, values.shape, strict=True))
    chunks = tuple(MOST_PERIODS if dim in ("time", "issued") else size for dim, size in sizes.items())
    _create(group, name, sizes, attrs, None, dtype=values.dtype, chunks=chunks)[...] = values


def _add_space(group: zarr.Group, grid: Grid) -> None:
    crs, transform = CRS(grid.crs), grid.transform
    mapping = {**crs.to_cf(), "GeoTransform": " ".join(map(repr, transform.to_gdal()))}
    _add(group, "spatial_ref", (), np.array(0, np.int32), {**mapping, "spatial_ref": mapping["crs_wkt"]})
    axes = {axis["axis"].lower(): axis for axis in crs.cs_to_cf() if "axis" in axis}
    height, width = grid.shape
    _add(group, "y", ("y",), transform.f + transform.e * (np.arange(height) + 0.5), axes.get("y", {}))
    _add(group, "x", ("x",), transform.c + transform.a * (np.arange(width) + 0.5), axes.get("x", {}))


def _add_time(group: zarr.Group, layout: Layout) -> None:
    starts = _days(period.start for period in layout.periods)
    if not layout.leads:
        _add(group, "time", ("time",), starts, {**_DAYS, "standard_name": "time", "bounds": "time_bnds"})
        ends = _days(period.end for period in layout.periods)
        _add(group, "time_bnds", ("time", "bnds"), np.stack([starts, ends], axis=1), dict(_DAYS))
        return
    leads = range(1, layout.leads + 1)
    targets = np.stack([_days(period.shift(lead).start for lead in leads) for period in layout.periods])
    _add(group, "issued", ("issued",), starts, {**_DAYS, "long_name": "first day of the last period seen"})
    _add(group, "lead", ("lead",), np.array(leads, np.int32), {"long_name": "periods ahead"})
    _add(
        group,
        "valid_time",
        ("issued", "lead"),
        targets,
        {**_DAYS, "long_name": "first day of the period forecast"},
    )


def _days(days: Iterable[date]) -> NDArray[np.int32]:
    return np.array(list(days), "datetime64[D]").astype(np.int32)


def _placement(grid: Grid) -> dict[str, Any]:
    """The CRS and transform in each of the three conventions that readers follow."""
    crs = CRS(grid.crs)
    authority = crs.to_authority(min_confidence=100) if ":" in grid.crs[:12] else None
    return {
        "grid_mapping": "spatial_ref",
        "_CRS": {"wkt": crs.to_wkt()},
        "zarr_conventions": _CONVENTIONS,
        **({"proj:code": ":".join(authority)} if authority else {"proj:wkt2": crs.to_wkt()}),
        "spatial:dimensions": ["y", "x"],
        "spatial:transform": list(grid.transform[:6]),
        "spatial:shape": list(grid.shape),
        "spatial:registration": "pixel",
    }


def _add_variable(group: zarr.Group, layout: Layout, variable: Variable, placement: dict[str, Any]) -> None:
    dimensions = layout.dimensions(variable)
    attrs = {**variable.attrs, **placement}
    attrs["coordinates"] = "spatial_ref valid_time" if "lead" in dimensions else "spatial_ref"
    if variable.scale is not None:
        attrs["scale_factor"] = variable.scale
    missing = np.nan if np.dtype(variable.dtype).kind == "f" else variable.missing
    chunks = (1,) * (len(dimensions) - 2) + layout.grid.chunks
    _create(group, variable.name, dimensions, attrs, missing, dtype=variable.dtype, chunks=chunks)
