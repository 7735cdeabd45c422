"""From a source's settings to its dated scenes. No pixels are read."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

import numpy as np

from covercube.core.location import is_local
from covercube.core.periods import Span
from covercube.core.projection import LONLAT, carry
from covercube.sources import files, grids, stac, timing
from covercube.sources.headers import Headers, lattice_of
from covercube.sources.items import Scenes
from covercube.sources.scene import TIMELESS, Extent, Lattice, Scene
from covercube.sources.section import Source

ALL_TIME = Span(date.min, date.max)
_BEYOND = timedelta(32)  # a day for the solar day, and the rest to see whether the data carries on


@dataclass(frozen=True)
class Feed:
    """Some bands of one source, and the scenes that hold them, in order of time."""

    name: str
    source: Source
    scenes: list[Scene]
    lattice: Lattice | None
    simulated: bool

    @property
    def timeless(self) -> bool:
        return self.source.static or (bool(self.scenes) and self.scenes[0].observations[0].start == TIMELESS.start)

    @property
    def local(self) -> bool:
        return all(is_local(asset.href) for scene in self.scenes[:1] for asset in scene.assets.values())

    @property
    def era(self) -> Span:
        return era(self.source)


def era(source: Source) -> Span:
    return Span(source.first.start if source.first else date.min, source.last.end if source.last else date.max)


def discover(
    name: str, source: Source, bands: tuple[str, ...], bounds: stac.Bounds | None, span: Span, headers: Headers
) -> Feed:
    """The scenes that hold these stored bands, for at least these bounds in degrees and these days."""
    own = era(source)
    wide = Span(
        max(own.start, span.start - _BEYOND if span.start > date.min else date.min),
        min(own.end, span.end + _BEYOND if span.end < date.max else date.max),
    )
    if source.grids:
        scenes, simulated = grids.scenes(name, source, bands, wide, headers)
    else:
        found = Scenes(name, source, bands)
        if source.stac is None:
            found.add(files.items(name, source, wide, headers))
        elif source.static or wide.start < wide.end:
            collections = [*source.stac.collection, *sorted(found.companions)] if source.stac.collection else []
            days = ALL_TIME if source.static else _with_margin(wide)
            found.add(stac.search(source.stac, source.access, collections, bounds, days))
        scenes, simulated = list(found), found.simulated
    scenes = timing.schedule(scenes, source.every, lambda scene: _longitude(scene.extent))
    scenes = [
        scene.select(lambda each: each == TIMELESS or own.start <= each.start.date() < own.end) for scene in scenes
    ]
    scenes = sorted(
        (scene for scene in scenes if scene.observations), key=lambda scene: (scene.observations[0].start, scene.id)
    )
    return Feed(name, source, scenes, _lattice(scenes, source, headers), simulated or source.simulated)


def _with_margin(span: Span) -> Span:
    day = timedelta(1)
    return Span(
        span.start - day if span.start > date.min else date.min, span.end + day if span.end < date.max else date.max
    )


@lru_cache(maxsize=4096)
def _longitude(extent: Extent) -> float:
    west, south, east, north = extent.bounds
    centre = np.array([(west + east) / 2]), np.array([(south + north) / 2])
    return float((np.nan_to_num(carry(*centre, extent.crs, LONLAT)[0][0]) + 180) % 360 - 180)


def _lattice(scenes: list[Scene], source: Source, headers: Headers) -> Lattice | None:
    """The first scene's, from its file if the catalog does not say."""
    if not scenes or scenes[0].lattice:
        return scenes[0].lattice if scenes else None
    asset = next(iter(scenes[0].assets.values()))
    return lattice_of(headers.of_raster(asset.href, asset.version, source))
