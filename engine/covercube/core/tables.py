"""Tidy tables, written as CSV with a Parquet twin."""

import codecs
import io
import re
from typing import Any

from covercube.core.location import Location

# Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it.
_FORMULA = r"^([=+\-@\t\r])", r"'\1"
_ROWS_AT_ONCE = 200_000


def write_table(folder: Location, name: str, table: Any) -> Location:
    """Write a DataFrame as <name>.csv and <name>.parquet. Returns the CSV's place."""
    (folder / f"{name}.parquet").write(parquet_bytes(table))
    csv = folder / f"{name}.csv"
    csv.write(csv_bytes(table))
    return csv


def read_table(folder: Location, name: str, **options: Any) -> Any:
    """The DataFrame that `write_table` wrote, or None if there is none. `options` go to `pandas.read_parquet`."""
    import pandas

    data = (folder / f"{name}.parquet").read()
    return None if data is None else pandas.read_parquet(io.BytesIO(data), **options)


def parquet_bytes(table: Any) -> bytes:
    """Measurements seldom repeat, so time spent on a dictionary of them is lost."""
    return bytes(table.to_parquet(index=False, use_dictionary=list(table.select_dtypes(exclude="floating"))))


def csv_bytes(table: Any) -> bytes:
    """A DataFrame as CSV in which text stays text. Excel reads accents only after a byte-order mark."""
    import pyarrow
    from pyarrow.csv import WriteOptions, write_csv

    file = io.BytesIO()
    for first in range(0, max(1, len(table)), _ROWS_AT_ONCE):
        given = pyarrow.Table.from_pandas(table.iloc[first : first + _ROWS_AT_ONCE], preserve_index=False)
        names = [re.sub(*_FORMULA, name) for name in given.column_names]
        shown = pyarrow.table([_shown(column) for column in given.columns], names)
        write_csv(shown, file, WriteOptions(include_header=not first))
    data = file.getvalue()
    return data if data.isascii() else codecs.BOM_UTF8 + data


def _shown(column: Any) -> Any:
    """Every time in a table is the start of a day."""
    import pyarrow
    from pyarrow import compute, types

    if types.is_dictionary(column.type):
        whole = column.combine_chunks()
        return _shown(whole.dictionary).take(whole.indices)
    if types.is_string(column.type) or types.is_large_string(column.type):
        return compute.replace_substring_regex(column, *_FORMULA)
    return column.cast(pyarrow.date32()) if types.is_timestamp(column.type) else column
