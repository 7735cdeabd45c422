"""NetCDF and Zarr grids, read through xarray with their values left as stored."""

import atexit
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any

import fsspec
import numpy as np
import xarray
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

from covercube.core import meter
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.location import is_local
from covercube.core.projection import LONLAT, short_name
from covercube.core.threads import collector_paused
from covercube.sources.access import storage_options
from covercube.sources.scene import Lattice, Observation
from covercube.sources.section import Source

_AXES = {"Y": ("y", "lat", "latitude", "northing"), "X": ("x", "lon", "longitude", "easting")}
_MOST_OPEN = 8
_open: OrderedDict[str, "Grids"] = OrderedDict()
_lock = threading.RLock()


class GridVariable:
    """One variable as a Raster, whose planes are its times."""

    def __init__(self, dataset: Any, name: str, href: str, crs: str | None) -> None:
        self._dataset, self._crs, self._what = dataset, crs, f"'{name}' in {href}"
        array = dataset[name]
        self._y, self._x = (self._axis(array, axis) for axis in "YX")
        self._time = next((dim for dim in array.dims if _is_time(array[dim])), None)
        others = [dim for dim in array.dims if dim not in (self._time, self._y, self._x)]
        if extra := [dim for dim in others if array.sizes[dim] > 1]:
            raise InputError(
                f"{self._what} has the dimension '{extra[0]}' besides time, y and x. "
                "Save one slice of it; or, if it is time, give it units such as 'days since 1970-01-01'."
            )
        self._array = array.isel(dict.fromkeys(others, 0))
        self.attrs = array.attrs

    def _axis(self, array: Any, axis: str) -> str:
        for dim in array.dims:
            if dim in array.coords and (dim.lower() in _AXES[axis] or array[dim].attrs.get("axis") == axis):
                return str(dim)
        raise InputError(f"{self._what} is not a map: it needs coordinates x and y, or lon and lat.")

    @cached_property
    def observations(self) -> list[Observation] | None:
        """None for a variable without time."""
        scalars = (name for name in ("time", "valid_time") if name in self._array.coords)
        name = self._time or next(scalars, None)
        if name is None or not _is_time(self._array[name]):
            return None
        axis = self._array[name]
        starts, ends = _moments(axis.values), [None] * axis.size
        if (bounds := axis.attrs.get("bounds") or axis.encoding.get("bounds")) in self._dataset.variables:
            edges = _moments(self._dataset[bounds].values)
            starts, ends = edges[::2], edges[1::2]
        if None in starts:
            raise InputError(f"{self._what} has a time with no date. Remove it, and save the file again.")
        return [Observation(start, end, place) for place, (start, end) in enumerate(zip(starts, ends, strict=True))]

    @cached_property
    def lattice(self) -> Lattice:
        (top, down), (left, across) = self._spacing(self._y), self._spacing(self._x)
        if not (down or across):
            raise InputError(f"{self._what} is a single cell, of unknown size. Save at least two.")
        down, across = down or -abs(across), across or abs(down)
        transform = Affine(across, 0, left - across / 2, 0, down, top - down / 2)
        return Lattice(
            self._crs or self._own_crs(), transform, (self._array.sizes[self._y], self._array.sizes[self._x])
        )

    def _spacing(self, dim: str) -> tuple[float, float]:
        """The first cell's centre, and the step to the next."""
        centres = self._array[dim].values
        # Going through text gives back the decimal that a float32 coordinate was rounded from.
        first, last = float(str(centres[0])), float(str(centres[-1]))
        step = (last - first) / max(len(centres) - 1, 1)
        if abs(centres - (first + step * np.arange(len(centres)))).max() > abs(step) / 20 + 1e-5:
            raise InputError(f"{self._what} has unevenly spaced '{dim}' values. Crop or regrid it to an even grid.")
        return first, float(f"{step:.12g}")

    def _own_crs(self) -> str:
        for name in (self.attrs.get("grid_mapping"), "spatial_ref", "crs"):
            attrs = self._dataset[name].attrs if name in self._dataset.variables else {}
            if {"crs_wkt", "spatial_ref", "grid_mapping_name"} & attrs.keys():
                if attrs.get("grid_mapping_name") == "latitude_longitude" and "crs_wkt" not in attrs:
                    return LONLAT
                return short_name(CRS.from_cf(attrs).to_wkt())
        if self._x.lower().startswith("lon") or "degree" in self._array[self._x].attrs.get("units", ""):
            return LONLAT
        raise InputError(f"{self._what} has no CRS. Give its source a `crs`, such as EPSG:3577.")

    @property
    def block(self) -> tuple[int, int]:
        return self.lattice.shape

    def dtype(self, plane: int) -> np.dtype[Any]:
        stored = self._array.dtype.newbyteorder("=")
        unsigned = str(self.attrs.get("_Unsigned")).lower() == "true" and stored.kind == "i"
        return np.dtype(f"u{stored.itemsize}" if unsigned else "u1" if stored.kind == "b" else stored)

    def packing(self, plane: int) -> tuple[float, float]:
        scale, offset = self.attrs.get("scale_factor", 1), self.attrs.get("add_offset", 0)
        return float(np.ravel(scale)[0]), float(np.ravel(offset)[0])

    def nodata(self, plane: int) -> tuple[float, ...]:
        marks = (np.ravel(self.attrs[key]) for key in ("_FillValue", "missing_value", "nodata") if key in self.attrs)
        unsigned = self.dtype(0).kind != self._array.dtype.kind
        return tuple(float(value) for mark in marks for value in (mark.astype(self.dtype(0)) if unsigned else mark))

    def read(self, planes: Sequence[int], parts: Mapping[Window, NDArray[Any]]) -> None:
        for window, out in parts.items():
            self._read(planes, window, out)

    def _read(self, planes: Sequence[int], window: Window, out: NDArray[Any]) -> None:
        _, rows, cols = window.inside(Window(0, 0, *self.lattice.shape))
        index: dict[str, Any] = {self._y: rows, self._x: cols}
        if self._time:
            run = list(planes) == list(range(planes[0], planes[-1] + 1))
            index[self._time] = slice(planes[0], planes[-1] + 1) if run else list(planes)
        part = self._array.variable.isel(index).load().transpose(..., self._y, self._x)
        np.copyto(out, part.values, casting="unsafe")
        meter.count("bytes_decoded", out.nbytes)

    def valid(self, planes: Sequence[int], window: Window) -> None:
        return None


