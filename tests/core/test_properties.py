"""Seeded property tests of periods, tiling and expressions."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covercube.core.expression import Expression
from covercube.core.grid import Window
from covercube.core.periods import Calendar
from tests.stores import albers

seeded = settings(derandomize=True, database=None, deadline=None)
days = st.dates(date(1850, 1, 1), date(2200, 1, 1))


@seeded
@given(days, st.sampled_from([("month", 1, "M"), ("season", 1, "Q-NOV"), ("year", 1, "Y"), ("year", 9, "Y-AUG")]))
def test_a_days_period_is_the_one_that_pandas_gives(day, choice):
    step, year_starts, frequency = choice
    period, expected = Calendar(step, year_starts).period(day), pd.Period(day, frequency)
    assert (period.start, period.end - timedelta(1)) == (expected.start_time.date(), expected.end_time.date())


@seeded
@given(days, st.integers(0, 9000), st.sampled_from(["month", "season", "year", "decade"]))
def test_a_range_holds_exactly_its_whole_periods(start, length, step):
    calendar, end = Calendar(step), start + timedelta(length)
    touched = {calendar.period(start + timedelta(n)) for n in range(0, length + 1, 9)}
    assert list(calendar.within(start, end)) == sorted(p for p in touched if p.start >= start and p.end <= end)


@seeded
@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([100, 512, 1024, 1536]))
def test_tiles_cover_each_pixel_once_and_own_whole_chunks(height, width, size):
    grid = albers((height, width), size)
    assert sum(tile.size for tile in grid.tiles) == height * width
    assert [grid.tile_index(tile) for tile in grid.tiles] == list(range(grid.tile_count))
    chunks = [chunk for tile in grid.tiles for chunk in tile.cells(*grid.chunks)]
    assert len(chunks) == len(set(chunks)) == len(list(Window(0, 0, height, width).cells(*grid.chunks)))


formulas = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.5"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from("+-*"), inner).map(" ".join)
        | inner.map("-({})".format)
        | inner.map("abs({})".format)
    ),
    max_leaves=8,
)


@seeded
@given(formulas)
def test_arithmetic_equals_pythons(formula):
    arrays = {"a": np.float32([1.5, -2, np.nan]), "b": np.float32([3, 0, 1])}
    np.testing.assert_allclose(Expression(f"a + {formula}")(arrays), eval(f"a + {formula}", {}, arrays), rtol=1e-5)


TOKENS = [*"a()+-*/%^<>=,.[]'\\\0\n é", "1e999", "2", "0j", "True", "where", "min", "abs", "not ", " and ", "nan", "b="]


@settings(seeded, max_examples=500)
@given(st.lists(st.sampled_from(TOKENS), max_size=8).map("".join))
def test_any_text_is_refused_with_a_message_or_gives_an_image(text):
    try:
        expression = Expression(f"a {text}")
    except ValueError:
        return
    values = expression(dict.fromkeys(expression.names, np.float32([0, 2, np.nan])))
    assert (values.shape, values.dtype, np.isinf(values).any()) == ((3,), np.float32, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 / a", [np.nan, 0.5, np.nan]),
        ("2 * a ^ 2", [0, 8, np.nan]),
        ("a ** 0", [1, 1, np.nan]),
        ("1 < a <= 2 or not a", [1, 1, np.nan]),
        ("where(a > 1, a, nan)", [np.nan, 2, np.nan]),
        ("fill(log(a), 7)", [7, np.log(2), 7]),
        ("a + 9 ** 9 ** 9", [np.nan] * 3),
    ],
)
def test_missing_and_undefined_values_stay_missing(text, expected):
    np.testing.assert_allclose(Expression(text)({"a": np.float32([0, 2, np.nan])}), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "a.real",
        "a[0]",
        "lambda: a",
        "'a'",
        "a if a else 1",
        "a +",
        "3",
        "max(a)",
        "-" * 150 + "a",
        "a+" * 2000 + "a",
    ],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        Expression(text)
