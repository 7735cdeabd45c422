"""What a layer made from sources yields: its variables, and the reduction that fills them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from covercube.core.errors import InputError
from covercube.cube.feeds import Origins, origins
from covercube.cube.section import Cube, Layer
from covercube.cube.timeline import is_static
from covercube.sources.discovery import Feed
from covercube.sources.scene import Scene
from covercube.sources.section import Source
from covercube.store import Variable

AMOUNTS = ("sum", "degree_days")
_UNIT_DAYS = {"s": 1 / 86400, "sec": 1 / 86400, "second": 1 / 86400, "h": 1 / 24, "hr": 1 / 24, "hour": 1 / 24}
_UNIT_DAYS |= {"d": 1, "day": 1, "month": 365.25 / 12, "mon": 365.25 / 12, "year": 365.25, "yr": 365.25}
_RATE = re.compile(
    rf"(.*?)\s*(?:(?:/|\bper\b)\s*({'|'.join(_UNIT_DAYS)})|[ .*]({'|'.join(_UNIT_DAYS)})(?:\^|\*\*)?-1)", re.I
)


@dataclass(frozen=True)
class Product:
    """One reduction: a layer, or one month of a layer that is made `by: month`."""

    layer: Layer
    origins: Origins
    reduce: str
    months: tuple[int, ...]
    variables: tuple[Variable, ...]
    count: Variable | None

    @property
    def name(self) -> str:
        """The layer's."""
        return str(self.variables[0].attrs["layer"])

    @property
    def outputs(self) -> tuple[Variable, ...]:
        return (*self.variables, self.count) if self.count else self.variables

    @property
    def categorical(self) -> bool:
        return self.reduce == "mode" or self.variables[0].categorical


def rate(units: str | None) -> tuple[str | None, float | None]:
    """Splits "mm/day" into "mm" and the days in its unit of time, which is None for an amount."""
    match = _RATE.fullmatch((units or "").strip())
    return (match[1], _UNIT_DAYS[(match[2] or match[3]).lower()]) if match else (units, None)


def units_of(source: Source, band: str, scene: Scene | None) -> str | None:
    asset = scene.assets.get(band) if scene else None
    return source.bands[band].units or (asset.units if asset else None)


def products(name: str, cube: Cube, feeds: Sequence[Feed]) -> list[Product]:
    layer = cube.layers[name]
    taken = origins(name, layer, cube)
    bands = taken[feeds[0].name]
    classes = layer.classes is not None or any(feeds[0].source.bands[band].is_classes for band in bands)
    reduce = layer.reduce or ("mode" if classes else "median")
    _check(name, cube, feeds, reduce, classes)
    definition = {
        **layer.definition(without={"origin", "classes"}),
        "reduce": reduce,
        "from": [cube.sources[source].meaning(each) for source, each in taken.items()],
    }
    common: dict[str, Any] = {"static": is_static(feeds), "definition": definition}
    parts = {f"_{month:02d}": (month,) for month in layer.months or range(1, 13)} if layer.by else {"": layer.months}
    return [
        Product(
            layer,
            taken,
            reduce,
            months,
            tuple(
                _variable(
                    f"{name}{f'_{band}' if len(bands) > 1 else ''}{suffix}", name, layer, feeds[0], band, reduce, common
                )
                for band in bands
            ),
            None
            if common["static"]
            else Variable(f"{name}{suffix}_count", "uint32", attrs={"long_name": "valid observations"}, **common),
        )
        for suffix, months in parts.items()
    ]


def describe(name: str, layer_name: str, layer: Layer, defaults: Mapping[str, Any], **fields: Any) -> Variable:
    """A layer's variable. The recipe's `units`, `valid` and `classes` replace those in `defaults`."""
    units, valid, classes = (
        defaults.get(key) if getattr(layer, key) is None else getattr(layer, key)
        for key in ("units", "valid", "classes")
    )
    attrs = {"layer": layer_name, **({"units": units} if units else {})}
    if classes is not None:
        return Variable.of_classes(name, classes, attrs=attrs, **fields)
    return Variable(name, attrs=attrs | ({"valid_min": valid[0], "valid_max": valid[1]} if valid else {}), **fields)


def _variable(
    name: str, layer_name: str, layer: Layer, feed: Feed, band: str, reduce: str, fields: dict[str, Any]
) -> Variable:
    settings, units = feed.source.bands[band], units_of(feed.source, band, next(iter(feed.scenes), None))
    codes = settings.categorical or (reduce == "mode" and settings.scale is None and not settings.expr)
    defaults: dict[str, Any] = {
        "units": units,
        "valid": settings.valid,
        "classes": settings.classes or ({} if codes else None),
    }
    if reduce in AMOUNTS:
        defaults = {"units": rate(units)[0] if reduce == "sum" else "degC day"}
    if layer.terrain:
        defaults = {"units": "degree" if layer.terrain == "slope" else "1"}
    return describe(name, layer_name, layer, defaults, **fields)


def _check(name: str, cube: Cube, feeds: Sequence[Feed], reduce: str, classes: bool) -> None:
    layer, where = cube.layers[name], f"layers.{name}"
    if classes and (
        reduce not in ("mode", "min", "max") or layer.resampling in ("bilinear", "average") or layer.terrain
    ):
        raise InputError(
            f"{where}: classes cannot be averaged or interpolated. "
            "Use `reduce: mode`, and `resampling: nearest` or `mode`."
        )
    if (layer.by or layer.per) and cube.time.calendar.step in ("month", "season"):
        raise InputError(f"{where}: `by` and `per` need `time.step: year` or `decade`.")
    if reduce not in AMOUNTS and layer.min_coverage is None:
        return
    for feed in feeds:
        scene = next(iter(feed.scenes), None)
        units = [units_of(feed.source, band, scene) for band in origins(name, layer, cube)[feed.name]]
        plain = feed.source.every == "scene" and reduce == "sum" and not any(rate(each)[1] for each in units)
        if not plain and any(each.end is None for scene in feed.scenes for each in scene.observations):
            raise InputError(
                f"{where}: it needs to know how long each observation of '{feed.name}' lasts, "
                "and their dates do not show it. Give the source `every: day` (or hour, '8 days', month, ...), "
                "or `every: scene` to add up scenes as they are."
            )
        if reduce == "degree_days" and any((each or "").lower() in ("k", "kelvin") for each in units):
            raise InputError(
                f"{where}: degree days need degrees Celsius. Add a band with an `expr` that subtracts 273.15."
            )
