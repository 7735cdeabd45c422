"""What a store holds: its grid, its periods and its variables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.periods import Period

MOST_PERIODS = 4096
_COORDINATES = {"x", "y", "time", "time_bnds", "bnds", "issued", "lead", "valid_time", "spatial_ref"}


@dataclass(frozen=True)
class Variable:
    """One array of a store.

    A float variable marks missing values with NaN. An integer one marks them with `missing`, or has
    none, like a count. `scale` packs floats into integers. `definition` is any JSON that says what the
    values mean; it cannot change under published values.
    """

    name: str
    dtype: str = "float32"
    missing: int | None = None
    scale: float | None = None
    static: bool = False
    attrs: Mapping[str, Any] = field(default_factory=dict)
    definition: Any = None

    @staticmethod
    def of_classes(name: str, classes: Mapping[int, str], **fields: Any) -> "Variable":
        """A class map in the smallest type that holds its codes, with CF flags and the names as given."""
        codes = sorted(classes)
        dtype = "uint8" if codes and codes[0] >= 0 and codes[-1] < 255 else "int32"
        names = [classes[code] for code in codes]
        meanings = " ".join(re.sub(r"[^\w.+@-]+", "_", name) for name in names)
        flags = {"flag_values": codes, "flag_meanings": meanings, "class_names": names} if codes else {}
        attrs = {**flags, **fields.pop("attrs", {})}
        return Variable(name, dtype, int(np.iinfo(dtype).max), attrs=attrs, **fields)

    @property
    def fill(self) -> float:
        """The stored value of a chunk that was never written."""
        return np.nan if np.dtype(self.dtype).kind == "f" else self.missing or 0

    @property
    def categorical(self) -> bool:
        return self.missing is not None and self.scale is None

    @property
    def classes(self) -> dict[int, str]:
        """Each class's name by its code; empty if the variable names none."""
        return dict(zip(self.attrs.get("flag_values", ()), self.attrs.get("class_names", ()), strict=True))


@dataclass(frozen=True)
class Layout:
    """A store's shape. Only `periods` and `variables` can grow once it is published.

    Variables are (time, y, x), or (issued, lead, y, x) when there are `leads`, or (y, x) when static.
    `tiles` are those that hold some of the area. `definition` names the settings that the whole store
    depends on, including whatever decides which tiles get a task.
    """

    grid: Grid
    tiles: tuple[Window, ...]
    periods: tuple[Period, ...]
    variables: tuple[Variable, ...]
    leads: int = 0
    definition: Mapping[str, Any] = field(default_factory=dict)
    simulated: bool = False
    zarr_format: int = 3

    def __post_init__(self) -> None:
        names = [variable.name.lower() for variable in self.variables]
        for name in names:
            if names.count(name) > 1 or name in _COORDINATES:
                raise InputError(f"A store would hold two things called '{name}'. Rename that layer.")
        if len(self.periods) > MOST_PERIODS:
            raise InputError(
                f"time: {len(self.periods)} periods are more than the {MOST_PERIODS} that a store holds. "
                "Shorten the range or lengthen the step."
            )

    @property
    def axis(self) -> Literal["time", "issued"]:
        return "issued" if self.leads else "time"

    def dimensions(self, variable: Variable) -> dict[str, int]:
        """The variable's dimensions in order, with their lengths."""
        leading = {self.axis: len(self.periods)} | ({"lead": self.leads} if self.leads else {})
        height, width = self.grid.shape
        return {**({} if variable.static else leading), "y": height, "x": width}

    def steps(self, variable: Variable) -> range:
        """The variable's places along the growing axis. A static variable has the one step 0."""
        return range(1 if variable.static else len(self.periods))
