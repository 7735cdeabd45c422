"""A page for each zone. Pages are made in packs, each of one group's neighbouring zones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from covercube.access.pixels import in_pixels, window_round
from covercube.core.areas import pixel_metres
from covercube.core.digest import fingerprint
from covercube.core.grid import CHUNK, Grid
from covercube.core.location import Location
from covercube.report.atlas import Picture, Sheet
from covercube.report.book import Figures, take
from covercube.report.charts import packed
from covercube.report.downloads import csv_texts
from covercube.report.history import main_charts, other_charts
from covercube.report.layers import Layer, layers_of
from covercube.report.pages import Part, render
from covercube.report.story import Story
from covercube.report.subject import Subject
from covercube.report.views import Site
from covercube.report.words import known, natural

_PAGES_A_PACK = 50
_MAPS = ("main", "chance0", "benchmark-quantile", "classes", "forecast", "change-direction", "photo")
_ALIKE = ("main", "forecast")
_MAPS_A_PAGE, _MAP_SIDE = 4, 160


@dataclass(frozen=True)
class Paddock:
    """`outline` is in the cube's pixels. The `id` starts with that of its pack."""

    id: str
    name: str
    group: str | None
    outline: Any
    story: Story


def in_packs(subject: Subject, zones: Any, book: Figures) -> dict[str, list[Paddock]]:
    """Each pack's zones, by its id. An id depends on no other group's zones."""
    outlines, names = in_pixels(zones.geometry.to_numpy(), subject.cube.grid), zones["zone"].tolist()
    groups = zones["group"].tolist() if "group" in zones else [None] * len(zones)
    (left, top, *_), members, packs = shapely.bounds(outlines).T // (2 * CHUNK), defaultdict(list), {}
    for place in np.lexsort((left, top)):
        members[groups[place]].append(place)
    for group, places in members.items():
        for first in range(0, len(places), _PAGES_A_PACK):
            some = places[first : first + _PAGES_A_PACK]
            pack = f"p{fingerprint(group, names[some[0]])[:10]}"
            packs[pack] = [
                Paddock(f"{pack}-{n}", names[place], group, outlines[place], Story(subject, take(book, place)))
                for n, place in enumerate(some)
            ]
    return packs


def ranked(paddocks: Sequence[Paddock]) -> list[Paddock]:
    """From the most at risk, and otherwise by name."""
    return sorted(
        paddocks, key=lambda each: (-each.story.risk if known(each.story.risk) else np.inf, natural(each.name))
    )


def site_of(paddocks: Sequence[Paddock], grid: Grid) -> Site | None:
    """The land inside these zones, with a margin; None if it is all off the grid."""
    extent = shapely.box(0, 0, grid.shape[1], grid.shape[0])
    parts = shapely.get_parts(shapely.intersection(shapely.make_valid([each.outline for each in paddocks]), extent))
    if not (parts := parts[shapely.area(parts) > 0]).size:
        return None
    window = window_round(parts)
    return Site(grid, window.pad(max(window.shape) // 40) & grid.window, parts)


@dataclass(frozen=True)
class WritePack:
    """The task that writes one pack's pages under `folder`. `versions` is the line at the foot of each."""

    id: str
    paddocks: Sequence[Paddock]
    versions: str
    folder: Location

    def __call__(self) -> Part:
        subject = self.paddocks[0].story.subject
        layers, grid = layers_of(subject), subject.cube.grid
        chosen = [layers[key].still() for key in _MAPS if key in layers][:_MAPS_A_PAGE]
        sites = {paddock.id: site for paddock in self.paddocks if (site := site_of([paddock], grid))}
        pictures, metres, pages = _pictures(chosen, sites), pixel_metres(grid), []
        texts = csv_texts([each.name for each in self.paddocks], [each.story for each in self.paddocks])
        for paddock, csv in zip(self.paddocks, texts, strict=True):
            sheet = Sheet.of(sites[paddock.id], metres) if paddock.id in sites else None
            figures = main_charts(paddock.story), other_charts(paddock.story)
            fields = {"sheet": sheet, "pictures": pictures[paddock.id], "figures": figures, "csv": packed(csv)}
            pages.append(render("paddock", paddock.story, paddock=paddock, versions=self.versions, **fields))
        return Part.save(self.folder, self.id, "".join(pages))


def _pictures(layers: Sequence[Layer], sites: Mapping[str, Site]) -> dict[str, list[Picture]]:
    """The main layer and its forecast lie side by side, so they share a scale."""
    views, pictures = [site.view(_MAP_SIDE) for site in sites.values()], defaultdict(list)
    read = {layer.key: [reel.read(views) for reel in layer.reels] for layer in layers}
    for place, name in enumerate(sites):
        images = {key: [reel[place] for reel in reels] for key, reels in read.items()}
        for layer in layers:
            if layer.key in _ALIKE and callable(layer.scale):
                both = np.concatenate([images[key][0] for key in _ALIKE if key in images])
                layer = replace(layer, scale=layer.scale(both))
            pictures[name].append(Picture.of(layer, images[layer.key]))
    return pictures
