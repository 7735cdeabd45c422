"""The name and the colour of each class of a map."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from covercube.core.colours import class_colour
from covercube.core.grid import Window
from covercube.store import Array, Variable

Legend = dict[int, tuple[str, str]]
"""Each class's name and its colour as #rrggbb, by its code, from the lowest."""


def legend_of(variable: Variable, present: Iterable[int] = ()) -> Legend:
    """A variable that names no classes has those that are `present`, each called by its code."""
    names = variable.classes or {code: str(code) for code in sorted(present)}
    own = dict(zip(names, variable.attrs.get("class_colours", ()), strict=False))
    return {code: (names[code], own.get(code) or class_colour(place)) for place, code in enumerate(sorted(names))}


def read_legend(
    array: Array, steps: Iterable[int], windows: Sequence[Window], run: Callable[[Any, str], list[list[int]]]
) -> Legend:
    """One legend for all these maps, which are read only if they name no classes. `run` maps tasks."""
    if array.variable.classes:
        return legend_of(array.variable)
    found = run([partial(_codes, array, step, window) for step in steps for window in windows], "classes")
    return legend_of(array.variable, {code for codes in found for code in codes} - {array.variable.fill})


def _codes(array: Array, step: int, window: Window) -> list[int]:
    import pandas

    return list(map(int, pandas.unique(array.read_stored(step, window).ravel())))
