"""Coordinates from one CRS to another. Parsing a CRS and finding a route are slow, so both are cached."""

import re
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from covercube.core.errors import InputError
from covercube.core.grid import Grid
from covercube.core.threads import shared_pool

LONLAT = "EPSG:4326"


@lru_cache(maxsize=256)
def parse_crs(text: str) -> CRS:
    return CRS(text)


@lru_cache(maxsize=256)
def short_name(crs: str) -> str:
    """The EPSG code in place of WKT that claims to be that CRS and is."""
    claim = re.search(r'(?:AUTHORITY|ID)\["EPSG","?(\d+)"?\]\]\s*$', crs)
    with suppress(ProjError):
        if claim and same_crs(crs, f"EPSG:{claim[1]}"):
            return f"EPSG:{claim[1]}"
    return crs


@lru_cache(maxsize=256)
def in_degrees(crs: str) -> bool:
    return parse_crs(crs).is_geographic


@lru_cache(maxsize=1024)
def same_crs(one: str, other: str) -> bool:
    return one == other or parse_crs(one).equals(parse_crs(other), ignore_axis_order=True)


@lru_cache(maxsize=256)
def route(source: str, target: str) -> Transformer:
    try:
        return Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except ProjError:
        names = parse_crs(source).name, parse_crs(target).name
        raise InputError("There is no way from the CRS '{}' to '{}'. Set the right `crs`.".format(*names)) from None


def _transform(source: str, target: str, x: Any, y: Any) -> Any:
    # pyproj searches for a route again in each thread that uses it, at up to a tenth of a second a time.
    return shared_pool("projection", 1).submit(lambda: route(source, target).transform(x, y)).result()


def carry(x: NDArray[Any], y: NDArray[Any], source: str, target: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Points in the target CRS, x first. Those that it cannot show are NaN."""
    if same_crs(source, target):
        return x, y
    x, y = _transform(source, target, x, y)
    shown = np.isfinite(x) & np.isfinite(y)
    return np.where(shown, x, np.nan), np.where(shown, y, np.nan)


def apply(transform: Affine, x: Any, y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """An affine transform of many points."""
    a, b, c, d, e, f = transform[:6]
    x, y = np.asarray(x), np.asarray(y)
    return a * x + b * y + c, d * x + e * y + f


def locate(grid: Grid, cols: Any, rows: Any, crs: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where these fractional columns and rows of a grid lie in a CRS."""
    x, y = apply(grid.transform, cols, rows)
    return carry(x, y, grid.crs, crs)


def project(geometry: Any, source: str, target: str) -> Any:
    """A shapely geometry in the target CRS. Long edges are cut up first, since they curve."""
    if same_crs(source, target):
        return geometry
    west, south, east, north = geometry.bounds
    dense = geometry.segmentize(max(east - west, north - south) / 64 or 1)
    return shapely.transform(dense, partial(_transform, source, target), interleaved=False)
