"""The fused task: read, mask and reduce one period's scenes over a window of a grid."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core import spares
from covercube.core.grid import Grid, Window
from covercube.core.periods import Period
from covercube.cube.products import Product, rate, units_of
from covercube.cube.reducers import RUNNING, Reducer, Timing
from covercube.cube.resample import Flags, Images, coarsened, in_parts
from covercube.sources.placing import ElsewhereError, OwnCells, Placer
from covercube.sources.reading import Patch, read_scenes
from covercube.sources.scene import Observation, Scene
from covercube.sources.section import Source

MEMORY = 450e6
"""The bytes of scenes that a task holds at once."""

_STRIP = 12e6  # bytes decoded at a time: they fit the cache, and threads seldom trade the GIL
_SMALLEST = 64 * 64

Read = tuple[Scene, Mapping[str, Patch]]


@dataclass(frozen=True)
class Composite:
    """With `zoom`, scenes are reduced on a grid that many times finer, which is then averaged down."""

    grid: Grid
    sources: Mapping[str, Source]
    products: Sequence[Product]
    scenes: Sequence[Scene]
    period: Period | None
    run: str
    zoom: int = 1

    def __call__(self, window: Window, wanted: Flags) -> Images:
        return coarsened(self._on_fine_grid, self.products, self.zoom, window, wanted)

    @property
    def _stored(self) -> dict[str, tuple[str, ...]]:
        return {
            name: source.stored(tuple(band for product in self.products for band in product.origins[name]))
            for name, source in self.sources.items()
        }

    def bytes_a_pixel(self) -> dict[datetime, float]:
        """What the observations of each time take in memory, in order of time."""
        stored, costs = self._stored, defaultdict[datetime, float](float)
        for scene in self.scenes:
            size = 1 + sum(scene.assets[band].itemsize for band in stored[scene.source])
            for observation in scene.observations:
                costs[observation.start] += size
        return dict(sorted(costs.items()))

    def _on_fine_grid(self, window: Window, wanted: Flags) -> Images:
        costs = self.bytes_a_pixel()
        at_once = max(costs.values(), default=0) if self._running else sum(costs.values())
        if at_once * window.size > MEMORY and window.size > _SMALLEST:
            return in_parts(self._on_fine_grid, window, wanted)
        placer = Placer(self.grid.zoom(self.zoom), window)
        if own := OwnCells.of(placer, (scene.lattice for scene in self.scenes)):
            with suppress(ElsewhereError):
                images = self._reduce(own, own.under(wanted), costs)
                return {name: own.onto_grid(image) for name, image in images.items()}
        return self._reduce(placer, wanted, costs)

    @property
    def _running(self) -> bool:
        return all(product.reduce in RUNNING for product in self.products)

    def _reduce(self, placer: Placer | OwnCells, wanted: Flags, costs: Mapping[datetime, float]) -> Images:
        reducers = [Reducer(product, self.period, wanted.size) for product in self.products]
        for times in _batches(costs, MEMORY / wanted.size if self._running else np.inf):
            self._add(times, placer, wanted, reducers)
        images: Images = {}
        for product, reducer in zip(self.products, reducers, strict=True):
            values, count = reducer.result()
            for variable, image in zip(product.outputs, [*values, count], strict=False):
                images[variable.name] = image.reshape(wanted.shape)
        return images

    def _add(self, times: set[datetime], placer: Placer | OwnCells, wanted: Flags, reducers: list[Reducer]) -> None:
        chosen = (scene.select(lambda each: each.start in times) for scene in self.scenes)
        scenes = [scene for scene in chosen if scene.observations]
        patches = read_scenes(scenes, self.sources, self._stored, placer, wanted, self.run)
        reads: list[Read] = [(scene, bands) for scene, bands in zip(scenes, patches, strict=True) if bands]
        for product, reducer in zip(self.products, reducers, strict=True) if reads else ():
            order, timing = self._arrange(product, reads)
            (height, width), series = wanted.shape, (len(product.variables), len(timing.days))
            step = min(height, max(1, int(_STRIP / (4 * math.prod(series) * width))))
            buffer = spares.empty((math.prod(series) * step * width,), np.float32)
            for first in range(0, height, step):
                rows = min(step, height - first)
                stack = buffer[: math.prod(series) * rows * width].reshape(*series, -1)
                self._decode(product, reads, first, stack.reshape(*series, rows, width))
                strip = slice(first * width, (first + rows) * width)
                reducer.add(stack if order is None else stack.take(order, axis=1), timing, strip)

    def _decode(self, product: Product, reads: list[Read], first: int, stack: NDArray[np.float32]) -> None:
        row = 0
        for scene, patches in reads:
            rows = slice(row, row := row + len(scene.observations))
            for place, band in enumerate(product.origins[scene.source]):
                _evaluate(self.sources[scene.source], patches, first, band, stack[place, rows])

    def _arrange(self, product: Product, reads: list[Read]) -> tuple[NDArray[np.intp] | None, Timing]:
        """Puts the observations of a pass side by side. Where they overlap, the scene whose id sorts last is used."""
        reads.sort(key=lambda read: read[0].id, reverse=True)
        reads.sort(key=lambda read: pass_of(read[0], read[0].observations[0]))
        rows = [(scene, each) for scene, _ in reads for each in scene.observations]
        order = sorted(range(len(rows)), key=lambda row: pass_of(*rows[row]))
        passes = [pass_of(*rows[row]) for row in order]
        repeats = np.array([row > 0 and passes[row] == passes[row - 1] for row in range(len(rows))])
        days = np.array([(each.end - each.start) / timedelta(1) if each.end else 0.0 for _, each in rows])
        per = np.concatenate(
            [np.tile(self._unit_days(product, scene), len(scene.observations)) for scene, _ in reads], axis=1
        )
        # A month's rate is that month's amount, however long the month is.
        weights = np.where(np.isnan(per) | ((per > 28) & (abs(days / per - 1) < 0.1)), 1.0, days / per)
        shuffled = order != list(range(len(rows)))
        return np.array(order) if shuffled else None, Timing(
            repeats, days[order], np.ascontiguousarray(weights[:, order])
        )

    def _unit_days(self, product: Product, scene: Scene) -> NDArray[np.float64]:
        """(band, 1): the days that each band's values are a rate over, or NaN if they are to be taken as they are."""
        bands = product.origins[scene.source]
        if product.reduce != "sum":
            return np.full((len(bands), 1), 1.0 if product.reduce == "degree_days" else np.nan)
        return np.array([[rate(units_of(self.sources[scene.source], band, scene))[1] or np.nan] for band in bands])


def pass_of(scene: Scene, observation: Observation) -> tuple[datetime, str]:
    return observation.start, scene.platform or scene.source


def _batches(costs: Mapping[datetime, float], budget: float) -> Iterator[set[datetime]]:
    batch, spent = set[datetime](), 0.0
    for time, cost in costs.items():
        if batch and spent + cost > budget:
            yield batch
            batch, spent = set(), 0.0
        batch.add(time)
        spent += cost
    if batch:
        yield batch


def _evaluate(source: Source, patches: Mapping[str, Patch], first: int, name: str, out: NDArray[np.float32]) -> Any:
    """Fill `out` (observation, y, x) with a stored band, or with one that is computed from others."""
    band = source.bands[name]
    if band.expr is None:
        patches[name].decode(first, out)
        return out
    operand = partial(_evaluate, source, patches, first)
    out[:] = band.expr({used: operand(used, np.empty_like(out)) for used in band.expr.names})
    if band.valid:
        out[(out < band.valid[0]) | (out > band.valid[1])] = np.nan
    return out
