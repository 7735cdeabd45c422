"""Labelled polygons and points, from a vector file or a table, placed on the grid."""

import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.classify.eras import Plan
from covercube.classify.section import Map, Observed, Where
from covercube.core.errors import InputError, choices
from covercube.core.grid import Grid
from covercube.core.logs import log
from covercube.core.periods import Period
from covercube.core.points import is_table, read_points, sheet_of, swapped
from covercube.core.projection import LONLAT, carry
from covercube.core.sheets import Sheet
from covercube.core.spelling import spelling
from covercube.core.vectors import read_vectors

NONE = "none"

_VECTORS = (".gpkg", ".shp", ".zip", ".geojson", ".json", ".kml", ".kmz", ".fgb", ".gml")
_CLASS = ("class", "label")
_COMPARISON = re.compile(r"(<=|>=|<|>)\s*(-?\d+(?:\.\d+)?)")
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def holds_records(path: str) -> bool:
    """Any other file is taken for a raster."""
    return is_table(path) or path.partition("?")[0].lower().endswith(_VECTORS)


@dataclass(frozen=True)
class Records:
    """A file's rows that have a class, pass `where` and touch the grid. `rows` are their places in the sheet."""

    sheet: Sheet
    rows: NDArray[np.intp]
    geometries: NDArray[Any]
    values: list[str]

    def periods(self, plan: Plan, source: Observed, key: str) -> list[Period | None]:
        """Each record's period of the map, or None if its date is in none."""
        if not source.date:
            return [plan.period(source.period, key)] * len(self.rows)
        spans = self.sheet.dates(source.date)
        found = {span: plan.periods(span) for span in {spans[row] for row in self.rows} if span}
        periods = []
        for row in self.rows:
            if (span := spans[row]) is None:
                raise self.sheet.error(row, source.date, f"is empty. Fill it in, or give `{key}.period` for all rows.")
            if len(found[span]) > 1:
                remedy = "Give its month, or map whole years with `classify.step: year`."
                raise self.sheet.error(row, source.date, f"holds {len(found[span])} of the map's periods. {remedy}")
            periods.append(found[span][0] if found[span] else None)
        if not any(periods):
            first, last = (end(found, key=lambda span: span.start) for end in (min, max))
            raise InputError(
                f"{key}.date: the dates run from {first} to {last}, and the map from {min(plan.stacks)} "
                f"to {max(plan.stacks)}. Change the recipe's `time`, or give one `period` for all."
            )
        return periods

    def matching(self, where: Where) -> NDArray[np.bool_]:
        return _matching(self.sheet, where)[self.rows]


def read_records(source: Map, grid: Grid, key: str, *, warn: bool = True) -> Records:
    path, (sheet, geometries, crs) = str(source.path), _read_rows(source, key)
    attribute = source.attribute or sheet.find(*_CLASS)
    if attribute is None:
        raise InputError(
            f"{key}.attribute: name the column of {path} that holds the class. {choices('', sheet.columns)}"
        )
    # Other words for a blank cell are never classes, but None may be one.
    values = [
        text if spelling(text) == NONE else word
        for text, word in zip(sheet.texts(attribute), sheet.words(attribute), strict=True)
    ]
    wanted = np.array([value is not None for value in values]) & _matching(sheet, source.where)
    if not (kept := wanted & ~shapely.is_missing(geometries)).any():
        raise InputError(
            f"{key}: no row of {path} has a place and a '{attribute}'{', and fits `where`' * bool(source.where)}."
        )
    if warn and (lost := np.flatnonzero(wanted & ~kept)).size:
        log.warning("%s: left out %d rows that have no place, first row %d.", key, lost.size, list(sheet.rows)[lost[0]])
    placed, inside = _place(geometries[kept], crs, grid)
    if inside.sum() < _place(shapely.transform(geometries[kept], np.fliplr), crs, grid)[1].sum() / 2:
        raise swapped(path, key)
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


def _read_rows(source: Map, key: str) -> tuple[Sheet, NDArray[Any], str]:
    """The file's columns, each row's geometry or None, and their CRS."""
    if is_table(path := str(source.path)):
        crs, columns = source.crs or LONLAT, (source.attribute, *source.where, *_CLASS)
        return *read_points(path, crs, key, source.x, source.y, columns), crs
    features = read_vectors(path, crs=source.crs, layer=source.layer)
    sheet = sheet_of(features.drop(columns=features.geometry.name), path)
    return sheet, features.geometry.to_numpy(), features.crs.to_wkt()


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
