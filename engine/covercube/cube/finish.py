"""The last steps for any tile of a layer: terrain, the valid range, class codes and the area's outline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.projection import in_degrees, parse_crs
from covercube.cube.ground import Clip
from covercube.cube.resample import Images, Painter
from covercube.kernels import terrain
from covercube.store import Slices, Variable

WETNESS_REACH = 100
HALOS = {None: 0, "slope": 1, "wetness": WETNESS_REACH + 2}


@dataclass(frozen=True)
class Finish:
    """A piece's task. `valid` holds the ranges that the recipe gives its variables."""

    paint: Painter
    clip: Clip
    step: int
    variables: Sequence[Variable]
    valid: dict[str, tuple[float, float]]

    def __call__(self) -> Slices:
        inside = self.clip.mask()
        images = self.paint(self.clip.tile, inside)
        for variable in self.variables:
            image = images.pop(variable.name)
            if limits := self.valid.get(variable.name):
                image = np.where((image < limits[0]) | (image > limits[1]), np.nan, image)
            if self.clip.outline is not None:
                image = np.where(inside, image, np.nan if image.dtype.kind == "f" else 0)
            if variable.categorical:
                _check_codes(variable, image)
            yield variable.name, self.step, image


def _check_codes(variable: Variable, image: NDArray[Any]) -> None:
    limits = np.iinfo(variable.dtype)
    wrong = (abs(image - np.rint(image)) > 1e-3) | (image < limits.min) | (image > limits.max)
    if wrong.any():
        raise InputError(
            f"layers.{variable.attrs['layer']}: {image[wrong][0]:g} is not one of its class codes. "
            "List it under `classes` or as the band's `nodata`; or, if the layer holds amounts, use another `reduce`."
        )


@dataclass(frozen=True)
class Terrain:
    """Paints slope or wetness from an elevation that is painted with a halo, so that tiles join exactly."""

    elevation: Painter
    grid: Grid
    kind: Literal["slope", "wetness"]

    def __call__(self, window: Window, wanted: NDArray[np.bool_]) -> Images:
        wide = window.pad(HALOS[self.kind])
        images, (dx, dy) = self.elevation(wide, np.ones(wide.shape, np.bool_)), self._metres(wide)
        for name, image in images.items():
            if image.dtype.kind == "f" and self.kind == "slope":
                image = np.degrees(np.arctan(terrain.gradient(image, dx, dy)))
            elif image.dtype.kind == "f":
                image = terrain.wetness(image, dx, dy, WETNESS_REACH)
            images[name] = image[window.inside(wide)]
        return images

    def _metres(self, window: Window) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The width and height of each row's pixels."""
        transform, crs, ones = self.grid.transform, parse_crs(self.grid.crs), np.ones(window.height)
        if not in_degrees(self.grid.crs):
            unit = crs.axis_info[0].unit_conversion_factor
            return ones * transform.a * unit, ones * -transform.e * unit
        geod: Any = crs.get_geod()
        top = np.clip(transform.f + transform.e * (window.row + np.arange(window.height)), -89 - transform.e, 89)
        middle = top + transform.e / 2
        return geod.inv(0 * ones, middle, transform.a * ones, middle)[2], geod.inv(ones, top, ones, top + transform.e)[
            2
        ]
