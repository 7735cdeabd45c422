"""Finds the scenes that the recipe's layers need, asking each source once."""

from collections.abc import Mapping
from datetime import date

from covercube.core.errors import InputError, choices
from covercube.core.periods import Span
from covercube.cube.section import Cube, Layer
from covercube.sources.discovery import Feed, discover
from covercube.sources.headers import Headers
from covercube.sources.stac import Bounds

Origins = Mapping[str, tuple[str, ...]]
"""The bands that a layer takes from each of its sources, in matching order."""


def origins(name: str, layer: Layer, cube: Cube) -> Origins:
    found: dict[str, tuple[str, ...]] = {}
    for text in layer.origin:
        source_name, _, band = text.partition(".")
        if source_name not in cube.sources:
            raise InputError(
                f"layers.{name}.from: there is no source '{source_name}'. {choices(source_name, cube.sources)}"
            )
        if source_name in found:
            raise InputError(f"layers.{name}.from names '{source_name}' twice. For several of its bands, use `bands`.")
        source = cube.sources[source_name]
        every = tuple(each for each, settings in source.bands.items() if not settings.expr)
        found[source_name] = (band,) if band else layer.bands or next(iter(found.values()), every)
        for each in found[source_name]:
            if each not in source.bands:
                raise InputError(
                    f"layers.{name}.from: source '{source_name}' has no band '{each}'. {choices(each, source.bands)}"
                )
    if len({len(bands) for bands in found.values()}) > 1:
        raise InputError(
            f"layers.{name}.from: pooled sources must give the same number of bands. Name a band for each."
        )
    return found


def requested(cube: Cube) -> Span:
    """The days that the recipe asks for."""
    time = cube.time
    if time.periods:
        return Span(time.listed[0].start, time.listed[-1].end)
    return Span(time.start.start if time.start else date.min, time.end.end if time.end else date.max)


def find_feeds(cube: Cube, bounds: Bounds | None, headers: Headers) -> dict[str, list[Feed]]:
    """The feeds of each layer that is made from sources. Layers share a feed, and so its reads, where they can."""
    wanted = {name: origins(name, layer, cube) for name, layer in cube.layers.items() if layer.origin}

    def stored(source: str, bands: tuple[str, ...]) -> tuple[str, ...]:
        # The variables of gridded files need not share their times, so each set is looked for apart.
        if not cube.sources[source].grids:
            bands = tuple(band for each in wanted.values() for band in each.get(source, ()))
        return cube.sources[source].stored(bands)

    keys = {name: [(source, stored(source, bands)) for source, bands in each.items()] for name, each in wanted.items()}
    feeds = {
        (source, bands): discover(source, cube.sources[source], bands, bounds, requested(cube), headers)
        for source, bands in dict.fromkeys(key for each in keys.values() for key in each)
    }
    return {name: [feeds[key] for key in each] for name, each in keys.items()}
