"""Stepped colour scales that colour-blind readers can follow, and pictures painted with them."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import NDArray
from PIL import Image

_STEPS = 8
_MOST_COLOURS = 255


@dataclass(frozen=True)
class Scale:
    """A value takes the colour of the step between two `edges`. `ticks` label those, unless the steps have names."""

    edges: tuple[float, ...]
    colours: tuple[str, ...]
    labels: tuple[str, ...]
    ticks: tuple[str, ...] = ()
    units: str = ""
    ordered: bool = True

    @staticmethod
    def stepped(
        edges: Sequence[float], ramp: str, units: str = "", centre: float | None = None, times: int = 1
    ) -> "Scale":
        """With a `centre`, the ramp's two hues part there. Edges are written `times` larger."""
        count = len(edges) + 1
        if centre is None:
            places = np.linspace(0.04, 0.92, count)
        else:
            under = int(np.searchsorted(edges, centre, "right"))
            places = np.r_[np.linspace(0.36, 0.08, under)[::-1], np.linspace(0.58, 0.94, count - under)]
        ticks, suffix = [f"{edge * times:z.6g}" for edge in edges], units if units == "%" else f" {units}".rstrip()
        spans = [f"under {ticks[0]}", *(f"{low} to {high}" for low, high in pairwise(ticks))]
        labels = (*(span + suffix for span in spans), f"{ticks[-1]}{suffix} or more")
        return Scale(tuple(edges), _ramp(ramp, tuple(places)), labels, tuple(ticks), units)

    @staticmethod
    def fitted(
        values: NDArray[Any], ramp: str, units: str, centre: float | None = None, steps: int = _STEPS
    ) -> "Scale":
        """Round steps over most of the values. The centre is an edge, if the values come near it."""
        some = values.ravel()[:: max(1, values.size // 50_000) | 1]
        some = some[np.isfinite(some)]
        low, high = np.percentile(some, [2, 98]).tolist() if some.size else (0, 1)
        if centre == 0:
            low, high = -max(-low, high), max(-low, high)
        rough = (high - low) / steps or abs(high) or 1
        step = min(size for size in 10.0 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if size >= 0.8 * rough)
        origin = centre or 0
        first, last = np.floor((low - origin) / step) + 1, np.ceil((high - origin) / step) - 1
        return Scale.stepped((origin + step * np.arange(first, max(first, last) + 1)).tolist(), ramp, units, centre)

    @staticmethod
    def worded(edges: Sequence[float], words: Sequence[str], ramp: str) -> "Scale":
        return Scale(tuple(edges), _ramp(ramp, tuple(np.linspace(0.1, 0.9, len(words)))), tuple(words))

    @staticmethod
    def of_classes(classes: Mapping[int, tuple[str, str]]) -> "Scale":
        """From each code's name and colour."""
        classes = classes or {0: ("", "#000000")}  # a map that is wholly missing
        codes = sorted(classes)
        if len(codes) > _MOST_COLOURS:
            codes, classes = codes[:_MOST_COLOURS], {**classes, codes[_MOST_COLOURS - 1]: ("other classes", "#555555")}
        names, colours = zip(*(classes[code] for code in codes), strict=True)
        return Scale(tuple(codes[1:]), colours, names, ordered=False)

    def steps(self, image: NDArray[Any]) -> NDArray[np.uint8]:
        """Each pixel's step from 1, or 0 where it is missing."""
        steps: NDArray[np.uint8] = (~np.isnan(image)).astype(np.uint8)
        for edge in np.array(self.edges, np.float32):
            steps += image >= edge
        return steps

    def paint(self, image: NDArray[Any]) -> str:
        picture = Image.fromarray(self.steps(image))
        picture.putpalette(bytes.fromhex("".join(colour[1:] for colour in ("#000000", *self.colours))))
        return _address(picture, "png", transparency=0, compress_level=4)


def photograph(bands: NDArray[np.float32]) -> str:
    """Red, green and blue as the eye would see them, with the contrast stretched."""
    valid = np.isfinite(bands).all(0)
    low, high = np.percentile(bands[:, valid], [0.5, 99.5]) if valid.any() else (0, 1)
    light = np.clip((np.where(valid, bands, low) - low / 2) / ((high - low / 2) or 1), 0, 1) ** 0.7
    return _address(Image.fromarray((255 * np.dstack([*light, valid])).astype(np.uint8)), "webp", quality=90, method=1)


@cache
def _ramp(name: str, places: tuple[float, ...]) -> tuple[str, ...]:
    return tuple(map(to_hex, colormaps[name](places)))


def _address(picture: Image.Image, kind: str, **options: Any) -> str:
    picture.save(file := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
