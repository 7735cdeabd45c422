"""Tidy tables, written as CSV with a Parquet twin."""

from typing import Any

from covercube.core.location import Location

_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def write_table(folder: Location, name: str, table: Any) -> Location:
    """Write a DataFrame as <name>.csv and <name>.parquet. Returns the CSV's place."""
    (folder / f"{name}.parquet").write(table.to_parquet(index=False))
    words = table.select_dtypes(exclude=["number", "bool", "datetime"]).columns
    safe = table.assign(**{column: table[column].map(_as_text) for column in words}).rename(columns=_as_text)
    csv = folder / f"{name}.csv"
    csv.write(safe.to_csv(index=False, lineterminator="\n").encode())
    return csv


def _as_text(cell: object) -> object:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell
