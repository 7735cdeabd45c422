"""The cube's targets and drivers, as a task reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from covercube.core.grid import Grid, Window
from covercube.store import Array, Published

Floats = NDArray[np.float32]

_FINE_PIXELS = 2048  # along the side of what is read at once to be averaged


@dataclass(frozen=True)
class Record:
    """Small and picklable. With `coarsen`, each pixel is the mean of a square of that many of the cube's."""

    arrays: dict[str, Array]
    coarsen: int = 1

    @staticmethod
    def of(cube: Published, names: Sequence[str], coarsen: int = 1) -> "Record":
        return Record({name: cube.array(name) for name in names}, coarsen)

    @property
    def grid(self) -> Grid:
        fine = next(iter(self.arrays.values())).grid
        height, width = (-(-length // self.coarsen) for length in fine.shape)
        return replace(fine, transform=fine.transform @ Affine.scale(self.coarsen), shape=(height, width))

    def read(self, name: str, steps: Sequence[int], window: Window) -> Floats:
        """One layer as (period, y, x). Periods before the first, like pixels off the grid, are NaN."""
        array, held = self.arrays[name], [step for step in steps if step >= 0]
        if self.coarsen == 1:
            values = array.read(held, window)
        else:
            values = np.empty((len(held), *window.shape), np.float32)
            for (image, step), part in product(
                zip(values, held, strict=True), window.split(_FINE_PIXELS // self.coarsen)
            ):
                image[part.inside(window)] = self._averaged(array.read(step, part.zoom(self.coarsen)), part)
        if early := len(steps) - len(held):
            values = np.concatenate([np.full((early, *window.shape), np.nan, np.float32), values])
        return values

    def _averaged(self, image: Floats, window: Window) -> Floats:
        squares = image.reshape(window.height, self.coarsen, window.width, self.coarsen)
        seen = np.isfinite(squares)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.where(seen, squares, 0).sum(1).sum(2) / seen.sum(1).sum(2), np.float32)
