"""Turns layers into pictures of a bounded size, and zones into outlines over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import shapely

from covercube.core.areas import pixel_metres
from covercube.core.projection import in_degrees
from covercube.report.colours import Scale, photograph
from covercube.report.layers import RECENT, Layer, Reel
from covercube.report.views import Images, Site, View
from covercube.runner import Runner

_UNITS = 20_000  # along a drawing's longer side
_MOST_POINTS = 100_000
_PIXELS_A_TASK = 64_000_000


@dataclass(frozen=True)
class Budget:
    """The most cells along a picture's side, and in all of a reel's frames; four times that for a long history."""

    side: int
    pixels: float

    def view(self, site: Site, reel: Reel) -> View:
        return site.view(self.side, self.pixels * (4 if len(reel.steps) > RECENT else 1) / len(reel.labels))


@dataclass(frozen=True)
class Picture:
    """A painted layer. Each frame is a label and an image's address; `legend` leaves out absent classes."""

    layer: Layer
    scale: Scale | None
    frames: list[tuple[str, str]]
    start: int
    legend: list[tuple[str, str]]

    @staticmethod
    def of(layer: Layer, images: Sequence[Images]) -> "Picture":
        """From the images of each of the layer's reels."""
        if layer.scale is None:
            return Picture(layer, None, [(layer.now.labels[0], photograph(np.concatenate(images)))], 0, [])
        scale = (
            layer.scale if isinstance(layer.scale, Scale) else layer.scale(np.concatenate([i.ravel() for i in images]))
        )
        labels, frames = [label for reel in layer.reels for label in reel.labels], [f for each in images for f in each]
        legend = list(zip(scale.colours, scale.labels, strict=True))
        if not scale.ordered:
            shown = sum(np.bincount(scale.steps(frame).ravel(), minlength=len(legend) + 1) for frame in frames)
            legend = [entry for entry, pixels in zip(legend, np.asarray(shown)[1:], strict=True) if pixels]
        start = len(layer.before.labels) if layer.before else 0
        return Picture(layer, scale, list(zip(labels, map(scale.paint, frames), strict=True)), start, legend)

    @property
    def still(self) -> "Picture":
        return replace(self, frames=self.frames[self.start :][:1], start=0)


def paint(layers: Sequence[Layer], site: Site, budget: Budget, runner: Runner) -> Iterator[Picture]:
    """Each layer's picture, as soon as its tasks are done."""
    each = max(1, min(RECENT, _PIXELS_A_TASK // site.window.size))
    tasks, places, due = [], {}, [dict[tuple[int, int], Any]() for _ in layers]
    for number, layer in enumerate(layers):
        for place, reel in enumerate(layer.reels):
            view = budget.view(site, reel)
            for first in range(0, len(reel.steps), each):
                tasks.append(task := partial(reel.cut(slice(first, first + each)).read, [view]))
                places[id(task)], due[number][place, first] = (number, (place, first)), None
    for task, (images,) in runner.run(tasks, "maps"):
        number, part = places[id(task)]
        (parts := due[number])[part] = images
        if all(images is not None for images in parts.values()):
            reels = range(len(layers[number].reels))
            yield Picture.of(
                layers[number], [np.concatenate([parts.pop(k) for k in list(parts) if k[0] == n]) for n in reels]
            )


@dataclass(frozen=True)
class Sheet:
    """The drawing that a site is shown on, in units that keep the ground's proportions."""

    site: Site
    width: int
    height: int
    metres: float
    """In one unit."""

    @staticmethod
    def of(site: Site, pixel: float | None = None) -> "Sheet":
        grid, window = site.grid, site.window
        aspect = abs(grid.transform.a / grid.transform.e)
        if in_degrees(grid.crs):
            aspect *= max(0.05, np.cos(np.radians(grid.transform.f + grid.transform.e * grid.shape[0] / 2)))
        across, down = window.width * aspect**0.5, window.height / aspect**0.5
        units = _UNITS / max(across, down)
        return Sheet(
            site, max(1, round(across * units)), max(1, round(down * units)), (pixel or pixel_metres(grid)) / units
        )

    def place(self, points: Any) -> Any:
        window = self.site.window
        return (points - [window.col, window.row]) * [self.width / window.width, self.height / window.height]

    def outlines(self, polygons: Any, tolerance: float = 4) -> list[str]:
        """An SVG path for each polygon, which is in pixels. They lose detail until their size is in bounds."""
        shapes = shapely.simplify(shapely.transform(polygons, self.place), tolerance)
        if shapely.get_num_coordinates(shapes).sum() > _MOST_POINTS and tolerance < _UNITS / 200:
            return self.outlines(polygons, 2 * tolerance)
        parts, owners = shapely.get_parts(shapes, return_index=True)
        paths = [""] * len(shapes)
        for ring, part in zip(*shapely.get_rings(parts, return_index=True), strict=True):
            points = np.rint(shapely.get_coordinates(ring)[:-1]).astype(int)
            moves = " ".join(map(str, np.diff(points, axis=0).ravel().tolist()))
            paths[owners[part]] += f"M{points[0, 0]} {points[0, 1]}l{moves or '0 0'}z"
        return paths

    @property
    def ruler(self) -> tuple[float, str]:
        """A round distance of about a quarter of the longer side: its share of the width, and its label."""
        rough = self.metres * min(_UNITS / 4, 0.6 * self.width)
        length = max(size for size in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5]) if size <= rough)
        return length / self.metres / self.width, f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
