"""What change.zarr holds."""

from collections.abc import Sequence

import numpy as np

from covercube.core.periods import Period
from covercube.store import Variable

CATEGORIES = {0: "no change", 1: "mild", 2: "moderate", 3: "profound"}
DIRECTIONS = {-1: "degraded", 0: "unchanged", 1: "recovered"}


def days(periods: Sequence[Period]) -> tuple[int, ...]:
    """Each period's first day, counted from the first period's."""
    return tuple((period.start - periods[0].start).days for period in periods)


def variables(periods: Sequence[Period], definition: object) -> tuple[Variable, ...]:
    def counting(name: str, most: int, **attrs: str) -> Variable:
        dtype = np.min_scalar_type(most + 1)
        return Variable(name, dtype.name, int(np.iinfo(dtype).max), static=True, attrs=attrs, definition=definition)

    def dating(name: str, which: str) -> Variable:
        time = {"units": f"days since {periods[0].start}", "calendar": "proleptic_gregorian"}
        return counting(
            name, days(periods)[-1], long_name=f"start of the period that showed the {which} change", **time
        )

    direction = Variable.of_classes("direction", DIRECTIONS).attrs
    return (
        counting("changes", len(periods), long_name="changes of class"),
        Variable.of_classes("category", CATEGORIES, static=True, definition=definition),
        dating("first_change", "first"),
        dating("last_change", "last"),
        Variable("direction", "int8", 127, static=True, attrs=direction, definition=definition),
    )
