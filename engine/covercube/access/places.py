"""Where a query looks: one point, or the points or polygons of a file, a DataFrame or a geometry."""

import os
from dataclasses import dataclass
from typing import Any

import pandas as pd
import shapely

from covercube.access.request import typed_numbers
from covercube.access.stores import located
from covercube.core.area import Crs
from covercube.core.errors import InputError
from covercube.core.points import is_table, points_of, read_points, sheet_of
from covercube.core.projection import LONLAT
from covercube.core.settings import Settings
from covercube.core.sheets import Sheet
from covercube.core.vectors import read_vectors, tidy
from covercube.core.zones import NAMES, as_zones, names


class Reading(Settings):
    """How to read the places. `crs` is for coordinates that state none, and `file_layer` is a vector file's."""

    crs: Crs | None = None
    id: str | None = None
    file_layer: str | None = None
    x: str | None = None
    y: str | None = None


@dataclass(frozen=True)
class Points:
    """`table` has the columns point, x and y. `source` names them in messages."""

    table: pd.DataFrame
    crs: str
    source: str


@dataclass(frozen=True)
class Polygons:
    """`zones` is a GeoDataFrame with the column zone."""

    zones: Any
    source: str


def read_places(at: Any, how: Reading) -> Points | Polygons:
    crs = how.crs or LONLAT
    if numbers := typed_numbers(at):
        if len(numbers) != 2:
            raise InputError(f"at: a point is two numbers, longitude and latitude, as in 147.3,-23.1; not {at}.")
        return Points(pd.DataFrame({"point": ["1"], "x": numbers[:1], "y": numbers[1:]}), crs, str(at))
    if isinstance(at, str | os.PathLike):
        href = located(at).url
        if is_table(href):
            return _of_sheet(*read_points(href, crs, "at", how.x, how.y, [how.id]), crs, how.id)
        if not located(at).exists():
            raise InputError(f"at: {href} does not exist. Give a file, or a point as longitude,latitude.")
        return _of_features(read_vectors(href, crs=how.crs, layer=how.file_layer), href, how.id)
    import geopandas

    if isinstance(at, shapely.Geometry):
        at = geopandas.GeoSeries([at], crs=crs)
    if isinstance(at, geopandas.GeoSeries):
        at = at.to_frame("geometry")
    if isinstance(at, geopandas.GeoDataFrame):
        return _of_features(tidy(at, "the GeoDataFrame", how.crs), "the GeoDataFrame", how.id)
    if not isinstance(at, pd.DataFrame):
        raise InputError(f"at: give (longitude, latitude), a file, a DataFrame or a geometry, not {at!r:.60}.")
    sheet = sheet_of(at, "the DataFrame")
    return _of_sheet(sheet, points_of(sheet, crs, "at", how.x, how.y), crs, how.id)


def _of_sheet(sheet: Sheet, points: Any, crs: str, id: str | None) -> Points:
    naming = [id] if id else filter(None, map(sheet.find, NAMES))
    cells = pd.DataFrame({column: sheet.texts(column) for column in naming}, range(len(points)))
    kept = ~shapely.is_missing(points) | cells.astype(bool).any(axis=1).to_numpy()  # not a row of units, or a note
    return _points(names(cells[kept], id, "id", sheet.href), points[kept], crs, sheet.href)


def _of_features(features: Any, source: str, id: str | None) -> Points | Polygons:
    shapes = features.geometry.to_numpy()
    if shapely.area(shapes).any():
        return Polygons(as_zones(features, source, id), source)
    single = shapely.get_num_coordinates(shapes) == 1
    if not single.all():
        raise InputError(f"at: {source} holds lines or clusters of points. Give single points, or polygons.")
    labels = names(features.reset_index(drop=True), id, "id", source)
    return _points(labels, shapely.centroid(shapes), features.crs.to_wkt(), source)


def _points(labels: Any, points: Any, crs: str, source: str) -> Points:
    table = pd.DataFrame({"point": list(labels), "x": shapely.get_x(points), "y": shapely.get_y(points)})
    return Points(table, crs, source)
