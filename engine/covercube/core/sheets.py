"""A user's table, from CSV or Excel, however it was saved. What is ambiguous is refused, never guessed."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any
from zipfile import BadZipFile

from covercube.core.errors import InputError, choices
from covercube.core.location import Location
from covercube.core.periods import Span

LARGEST = 200_000_000

Rows = dict[int, list[str]]
"""Cells as text, by the number of their row in the file."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN = 50
_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "."}
_NUMBER = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{others} ']\d{{3}})+)(\{mark}\d*)?(e[+-]?\d+)?", re.I)
    for mark, others in ((".", ","), (",", "."))
}
_TIME_OF_DAY = re.compile(r"[T ]+\d\d?:\d\d.*")


@dataclass(frozen=True)
class Sheet:
    """The rows below a header. Columns are named in any letter case, and a blank cell is None or NaN."""

    href: str
    columns: list[str]
    rows: Rows

    def find(self, *names: str) -> str | None:
        """The first of these columns that the sheet has."""
        return next((column for name in names for column in self.columns if plain(column) == plain(name)), None)

    def texts(self, column: str) -> list[str]:
        """The cells as typed, less surrounding space: for names, of which `NA` may be one."""
        places = [place for place, name in enumerate(self.columns) if plain(name) == plain(column)]
        if not places:
            raise InputError(f"{self.href} has no column '{column}'. {choices(column, filter(None, self.columns))}")
        if len(places) > 1:
            raise InputError(f"{self.href} has {len(places)} columns called '{column}'. Rename all but one.")
        return [row[places[0]] if places[0] < len(row) else "" for row in self.rows.values()]

    def words(self, column: str) -> list[str | None]:
        return [None if text.lower() in _BLANKS else text for text in self.texts(column)]

    def numbers(self, column: str) -> list[float]:
        """The whole column decides whether the decimal mark is a point or a comma."""
        cells = [word and word.replace("\N{MINUS SIGN}", "-") for word in self.words(column)]
        point, comma = ([_number(cell, mark) if cell else float("nan") for cell in cells] for mark in ".,")
        # 1.234 is taken at face value, as every program writes it, unless the sheet also holds such as 1,5.
        in_doubt = any("," in cell for cell in cells if cell) or (None not in comma and self._has_decimal_commas)
        return self._agreed(column, [point, comma] if in_doubt else [point], "a number", "as 1234.5")

    def dates(self, column: str) -> list[Span | None]:
        """Years, months or days. The whole column decides whether the day or the month comes first."""
        cells = self.words(column)
        readings = [[_date(cell, day_first) if cell else "" for cell in cells] for day_first in (True, False)]
        return [span or None for span in self._agreed(column, readings, "a date", "as 2020-03-15")]

    def error(self, index: int, column: str, problem: str) -> InputError:
        """A message about one cell, by the index of its row among `rows`."""
        return InputError(
            f"{self.href}, row {list(self.rows)[index]}, {column}: '{self.texts(column)[index]}' {problem}"
        )

    @cached_property
    def _has_decimal_commas(self) -> bool:
        cells = (cell for row in self.rows.values() for cell in row if "," in cell)
        return any(_number(cell, ".") is None and _number(cell, ",") is not None for cell in cells)

    def _agreed(self, column: str, readings: Sequence[list[Any]], kind: str, form: str) -> list[Any]:
        """The one reading of a column that fits every cell. None marks a cell that a reading does not fit."""
        fitting = [reading for reading in readings if None not in reading]
        if not fitting:
            index = max(reading.index(None) for reading in readings)
            raise self.error(index, column, f"is not {kind} in the form of the other rows. Write it {form}.")
        for index, values in enumerate(zip(*fitting, strict=True)):
            if len(set(map(str, values))) > 1:
                raise self.error(index, column, f"could be {values[0]} or {values[1]}. Write it {form}.")
        return fitting[0]


