"""Makes every file of the report, and the index last."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import yaml

from covercube.access.legends import read_legend
from covercube.core.location import Location
from covercube.job import Job
from covercube.report import provenance
from covercube.report.atlas import Budget, Picture, Sheet, paint
from covercube.report.book import bound, read_book, total
from covercube.report.charts import Figure
from covercube.report.document import Document
from covercube.report.evidence import Evidence, chapters
from covercube.report.layers import layers_of
from covercube.report.paddocks import Paddock, WritePack, in_packs
from covercube.report.pages import Part
from covercube.report.properties import WriteProperty
from covercube.report.story import Story
from covercube.report.subject import Subject
from covercube.report.trust import Trust
from covercube.report.views import Site
from covercube.report.whole import measure_whole
from covercube.report.words import natural

INLINE = 12_000_000
"""Characters of parts that index.html holds itself. The rest lie beside it."""

_BUDGET = Budget(1000, 3_000_000)


def build(job: Job, subject: Subject, title: str | None, metrics: Mapping[str, Any]) -> list[str]:
    """Returns the files that make up the report, from its folder."""
    folder, grid, subject = job.output / "report", subject.cube.grid, _with_legend(subject, job)
    story, packs = _stories(job, subject)
    trust = Trust.of(metrics["forecast"], subject.main) if subject.forecast else None
    sources = provenance.sources(job.output, subject, job.recipe)
    versions = ", ".join(f"{name} {value}" for name, value in provenance.versions(subject).items())
    pages = job.runner.map((WritePack(id, paddocks, versions, folder) for id, paddocks in packs.items()), "pages")
    tasks = list(_properties(packs, pages, trust, sources, folder))
    properties = dict(zip((task.group for task in tasks), job.runner.map(tasks, "properties"), strict=True))

    site, paddocks = Site(grid, grid.window), [paddock for pack in packs.values() for paddock in pack]
    document = Document(title or _title(subject), story, paddocks, Sheet.of(site), trust, properties)
    layers, stills, parts = layers_of(subject), dict[str, Picture](), document.lists()
    parts = [Part.save(folder, part.id, part.html) for part in parts]
    for picture in paint(list(layers.values()), site, _BUDGET, job.runner):
        stills[picture.layer.key], part = picture.still, document.layer(picture)
        parts.append(Part.save(folder, part.id, part.html))
    order = ["outlines", "list", *(f"layer-{key}" for key in layers)]
    parts = list(_inlined([*sorted(parts, key=lambda part: order.index(part.id)), *pages], folder))
    html = document.html(
        [stills[key] for key in layers],
        parts,
        [*sources, *provenance.skipped(subject.cube.notes)],
        chapters=chapters(Evidence(job, story, metrics, layers)),
        files=[name for name in (job.output / "tables").files() if name.endswith(".csv")],
        recipe=yaml.safe_dump(json.loads(job.recipe), sort_keys=False, allow_unicode=True, default_flow_style=None),
    )
    job.lease.check()
    (folder / "index.html").write(html)
    kept = [part.file for part in parts if part.file]
    for name in {f"parts/{name}" for name in (folder / "parts").files()} - set(kept):
        (folder / name).unlink()
    return ["index.html", *properties.values(), *kept]


def _with_legend(subject: Subject, job: Job) -> Subject:
    if not (subject.classes and (store := subject.class_store)):
        return subject
    array = store.array(subject.classes[1])
    return replace(subject, legend=read_legend(array, store.layout.steps(array.variable), store.tiles, job.runner.map))


def _stories(job: Job, subject: Subject) -> tuple[Story, dict[str, list[Paddock]]]:
    """The story of all the land, and the zones in their packs."""
    if job.zones is None:
        return Story(subject, total(measure_whole(subject, job.runner))), {}
    zones = job.zones.on(subject.cube.grid)
    book = read_book(job.output, subject, zones["zone"])
    return Story(subject, total(book)), in_packs(subject, zones, book)


def _properties(
    packs: Mapping[str, Sequence[Paddock]],
    pages: Sequence[Part],
    trust: Trust | None,
    sources: Sequence[Figure],
    folder: Location,
) -> Iterator[WriteProperty]:
    groups = defaultdict(list)
    for page in pages:
        if (group := packs[page.id][0].group) is not None:
            groups[group].append(page)
    for group in sorted(groups, key=natural):
        own = groups[group]
        paddocks = [paddock for page in own for paddock in packs[page.id]]
        story = replace(paddocks[0].story, figures=total(bound([paddock.story.figures for paddock in paddocks])))
        yield WriteProperty(group, story, paddocks, own, trust, sources, folder)


def _inlined(parts: Iterable[Part], folder: Location) -> Iterator[Part]:
    room = INLINE
    for part in parts:
        room -= part.size
        yield part.inline(folder) if room >= 0 else part


def _title(subject: Subject) -> str:
    if subject.main:
        return f"{subject.amount.title} {'outlook' if subject.forecast else 'report'}"
    return "Vegetation report" if "classes" in subject.stores else "Land report"