class Grids:
    """An open file. Its variables are examined once."""

    def __init__(self, href: str, options: dict[str, Any], crs: str | None) -> None:
        self._href, self._crs = href, crs
        self._variables: dict[str, GridVariable] = {}
        self._closing = ExitStack()
        decoding: dict[str, Any] = {"mask_and_scale": False, "decode_timedelta": False, "chunks": None, "cache": False}
        if is_zarr(href):
            extra: dict[str, Any] = {"storage_options": options} if options else {}
            consolidated = None if "://" in href else False  # a stale summary would hide what was appended
            self._dataset = xarray.open_dataset(href, engine="zarr", consolidated=consolidated, **decoding, **extra)
        else:
            blocks = {"cache_type": "blockcache", "block_size": 2**20}
            file = open(href, "rb") if is_local(href) else fsspec.url_to_fs(href, **options)[0].open(href, **blocks)  # noqa: SIM115
            engine = "scipy" if self._closing.enter_context(file).read(3) == b"CDF" else "h5netcdf"
            file.seek(0)
            # SciPy copies a whole file object into memory, but maps a path.
            self._dataset = xarray.open_dataset(
                href if engine == "scipy" and is_local(href) else file, engine=engine, **decoding
            )
        self._closing.callback(self._dataset.close)

    @property
    def maps(self) -> list[str]:
        """The variables with a y and an x."""
        spatial = {name for names in _AXES.values() for name in names}
        axes = {
            dim
            for dim in self._dataset.dims
            if str(dim).lower() in spatial or self._dataset[dim].attrs.get("axis") in _AXES
        }
        return [str(name) for name, array in self._dataset.data_vars.items() if len(axes & set(array.dims)) == 2]

    @property
    def simulated(self) -> bool:
        return "simulated" in self._dataset.attrs

    def variable(self, name: str) -> GridVariable:
        if name not in self._variables:
            self._variables[name] = GridVariable(self._dataset, name, self._href, self._crs)
        return self._variables[name]

    def close(self) -> None:
        self._closing.close()


def is_zarr(href: str) -> bool:
    return href.rstrip("/").lower().endswith(".zarr") or os.path.isdir(href)


@contextmanager
def open_grids(href: str, version: str, source: Source) -> Iterator[Grids]:
    """The file, kept open for the next task. HDF5 serves one thread at a time; Zarr has no such limit."""
    options = storage_options(href, source.access)
    key = fingerprint(href, version, options, source.crs)
    # h5py holds its lock while fsspec's thread fetches; a collection there would wait for that lock.
    with _lock, collector_paused():
        grids = _open[key] = _open.pop(key) if key in _open else Grids(href, options, source.crs)
        while len(_open) > _MOST_OPEN:
            _open.popitem(last=False)[1].close()
        if not is_zarr(href):
            try:
                yield grids
            except Exception:
                _open.pop(key).close()  # a retry starts afresh
                raise
            return
    yield grids


@atexit.register
def _close_all() -> None:
    """HDF5 would otherwise close them after Python has gone, and crash calling back into it."""
    with _lock:
        while _open:
            _open.popitem()[1].close()


def _is_time(axis: Any) -> bool:
    return bool(axis.dtype.kind == "M" or (axis.dtype.kind == "O" and hasattr(axis.values.flat[0], "calendar")))


def _moments(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind == "M":
        return list((values.ravel() + np.timedelta64(500, "ms")).astype("datetime64[s]").tolist())
    return [datetime(*moment.timetuple()[:6]) for moment in values.ravel()]
