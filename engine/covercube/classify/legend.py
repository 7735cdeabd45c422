"""The classes of a map: their codes, names and colours."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.section import MOST_CLASSES, Class
from covercube.core.colours import class_colour
from covercube.core.errors import InputError, choices
from covercube.core.spelling import spelling
from covercube.store import Variable


@dataclass(frozen=True)
class Legend:
    """Classes in the order of their codes. A class's place in that order is its index."""

    codes: tuple[int, ...]
    names: tuple[str, ...]

    @staticmethod
    def of(classes: Mapping[int, str]) -> "Legend":
        return Legend(tuple(sorted(classes)), tuple(classes[code] for code in sorted(classes)))

    @staticmethod
    def covering(values: Iterable[str], known: Mapping[int, str], ignore: Iterable[str]) -> "Legend":
        """A class for each value that is not yet `known`. A number is its own code; names take the free ones."""
        classes, reserved = dict(known), {int(text) for text in map(spelling, ignore) if _is_code(text)}
        distinct = {spelling(value): value for value in sorted(values, reverse=True)}
        if len(distinct) > MOST_CLASSES:
            raise InputError(
                f"classify.labels: {len(distinct):,} different values are more than the {MOST_CLASSES} classes "
                "that a map holds. Check that these are classes, and merge them with `remap`."
            )
        for text in sorted(distinct, key=lambda text: (not _is_code(text), text)):
            if Legend.of(classes).find(text) is None:
                free = next(code for code in count(1) if code not in classes and code not in reserved)
                classes.update({int(text): text} if _is_code(text) else {free: distinct[text]})
        return Legend.of(classes)

    def __len__(self) -> int:
        return len(self.codes)

    def find(self, value: object) -> int | None:
        """The index of the class with this name or code."""
        for known in (self.names, self.codes):
            if spelling(value) in (spellings := [spelling(other) for other in known]):
                return spellings.index(spelling(value))
        return None

    def index(self, value: object, key: str, remedy: str = "") -> int:
        if (index := self.find(value)) is None:
            listed = choices(str(value), self.names)
            raise InputError(f"{key}: the map has no class '{value}'. {listed} {remedy}".strip())
        return index

    def scored(self, unscored: Iterable[str]) -> NDArray[np.bool_]:
        """Which classes count in accuracy: a pixel is left out if it is mapped or labelled as another."""
        return ~np.isin(np.arange(len(self)), [self.index(name, "classify.unscored") for name in unscored])

    def indices(self, codes: NDArray[Any]) -> NDArray[np.int16]:
        """Each code's index, or -1 for a missing one."""
        places = np.searchsorted(self.codes, codes).clip(max=len(self) - 1)
        return np.where(np.take(self.codes, places) == codes, places, -1).astype(np.int16)

    def variable(self, name: str, given: Mapping[int, Class], **fields: Any) -> Variable:
        colours = [(code in given and given[code].colour) or class_colour(i) for i, code in enumerate(self.codes)]
        classes = dict(zip(self.codes, self.names, strict=True))
        return Variable.of_classes(name, classes, attrs={"class_colours": colours}, **fields)


def stored_codes(variable: Variable, indices: NDArray[Any]) -> NDArray[Any]:
    """Class indices as the variable stores them, with -1 for missing."""
    return np.array([*variable.classes, variable.missing], variable.dtype).take(indices)


def _is_code(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and abs(int(text)) < 2**24
