"""A user's table of plots or other points."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.core.errors import InputError, choices
from covercube.core.projection import in_degrees
from covercube.core.sheets import Sheet, read_sheet

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")
_X = ("longitude", "lon", "long", "lng", "x", "easting")
_Y = ("latitude", "lat", "y", "northing")


def is_table(href: str) -> bool:
    return href.partition("?")[0].lower().endswith(_TABLES)


def read_points(
    href: str, crs: str, key: str, x: str | None = None, y: str | None = None, others: Iterable[str | None] = ()
) -> tuple[Sheet, NDArray[Any]]:
    """The sheet, and each row's point or None. `others` are columns that help to find the header."""
    sheet = read_sheet(href, filter(None, (x, y, *others, *_X, *_Y)))
    return sheet, points_of(sheet, crs, key, x, y)


def sheet_of(table: Any, href: str) -> Sheet:
    """A DataFrame's cells as text."""
    cells = table.astype(str).where(table.notna(), "").to_numpy().tolist()
    rows = {number: [cell.strip() for cell in row] for number, row in enumerate(cells, 1)}
    return Sheet(href, list(map(str, table.columns)), rows)


def points_of(sheet: Sheet, crs: str, key: str, x: str | None = None, y: str | None = None) -> NDArray[Any]:
    """Each row's point, or None if it has no coordinates. `key` names the setting in messages."""
    across, up = x or sheet.find(*_X), y or sheet.find(*_Y)
    if across is None or up is None:
        listed = choices("", sheet.columns)
        raise InputError(f"{key}: name the coordinate columns of {sheet.href} with `x` and `y`. {listed}")
    east, north = np.array(sheet.numbers(across)), np.array(sheet.numbers(up))
    if in_degrees(crs) and (np.abs(north) > 90).any():
        if not (np.abs(east) > 90).any() and not (np.abs(north) > 360).any():
            raise swapped(sheet.href, key)
        raise sheet.error(int(np.nanargmax(np.abs(north))), up, "is no latitude. If these are not degrees, set `crs`.")
    points = np.asarray(shapely.points(east, north))
    points[np.isnan(east + north)] = None
    return points


def swapped(href: str, key: str) -> InputError:
    return InputError(
        f"{key}: latitude and longitude (y and x) are swapped in {href}. Exchange them, "
        "or for a table name the right columns with `x` and `y`."
    )
