"""Labelled polygons and points, from a vector file or a table, placed on the grid."""

import operator
import re
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.classify.legend import spelling
from covercube.classify.section import Map, Where
from covercube.core.errors import InputError, choices
from covercube.core.grid import Grid
from covercube.core.projection import LONLAT, carry, in_degrees
from covercube.core.sheets import Sheet, read_sheet
from covercube.core.vectors import read_vectors

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")
_VECTORS = (".gpkg", ".shp", ".zip", ".geojson", ".json", ".kml", ".kmz", ".fgb", ".gml")
_CLASS = ("class", "label")
_X = ("longitude", "lon", "long", "lng", "x", "easting")
_Y = ("latitude", "lat", "y", "northing")
_COMPARISON = re.compile(r"(<=|>=|<|>)\s*(-?\d+(?:\.\d+)?)")
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def holds_records(path: str) -> bool:
    """Any other file is taken for a raster."""
    return path.partition("?")[0].lower().endswith(_TABLES + _VECTORS)


@dataclass(frozen=True)
class Records:
    """A file's rows that have a class, pass `where` and touch the grid. `rows` are their places in the sheet."""

    sheet: Sheet
    rows: NDArray[np.intp]
    geometries: NDArray[Any]
    values: list[str]

    def dates(self, column: str, key: str) -> list[date]:
        spans = self.sheet.dates(column)
        for row in (row for row in self.rows if spans[row] is None):
            raise self.sheet.error(row, column, f"is empty. Fill it in, or give `{key}.period` for all the rows.")
        return [span.start for row in self.rows if (span := spans[row])]

    def matching(self, where: Where) -> NDArray[np.bool_]:
        return _matching(self.sheet, where)[self.rows]


def read_records(source: Map, grid: Grid, key: str) -> Records:
    path = str(source.path)
    is_table = path.partition("?")[0].lower().endswith(_TABLES)
    sheet, geometries, crs = _read_points(source, key) if is_table else _read_features(source)
    attribute = source.attribute or sheet.find(*_CLASS)
    if attribute is None:
        raise InputError(
            f"{key}.attribute: name the column of {path} that holds the class. {choices('', sheet.columns)}"
        )
    values = sheet.words(attribute)
    usable = np.array([value is not None for value in values]) & ~shapely.is_missing(geometries)
    if not (kept := usable & _matching(sheet, source.where)).any():
        raise InputError(
            f"{key}: no row of {path} has a place and a '{attribute}'{', and fits `where`' * bool(source.where)}."
        )
    placed, inside = _place(geometries[kept], crs, grid)
    if inside.sum() < _place(shapely.transform(geometries[kept], np.fliplr), crs, grid)[1].sum() / 2:
        raise _swapped(path, key)
    if not inside.any():
        raise misses_the_grid(path, key, grid)
    rows = np.flatnonzero(kept)[inside]
    return Records(sheet, rows, placed[inside], [str(values[row]) for row in rows])


def misses_the_grid(path: str, key: str, grid: Grid) -> InputError:
    west, south, east, north = grid.geobox.geographic_extent.boundingbox
    return InputError(
        f"{key}: nothing in {path} lies in the cube's area, which spans longitudes {west:.3f} to {east:.3f} and "
        f"latitudes {south:.3f} to {north:.3f}. Check the file's CRS, and the recipe's `area`."
    )


def _swapped(path: str, key: str) -> InputError:
    return InputError(
        f"{key}: latitude and longitude (y and x) are swapped in {path}. Exchange them, "
        "or for a table name the right columns with `x` and `y`."
    )


def _read_features(source: Map) -> tuple[Sheet, NDArray[Any], str]:
    features = read_vectors(str(source.path), crs=source.crs, layer=source.layer)
    table = features.drop(columns=features.geometry.name)
    cells = table.astype(str).where(table.notna(), "").to_numpy().tolist()
    rows = {number: [cell.strip() for cell in row] for number, row in enumerate(cells, 1)}
    return (
        Sheet(str(source.path), list(map(str, table.columns)), rows),
        features.geometry.to_numpy(),
        features.crs.to_wkt(),
    )


def _read_points(source: Map, key: str) -> tuple[Sheet, NDArray[Any], str]:
    path, crs = str(source.path), source.crs or LONLAT
    sheet = read_sheet(path, filter(None, (source.x, source.y, source.attribute, *source.where, *_X, *_Y, *_CLASS)))
    across, up = source.x or sheet.find(*_X), source.y or sheet.find(*_Y)
    if across is None or up is None:
        raise InputError(f"{key}: name the coordinate columns of {path} with `x` and `y`. {choices('', sheet.columns)}")
    x, y = np.array(sheet.numbers(across)), np.array(sheet.numbers(up))
    if in_degrees(crs) and (np.abs(y) > 90).any():
        if not (np.abs(x) > 90).any() and not (np.abs(y) > 360).any():
            raise _swapped(path, key)
        raise sheet.error(int(np.nanargmax(np.abs(y))), up, f"is no latitude. If these are not degrees, set {key}.crs.")
    points = shapely.points(x, y)
    points[np.isnan(x + y)] = None
    return sheet, points, crs


def _place(geometries: NDArray[Any], crs: str, grid: Grid) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The geometries in the grid's CRS, and which of them touch it."""

    def moved(points: NDArray[np.float64]) -> Any:
        # A vertex that the CRS cannot show goes far away, as NaN would leave its ring unclosed.
        return np.nan_to_num(np.column_stack(carry(points[:, 0], points[:, 1], crs, grid.crs)), nan=1e15)

    placed = shapely.transform(geometries, moved)
    shown = shapely.bounds(placed).max(1) < 1e15
    return placed, shown & shapely.intersects(shapely.envelope(placed), grid.geobox.extent.geom)


def _matching(sheet: Sheet, where: Where) -> NDArray[np.bool_]:
    kept = np.ones(len(sheet.rows), bool)
    for column, tests in where.items():
        comparisons = [_COMPARISON.fullmatch(test) for test in tests]
        for comparison in filter(None, comparisons):
            kept &= _OPERATORS[comparison[1]](np.array(sheet.numbers(column)), float(comparison[2]))
        if listed := {spelling(test) for test, comparison in zip(tests, comparisons, strict=True) if not comparison}:
            kept &= [spelling(text) in listed for text in sheet.texts(column)]
    return kept
