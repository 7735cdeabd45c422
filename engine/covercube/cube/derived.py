"""Layers made from other layers, or from a vector file."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError, choices
from covercube.core.expression import Expression
from covercube.core.grid import Grid, Window
from covercube.core.vectors import burn, read_vectors
from covercube.core.zones import column
from covercube.cube.finish import Finish
from covercube.cube.ground import Ground
from covercube.cube.products import describe
from covercube.cube.resample import Images, Painter
from covercube.cube.section import Layer
from covercube.store import Array, Draft, Piece, Variable

Floats = NDArray[np.float32]

FRACTIONS = ("bare", "green", "nongreen")
_REFLECTANCES = (("green",), ("red",), ("nir", "nir08"), ("swir1", "swir16"), ("swir2", "swir22"))
_UNMIX_AT_ONCE = 2048
_models = threading.local()


@dataclass(frozen=True)
class Derived:
    """`formula` maps the images of the `used` variables to one image for each of `variables`."""

    layer: Layer
    variables: tuple[Variable, ...]
    used: tuple[str, ...]
    formula: Callable[[Mapping[str, Floats]], Sequence[Floats]]

    def pieces(self, draft: Draft, ground: Ground) -> Iterator[Piece]:
        arrays = {name: draft.array(name) for name in self.used}
        for step in draft.layout.steps(self.variables[0]):
            for tile in ground.tiles:
                inputs = " ".join(draft.digest(name, step, tile) for name in self.used)
                yield _piece(self.layer, self.variables, partial(self._paint, arrays, step), ground, step, tile, inputs)

    def _paint(self, arrays: Mapping[str, Array], step: int, window: Window, wanted: NDArray[np.bool_]) -> Images:
        images = self.formula({name: array.read(step, window) for name, array in arrays.items()})
        return {variable.name: image for variable, image in zip(self.variables, images, strict=True)}


def _piece(
    layer: Layer, variables: Sequence[Variable], paint: Painter, ground: Ground, step: int, tile: Window, inputs: str
) -> Piece:
    names = [variable.name for variable in variables]
    valid = dict.fromkeys(names, layer.valid) if layer.valid else {}
    return Piece(names, [step], tile, inputs, Finish(paint, ground.clips[tile], step, variables, valid))


def in_rounds(layers: Mapping[str, Layer], made: Sequence[Variable]) -> list[list[Derived]]:
    """The `expr` and `unmix` layers, in rounds that each need only what the rounds before have made."""
    known = {variable.name: variable for variable in made}
    waiting, rounds = {name: layer for name, layer in layers.items() if layer.expr or layer.unmix}, []
    while waiting:
        ready = {name: derived for name, layer in waiting.items() if (derived := _derive(name, layer, known))}
        if not ready:
            raise _unmet(waiting, known)
        rounds.append(list(ready.values()))
        known |= {variable.name: variable for derived in ready.values() for variable in derived.variables}
        waiting = {name: layer for name, layer in waiting.items() if name not in ready}
    return rounds


def _needs(layer: Layer, known: Mapping[str, Variable]) -> tuple[str, ...]:
    if layer.expr:
        return layer.expr.names
    spellings = [[f"{layer.unmix}_{band}" for band in bands] for bands in _REFLECTANCES]
    return tuple(next((name for name in names if name in known), names[0]) for names in spellings)


def _derive(name: str, layer: Layer, known: Mapping[str, Variable]) -> Derived | None:
    used = _needs(layer, known)
    if not set(used) <= known.keys():
        return None
    fields = {"static": all(known[each].static for each in used), "definition": layer.definition(without={"classes"})}
    if layer.expr:
        return Derived(layer, (describe(name, name, layer, {}, **fields),), used, partial(_evaluate, layer.expr))
    variables = (
        describe(f"{name}_{part}", name, layer, {"units": "%", "valid": (0, 100)}, **fields) for part in FRACTIONS
    )
    return Derived(layer, tuple(variables), used, partial(_unmix, name))


def _unmet(waiting: Mapping[str, Layer], known: Mapping[str, Variable]) -> InputError:
    promised = [
        f"{name}{part}"
        for name, layer in waiting.items()
        for part in ([f"_{p}" for p in FRACTIONS] if layer.unmix else [""])
    ]
    for name, layer in waiting.items():
        for used in _needs(layer, known):
            if used not in known and used not in promised:
                names = [each for each in (*known, *promised) if each != name and not each.endswith("_count")]
                return InputError(f"layers.{name}: the cube has no variable '{used}'. {choices(used, names)}")
    return InputError(f"layers: {' and '.join(waiting)} are defined by each other or by themselves. Break the circle.")


def _evaluate(expression: Expression, images: Mapping[str, Floats]) -> list[Floats]:
    return [expression(images).copy()]


def _unmix(name: str, images: Mapping[str, Floats]) -> list[Floats]:
    """Bare, green and non-green cover in percent, which add up to 100, from reflectance on a scale of 0 to 1."""
    from ai_edge_litert.environment import Environment, LogSeverity
    from fractionalcover3 import data, unmixcover

    bands = np.stack(list(images.values()))
    seen = ~np.isnan(bands).any(axis=0)
    pixels = bands[:, seen]
    if pixels.size and np.median(pixels[2, ::97]) > 2:
        raise InputError(
            f"layers.{name}: reflectance must be on a scale of 0 to 1. Give the source's bands their `scale`."
        )
    if not hasattr(_models, "model"):
        Environment.create(min_logger_severity=LogSeverity.ERROR)  # or the model's runtime chatters on stderr
        _models.model = data.get_model()
    shares = np.empty((3, pixels.shape[1]), np.float32)
    batch = np.zeros((6, 1, _UNMIX_AT_ONCE), np.float32)  # the model takes a blue band, and ignores it
    for first in range(0, pixels.shape[1], _UNMIX_AT_ONCE):
        part = pixels[:, first : first + _UNMIX_AT_ONCE]
        batch[1:, 0, : part.shape[1]] = part
        shares[:, first : first + _UNMIX_AT_ONCE] = unmixcover.unmix_fractional_cover(batch, _models.model)[
            :, 0, : part.shape[1]
        ]
    shares = shares.clip(1e-9, None)
    cover = np.full((3, *seen.shape), np.nan, np.float32)
    cover[:, seen] = 100 * (shares / shares.sum(axis=0))
    return list(cover)


class Burnt:
    """A static layer of a vector file's attribute. Text becomes classes, numbered from 1 in sorted order."""

    def __init__(self, name: str, layer: Layer, grid: Grid) -> None:
        features = read_vectors(layer.vector or "").to_crs(grid.crs)
        where = f"layers.{name}.attribute: {layer.vector}"
        values = column(features, layer.attribute, where) if layer.attribute else features.geometry.notna()
        classes = None
        if values.dtype.kind not in "biuf":
            values = values.astype("string").str.strip().replace("", None)
            classes = layer.classes or dict(enumerate(sorted(values.dropna().unique()), 1))
            values = values.map({label: code for code, label in classes.items()})
        self._layer, self._grid = layer, grid
        self._shapes, self._values = features.geometry.to_numpy(), values.astype(float).to_numpy()
        definition = layer.definition(without={"vector", "classes"})
        self.variable = describe(name, name, layer, {"classes": classes}, static=True, definition=definition)

    def pieces(self, draft: Draft, ground: Ground) -> Iterator[Piece]:
        index = shapely.STRtree(self._shapes)
        for tile in ground.tiles:
            near = np.sort(index.query(shapely.box(*self._grid.crop(tile).boundingbox)))
            shapes, values = self._shapes[near], self._values[near]
            inputs = fingerprint(shapely.to_wkb(shapes, hex=True).tolist(), values.tolist())
            paint = partial(_burn, self.variable.name, shapes, values, self._layer.background, self._grid)
            yield _piece(self._layer, [self.variable], paint, ground, 0, tile, inputs)


def _burn(
    name: str, shapes: Any, values: Any, background: float | None, grid: Grid, window: Window, wanted: Any
) -> Images:
    image = burn(shapes, values, grid.crop(window))
    return {name: image if background is None else np.where(np.isnan(image), np.float32(background), image)}
