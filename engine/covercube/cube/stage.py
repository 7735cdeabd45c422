"""The cube stage."""

from collections.abc import Iterator
from functools import partial

from covercube.cube.derived import Derived
from covercube.cube.plan import WORK, Plan, make_plan, staging_draft
from covercube.cube.provenance import scenes_used
from covercube.cube.section import Cube
from covercube.cube.survey import shortfall
from covercube.job import Job, Outcome
from covercube.sources.blocks import shelf
from covercube.store import Draft, Piece, Published


def run(job: Job, cube: Cube) -> Outcome:
    """Composite each layer's scenes period by period, derive the other layers from those, and publish."""
    plan = make_plan(cube, job.output, job.overwrite)
    draft = job.draft("cube", plan.layout)
    if job.overwrite:
        (job.output / WORK / "staging").remove()
    stagings = [staging_draft(group, job.output) for group in plan.groups]
    for group, staged in zip(plan.groups, stagings, strict=True):
        if staged:
            staged.build(job.runner, partial(group.staged_pieces, staged), group.feeds[0].name)
            staged.compact()
    draft.build(job.runner, partial(_from_sources, plan, draft, stagings), "cube")
    shelf.clear()
    for layers in plan.rounds:
        draft.build(job.runner, partial(_derived, plan, draft, layers), "derived layers")
    store = job.publish(draft, {"scenes": _observations(plan, job.find("cube"))})
    plan.headers.save()
    if draft.computed or not (job.output / "tables" / "scenes.csv").exists():
        job.write_table("scenes", scenes_used(plan, job.output))
    work = f"{draft.computed} tasks run" if draft.computed else "up to date"
    return Outcome("cube", f"{store.extent}; {work}", draft.computed, store, _gaps(plan))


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


def _gaps(plan: Plan) -> dict[str, list[dict[str, object]]]:
    rows = [row for group in plan.groups if (row := shortfall(group))]
    return {"Periods short of data": rows} if rows else {}
