"""The cube stage."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from covercube.core import spares
from covercube.core.digest import fingerprint
from covercube.core.errors import ReadError, redact
from covercube.core.logs import log
from covercube.cube.derived import Derived
from covercube.cube.plan import WORK, Plan, make_plan, staging_draft, without_unreadable
from covercube.cube.section import Cube
from covercube.cube.survey import shortfall
from covercube.job import Job, Outcome, work_done
from covercube.sources import cogs
from covercube.sources.shelf import shelf
from covercube.store import Draft, Layout, Piece, Published, Variable


def run(job: Job, cube: Cube, foresee: Callable[[Layout], None]) -> Outcome:
    """Composite each layer's scenes period by period, derive the other layers from those, and publish.

    `foresee` lets the later stages refuse the cube before any of it is made.
    """
    plan = make_plan(cube, job.output, job.overwrite)
    foresee(plan.layout)
    old = None if job.overwrite else job.find("cube")
    draft = job.draft("cube", plan.layout)
    if job.overwrite:
        (job.output / WORK / "staging").remove()
    while error := _composite(job, plan, draft):
        plan = without_unreadable(plan, cube, error, old)
    for layers in plan.rounds:
        draft.build(job.runner, partial(_derived, plan, draft, layers), "derived layers")
    skipped = [{"file": redact(href), "cause": cause} for href, cause in sorted(plan.headers.unreadable.items())]
    store = job.publish(draft, {"scenes": _observations(plan, old), "skipped": skipped})
    plan.headers.save()
    _warn_of_blanks(store, old)
    _write_tables(job, plan, store, skipped, draft.computed)
    tables = {
        "Periods short of data": [row for group in plan.groups if (row := shortfall(group))],
        "Skipped files": skipped,
    }
    return Outcome(
        "cube",
        f"{store.extent}; {work_done(draft.computed)}",
        draft.computed,
        store,
        {title: rows for title, rows in tables.items() if rows},
    )


def _composite(job: Job, plan: Plan, draft: Draft) -> ReadError | None:
    """Build the layers that come from sources. Returns the error if some files could not be read."""
    stagings = [staging_draft(group, job.output) for group in plan.groups]
    try:
        for group, staged in zip(plan.groups, stagings, strict=True):
            if staged:
                staged.build(job.runner, partial(group.staged_pieces, staged), group.feeds[0].name)
                staged.compact()
        draft.build(job.runner, partial(_from_sources, plan, draft, stagings), "cube")
    except ReadError as error:
        return error
    finally:
        cogs.forget()
        shelf.clear()
        spares.clear()
    return None


def _warn_of_blanks(store: Published, old: Published | None) -> None:
    """A wrong mask or valid range leaves nothing of a new layer. Otherwise the first read ends the search."""
    layers: dict[str, list[Variable]] = defaultdict(list)
    for variable in store.layout.variables:
        if "layer" in variable.attrs and not (old and variable.name in old.variables):
            layers[variable.attrs["layer"]].append(variable)
    for name, variables in layers.items():
        slices = (
            store.array(variable.name).read(step, tile)
            for variable in variables
            for step in store.layout.steps(variable)
            for tile in store.tiles
        )
        if all(np.isnan(values).all() for values in slices):
            log.warning(
                "layers.%s has no value anywhere, in any period. Check the mask, `scale`, `nodata`, `valid`, "
                "`min_count` and `min_coverage` of what it is made from.",
                name,
            )


def _write_tables(job: Job, plan: Plan, store: Published, skipped: list[dict[str, str]], computed: int) -> None:
    made_from = job.output / WORK / "tables"
    state = fingerprint(store.manifest).encode()
    if not computed and made_from.read() == state:
        return
    import pandas

    from covercube.cube.provenance import scenes_used

    job.write_table("scenes", scenes_used(plan, job.output))
    job.write_table("skipped", pandas.DataFrame(skipped) if skipped else None)
    made_from.write(state)


def _from_sources(plan: Plan, draft: Draft, stagings: list[Draft | None]) -> Iterator[Piece]:
    for group, staged in zip(plan.groups, stagings, strict=True):
        yield from group.pieces(draft, staged)
    for vector in plan.vectors:
        yield from vector.pieces(draft, plan.ground)


def _derived(plan: Plan, draft: Draft, layers: list[Derived]) -> Iterator[Piece]:
    for layer in layers:
        yield from layer.pieces(draft, plan.ground)


def _observations(plan: Plan, old: Published | None) -> dict[str, list[int]]:
    """How many observations each step of each product was made from."""
    before = old.notes.get("scenes", {}) if old else {}
    return {
        name: [
            before[name][step] if step in group.kept else group.observations(step) for step in range(len(group.scenes))
        ]
        for group in plan.groups
        for name in (product.variables[0].name for product in group.products)
    }
