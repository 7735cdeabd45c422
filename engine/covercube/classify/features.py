"""What a model sees: the cube's layers in one period of the map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.periods import Period
from covercube.store import Array, Published

MOST_FEATURES = 2000


@dataclass(frozen=True)
class Stack:
    """Each layer's variables at each of the cube's `steps`. A class variable gives one feature for each class.

    A pixel is seen only where every layer has `min_valid` of its values. Elsewhere the map has a gap, rather than a
    guess from soil and climate alone.
    """

    layers: tuple[tuple[Array, ...], ...]
    steps: tuple[int, ...]
    min_valid: float

    @property
    def grid(self) -> Grid:
        return self.layers[0][0].grid

    @property
    def arrays(self) -> list[Array]:
        return [array for layer in self.layers for array in layer]

    def token(self, cube: Published) -> str:
        return cube.token([array.variable.name for array in self.arrays], self.steps)

    def describe(self, periods: Sequence[Period]) -> list[dict[str, Any]]:
        """The name and units of each feature. `periods` are the cube's."""
        parts = [periods[step] for step in self.steps]
        times = [f" {p.start:%m}" if p.months < 12 else f" year {n + 1}" for n, p in enumerate(parts)]
        return [
            {"name": f"{variable.name}{kind}{time}", "units": variable.attrs.get("units")}
            for variable in (array.variable for array in self.arrays)
            for time in ([""] if variable.static or len(parts) == 1 else times)
            for kind in [f"={code}" for code in variable.classes] or [""]
        ]

    def read(self, window: Window) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """The (feature, y, x) values, with NaN where missing, and the (y, x) pixels that are seen."""
        planes, seen = [], np.ones(window.shape, bool)
        for layer in self.layers:
            values = [self._read(array, window) for array in layer]
            gaps = sum(np.isnan(part).sum(0, np.uint16) for part in values)
            seen &= gaps <= sum(map(len, values)) * (1 - self.min_valid) + 1e-6
            planes += values
        return np.concatenate(planes), seen

    def _read(self, array: Array, window: Window) -> NDArray[np.float32]:
        values = array.read([0] if array.variable.static else self.steps, window)
        if not array.variable.classes:
            return values
        flags = values[:, None] == np.array(list(array.variable.classes))[:, None, None]
        return np.where(np.isnan(values[:, None]), np.float32(np.nan), flags).reshape(-1, *window.shape)

    def pixels(
        self, window: Window, focal: Sequence[int], wanted: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """The (feature, pixel) values of the wanted pixels that are seen, and a mask of which those are.

        After the features come each one's means over the `focal` windows.
        """
        halo = window.pad(max(focal, default=0) // 2)
        values, seen = self.read(halo)
        chosen = seen[window.inside(halo)] & (True if wanted is None else wanted)
        if focal:
            values = _with_means(values, focal, window.inside(halo))
        values = values.reshape(len(values), -1)
        return values if chosen.all() else np.compress(chosen.ravel(), values, axis=1), chosen


def _with_means(values: NDArray[np.float32], sides: Sequence[int], core: Any) -> NDArray[np.float32]:
    from covercube.kernels.focal import focal_means

    count, shape = len(values), values[core].shape[1:]
    widened = np.empty((count * (1 + len(sides)), *shape), np.float32)
    widened[:count] = values[core]
    for image, means in zip(values, widened[count:].reshape(count, len(sides), *shape), strict=True):
        focal_means(image, np.array(sides), means)
    return widened


def find_layers(cube: Published, names: Sequence[str], key: str) -> tuple[tuple[Array, ...], ...]:
    """Each name is a variable of the cube, or a layer that makes several, as `sr` makes sr_blue and sr_red."""
    layers = []
    for name in dict.fromkeys(names):
        members = [other for other, variable in cube.variables.items() if variable.attrs.get("layer") == name]
        if name in cube.variables or not members:
            members = [cube.variable(name, key).name]
        layers.append(tuple(map(cube.array, members)))
    return tuple(layers)


def refuse_too_many(count: int, key: str) -> None:
    if count > MOST_FEATURES:
        raise InputError(
            f"{key}: {count:,} features are more than the limit of {MOST_FEATURES:,}. "
            "Use fewer layers or focal windows, or a longer step in the cube."
        )
