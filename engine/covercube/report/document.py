"""A whole page: the report of everything, or of one property."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from covercube.report.atlas import Picture, Sheet
from covercube.report.charts import Figure
from covercube.report.history import main_charts, other_charts
from covercube.report.paddocks import Paddock, ranked
from covercube.report.pages import Part, render
from covercube.report.provenance import gaps
from covercube.report.story import Story
from covercube.report.trust import Trust
from covercube.report.words import known

_NAMED = 8
_NEGLIGIBLE = 0.01  # of a zone's area, or of 5 ha


@dataclass(frozen=True)
class Document:
    """`story` is of all the `paddocks`, or of the whole area. `properties` gives each group's own file."""

    title: str
    story: Story
    paddocks: Sequence[Paddock]
    sheet: Sheet | None
    trust: Trust | None
    properties: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def ranked(self) -> list[Paddock]:
        return ranked(self.paddocks)

    @property
    def outcomes(self) -> list[Paddock]:
        """The zones whose last outlook can be checked."""
        return [paddock for paddock in self.ranked if known(paddock.story.at("outcome.mean"))]

    @property
    def held(self) -> tuple[int, int]:
        """How many of the last outlook's 90% intervals held, and how many there were."""
        keys = "last.q05", "outcome.mean", "last.q95"
        low, seen, high = np.array([[paddock.story.at(key) for paddock in self.outcomes] for key in keys])
        return int(np.sum((low <= seen) & (seen <= high))), int(np.isfinite(low).sum())

    @property
    def worst(self) -> list[Paddock]:
        """The few that the first page names."""
        most = _NAMED if self.story.subject.forecast or self.story.makeup else 2 * _NAMED
        least = 0 if self.story.threshold is None else _NEGLIGIBLE
        return [each for each in self.ranked if each.story.risk > least * max(each.story.hectares, 5)][:most]

    def pins(self, paddocks: Sequence[Paddock]) -> list[tuple[Any, Paddock]]:
        """Where each zone's label goes, in percent of the map's width and height."""
        if not self.sheet:
            return []
        places = (
            self.sheet.place(np.array(shapely.maximum_inscribed_circle(each.outline).coords[0])) for each in paddocks
        )
        return [
            ((100 * place / [self.sheet.width, self.sheet.height]).round(1), each)
            for place, each in zip(places, paddocks, strict=True)
        ]

    @cached_property
    def fence(self) -> list[str]:
        """The paths that a property's maps are cut to. The report of everything has none."""
        site = self.sheet and self.sheet.site
        return (
            self.sheet.outlines(shapely.get_parts(shapely.union_all(site.fence)))
            if self.sheet and site and site.fence is not None
            else []
        )

    def layer(self, picture: Picture) -> Part:
        return Part.of(f"layer-{picture.layer.key}", render("layer", self.story, picture=picture))

    def lists(self) -> list[Part]:
        """The parts that grow with the number of zones."""
        paths = (
            self.sheet.outlines([paddock.outline for paddock in self.paddocks]) if self.sheet and self.paddocks else []
        )
        outlines = render("outlines", self.story, outlines=zip(self.paddocks, paths, strict=False))
        return [
            Part.of("outlines", outlines),
            Part.of("list", render("list", self.story, document=self) * bool(self.paddocks)),
        ]

    def html(self, stills: Sequence[Picture], parts: Sequence[Part], sources: Sequence[Figure], **more: Any) -> bytes:
        """`stills` are the layers' opening frames, in the order of the map's menu."""
        by_key = {picture.layer.key: picture for picture in stills}
        wanted = ("chance0", "forecast", *["main"] * bool(self.story.subject.thresholds), "classes", "main", *by_key)
        first = next((by_key[key] for key in wanted if key in by_key), None)
        fields: dict[str, Any] = {
            "first": first,
            "stills": by_key,
            "parts": {part.id: part for part in parts},
            "chapters": [],
            "files": [],
            "recipe": "",
        }
        figures = {
            "trends": [*main_charts(self.story), *other_charts(self.story, bool(self.fence))],
            "data": [*gaps(self.story), *sources],
        }
        return render("page", self.story, document=self, **fields | figures | more).encode()