def read_sheet(href: str, expected: Iterable[str] = ()) -> Sheet:
    """The header is the first row that holds most of the `expected` column names, on whichever worksheet.

    Titles, notes and blank rows round the table are left out, and so is a repeated header.
    """
    location = Location(href)
    data = None if location.local and os.path.isdir(href) else location.read()
    if data is None:
        raise InputError(f"There is no file at {href}. Relative paths start at the recipe's folder.")
    if len(data) > LARGEST:
        raise InputError(f"{href} is larger than {LARGEST:,} bytes, the limit for a table.")
    wanted = {plain(name) for name in expected}
    tables = _worksheets(data, href) if data.startswith(b"PK\x03\x04") else _delimited(data, href)
    headers = [(rows, number) for rows in tables for number in list(rows)[:_HEADER_WITHIN]]
    if not headers:
        raise InputError(f"{href} holds no table. It needs a row of column names, and at least two columns.")

    def likelihood(header: tuple[Rows, int]) -> tuple[int, int]:
        names = {plain(cell) for cell in header[0][header[1]] if cell}
        return len(names & wanted), 0 if names & wanted else len(names)

    rows, first = max(headers, key=likelihood)
    columns = rows[first]
    body = {number: row for number, row in rows.items() if number > first and row != columns}
    if not body:
        raise InputError(f"{href} has no rows below its column names.")
    for number, row in body.items():
        if any(row[len(columns) :]):
            raise InputError(
                f"{href}, row {number}: there are more cells than column names. "
                "Put quotes round a value that holds the separator."
            )
    return Sheet(href, columns, body)


def plain(name: str) -> str:
    """The form in which two typed names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split()).rstrip(".")


def _tidy(rows: Iterable[Iterable[object]]) -> Rows:
    """A row with fewer than two cells filled is a title, a note or a gap."""
    texts = ([_text(cell) for cell in row] for row in rows)
    return {number: row for number, row in enumerate(texts, 1) if sum(map(bool, row)) > 1}


def _text(cell: object) -> str:
    if isinstance(cell, datetime):
        return cell.date().isoformat()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip()


def _worksheets(data: bytes, href: str) -> list[Rows]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(data), data_only=True)
    except (BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{href} is not an Excel workbook ({error}). Save it as .xlsx or CSV.") from None
    return [_tidy(sheet.values) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def decoded(data: bytes) -> str | None:
    """The text in the first encoding that fits, not the likeliest: CÔTÉ in UTF-8 passes for Windows text."""
    from charset_normalizer import from_bytes

    fitting = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"))
    text = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    return None if text is None or "\0" in str(text) else str(text)


def _delimited(data: bytes, href: str) -> Iterator[Rows]:
    """The text, split at each separator in turn."""
    if (text := decoded(data)) is None:
        raise InputError(f"{href} is neither text nor an .xlsx workbook. Save it as .xlsx, or as CSV in UTF-8.")
    for separator in ",;\t|":
        lines = io.StringIO(text, newline="")
        try:
            yield _tidy(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{href} is not a CSV file ({error}). Look for a quote that is never closed.") from None


def _number(text: str, mark: str) -> float | None:
    text = " ".join(text.split())
    if not (_NUMBER[mark].fullmatch(text) and re.match(r"[+-]?[.,]?\d", text)):
        return None
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool) -> Span | None:
    text = _TIME_OF_DAY.sub("", text)
    with suppress(ValueError):
        return Span.parse(text)
    fields, order = " ".join(re.split(r"[-/., ]+", text)), "%d %m" if day_first else "%m %d"
    days = [f"{day} {year}" for day in (order, "%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")]
    for form in (*days, "%b %Y", "%B %Y", "%m %Y", *(["%Y%m%d"] if len(fields) == 8 else [])):
        with suppress(ValueError):
            return Span.parse(datetime.strptime(fields, form).strftime("%Y-%m-%d" if "%d" in form else "%Y-%m"))
    return None
