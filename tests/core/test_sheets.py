from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from covercube import InputError
from covercube.core import tables
from covercube.core.sheets import read_sheet

CLEAN = "Plot,Area ha,Date\nCôté,1234.5,2020-03-15\nNA,,2021-04-02\n"


def sheet(tmp_path, content):
    path = tmp_path / "plots.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sheet(str(path), ["plot", "date"])


def assert_clean(table):
    assert table.texts("plot") == ["Côté", "NA"]
    np.testing.assert_array_equal(table.numbers("area_ha"), [1234.5, np.nan])
    assert list(map(str, table.dates("date"))) == ["2020-03-15", "2021-04-02"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        "sep=;\nPlots, by date;;\n\n PLOT ; AREA  HA;date;\nCôté;1.234,5;15.03.2020;\n;;\nNA;n/a;2.4.2021;\nEnd\n",
        'Plot,Area ha,Date\nCo\u0302te\u0301, "1,234.5",3/15/2020 10:30\nPlot,Area ha,Date\nNA,-,4/2/2021\n',
        "Date|Plot|Area ha\n15-Mar-20|Côté|1 234,5\nApril 2, 2021|NA\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert_clean(sheet(tmp_path, content))


def test_the_table_is_found_on_a_later_worksheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About", "this", "survey", "of", "plots"])
    rows = [["Survey"], ["Plot", "Area ha", "Date"], ["Côté", 1234.5, datetime(2020, 3, 15)], ["NA", None, 20210402]]
    plots = book.create_sheet()
    for row in rows:
        plots.append([None, *row])
    book.save(tmp_path / "plots.xlsx")
    assert_clean(read_sheet(str(tmp_path / "plots.xlsx"), ["plot"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2020-03-15", "03/04/2020"), "row 2, date: '03/04/2020' could be 2020-04-03 or 2020-03-04"),
        (CLEAN.replace("1234.5", '"1,234"'), "could be 1234.0 or 1.234"),
        ("Plot;Area ha;Cover\nCôté;1.234;12,5\nNA;;7\n", "'1.234' could be 1.234 or 1234.0"),
        (CLEAN.replace("1234.5", "1234,5"), "row 2: there are more cells"),
        (CLEAN.replace("NA,", "NA,many"), "row 3, area_ha: 'many' is not a number"),
        (CLEAN.replace("2021-04-02", "44288"), "'44288' is not a date"),
        (CLEAN.replace("Area ha", "Area"), "no column 'area_ha'. .*It has: Plot, Area, Date"),
        (CLEAN.replace("Area ha", "plot"), "2 columns called 'plot'"),
        ("Plot,Date\n", "no rows"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "neither text nor an .xlsx"),
        ("", "holds no table"),
        (b"PK\x03\x04 cut short", "not an Excel workbook"),
    ],
)
def test_what_cannot_be_read_for_certain_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        assert_clean(sheet(tmp_path, content))


def test_a_table_written_in_parts_has_one_header_and_one_mark(monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 2)
    table = pd.DataFrame({"name": pd.Categorical(["a", "=b", "é"]), "value": [1.5, np.nan, 3]})
    assert tables.csv_bytes(table) == '"name","value"\n"a",1.5\n"\'=b",\n"é",3\n'.encode("utf-8-sig")
    assert tables.csv_bytes(table[:0]) == b'"name","value"\n'
