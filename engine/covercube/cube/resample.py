"""Brings composites from a finer or a coarser lattice to the cube's grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.grid import Grid, Window
from covercube.cube.products import Product
from covercube.kernels import composites, sampling
from covercube.sources.placing import Knots, Placer
from covercube.sources.scene import Lattice
from covercube.store import Array

Flags = NDArray[np.bool_]
Images = dict[str, NDArray[Any]]
Painter = Callable[[Window, Flags], Images]
"""Gives each variable's image over a window, right at least at the wanted pixels."""

_FINE_PIXELS = 2**21


def in_parts(paint: Painter, window: Window, wanted: Flags) -> Images:
    """Paint a window in two halves, cut between the 256-pixel blocks of most files where it can be."""
    longest = max(window.shape)
    cut = longest // 512 * 256 or longest // 2
    rows, cols = (cut, 0) if window.height == longest else (0, cut)
    halves = (
        Window(window.row, window.col, rows or window.height, cols or window.width),
        window.shift(rows, cols) & window,
    )
    first, second = (paint(half, wanted[half.inside(window)]) for half in halves)
    return {name: np.concatenate([first[name], second[name]], axis=0 if rows else 1) for name in first}


def coarsened(paint: Painter, products: Sequence[Product], zoom: int, window: Window, wanted: Flags) -> Images:
    """Paint `zoom` times finer, and take each pixel's mean, or its commonest class, and its highest count."""
    if zoom == 1:
        return paint(window, wanted)
    if window.size * zoom**2 > _FINE_PIXELS and window.size > 1:
        return in_parts(partial(coarsened, paint, products, zoom), window, wanted)
    fine = paint(window.zoom(zoom), wanted.repeat(zoom, axis=0).repeat(zoom, axis=1))
    images = {}
    for product in products:
        for variable in product.outputs:
            cells = fine[variable.name].reshape(window.height, zoom, window.width, zoom).transpose(1, 3, 0, 2)
            stack = cells.reshape(zoom**2, window.size)
            if variable is product.count:
                image = stack.max(axis=0)
            elif product.categorical or product.layer.resampling == "mode":
                image = composites.mode(np.ascontiguousarray(stack))
            else:
                with np.errstate(invalid="ignore"):
                    image = (np.nansum(stack, axis=0, dtype=np.float64) / (stack == stack).sum(axis=0)).astype(
                        np.float32
                    )
            images[variable.name] = image.reshape(window.shape)
    return images


@dataclass(frozen=True)
class Resample:
    """Paints from composites that were made on their source's own lattice."""

    grid: Grid
    products: Sequence[Product]
    arrays: Mapping[str, Array]
    step: int
    smooth: bool
    zoom: int = 1

    def __call__(self, window: Window, wanted: Flags) -> Images:
        return coarsened(self._on_fine_grid, self.products, self.zoom, window, wanted)

    def _on_fine_grid(self, window: Window, wanted: Flags) -> Images:
        grid, own = self.grid.zoom(self.zoom), next(iter(self.arrays.values())).grid
        placement = Placer(grid, window).place(Lattice(own.crs, own.transform, own.shape), turn=False)
        knots = Knots.of(grid, window, own.crs, ~own.transform) if self.smooth else None
        images = {}
        for product in self.products:
            for variable in product.outputs:
                array = self.arrays[variable.name]
                if knots and variable is not product.count:
                    cover = knots.cover(1)
                    values, corner = array.read(self.step, cover), (cover.row, cover.col)
                    image = sampling.bilinear(values, corner, knots.positions, knots.step, knots.origin, knots.shape)
                else:
                    image = array.read_stored(self.step, placement.window).ravel()
                    image = image if placement.cells is None else image.take(placement.cells)
                    if placement.shown is not None:
                        image[~placement.shown.ravel()] = array.variable.fill
                images[variable.name] = image.reshape(window.shape)
        return images
