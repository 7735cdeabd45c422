"""One file for each group of zones. Its task is given no other group's zones, and shows nothing beyond the fence."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from covercube.core.digest import fingerprint
from covercube.core.location import Location
from covercube.report.atlas import Budget, Picture, Sheet
from covercube.report.charts import Figure
from covercube.report.document import Document
from covercube.report.layers import layers_of
from covercube.report.paddocks import Paddock, site_of
from covercube.report.pages import Part
from covercube.report.story import Story
from covercube.report.subject import Subject
from covercube.report.trust import Trust
from covercube.report.words import slug

_BUDGET = Budget(600, 1_000_000)
_LAYERS = ("chance0", "chance1", "main", "photo", "classes", "change-direction")
_BENCHMARKS = ("benchmark-quantile", "benchmark-decile", "benchmark-regional", "benchmark-flags")


def file_of(group: str, subject: Subject) -> str:
    """The digest keeps apart the names that differ only in what a file's name cannot hold."""
    day = f"-{subject.periods[-1].end - timedelta(1)}" * subject.dated
    return f"properties/{slug(group)}-{fingerprint(group)[:6]}/{slug(group)}{day}.html"


@dataclass(frozen=True)
class WriteProperty:
    """`story` is of all its `paddocks`, and `packs` hold their pages."""

    group: str
    story: Story
    paddocks: Sequence[Paddock]
    packs: Sequence[Part]
    trust: Trust | None
    sources: Sequence[Figure]
    folder: Location

    def __call__(self) -> str:
        subject = self.story.subject
        site, pictures = site_of(self.paddocks, subject.cube.grid), []
        for layer in (each.recent() for key, each in layers_of(subject).items() if key in _LAYERS + _BENCHMARKS):
            if site:
                pictures.append(Picture.of(layer, [reel.read([_BUDGET.view(site, reel)])[0] for reel in layer.reels]))
        trust = self.trust and self.trust.on([paddock.story for paddock in self.paddocks])
        document = Document(self.group, self.story, self.paddocks, Sheet.of(site) if site else None, trust)
        parts = [*map(document.layer, pictures), *document.lists(), *(pack.inline(self.folder) for pack in self.packs)]
        file = file_of(self.group, subject)
        (self.folder / file).write(document.html([picture.still for picture in pictures], parts, self.sources))
        return file
