"""What a run would find and do, for `covercube plan`."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from covercube.core.location import Location
from covercube.core.periods import Period
from covercube.cube.composite import MEMORY, Composite
from covercube.cube.groups import Group
from covercube.cube.plan import Plan, make_plan, staging_draft
from covercube.cube.section import Cube
from covercube.job import Outcome
from covercube.store import Draft, Layout, Piece, Published

Row = dict[str, Any]


def survey(cube: Cube, output: Location, overwrite: bool, foresee: Callable[[Layout], None]) -> Outcome:
    """`computed` is the number of tile tasks that a run would need, at most. Nothing is written."""
    plan = make_plan(cube, output, overwrite)
    foresee(plan.layout)
    draft = Draft(output / "cube.zarr", plan.layout, overwrite=overwrite)
    old = None if overwrite else Published.find(output / "cube.zarr")
    changed: set[tuple[str, int]] = set()
    rows = [_group_row(group, draft, output, changed) for group in plan.groups]
    rows += _other_rows(plan, draft, changed)
    tasks, (height, width), periods = sum(row["tasks"] for row in rows), plan.layout.grid.shape, plan.layout.periods
    known = len(old.periods) if old else 0
    revised = {
        step
        for name, step in changed
        if old and name in old.variables and step < known and not old.variable(name).static
    }
    fresh = [name for name in cube.layers if old and name not in {v.attrs.get("layer") for v in old.layout.variables}]
    effects = [
        f"{verb} {what}"
        for verb, what in (
            ("add", _spell(periods[known:])),
            ("add", ", ".join(fresh)),
            ("revise", _spell([periods[step] for step in sorted(revised)])),
        )
        if what
    ]
    work = f"{tasks:,} task{'s' * (tasks != 1)} would {' and '.join(effects) or 'run'}" if tasks else "up to date"
    summary = f"{width} x {height} pixels on {len(plan.ground.tiles)} of {plan.layout.grid.tile_count} tiles; {work}"
    gaps = [row for group in plan.groups if (row := shortfall(group))]
    return Outcome("plan", summary, tasks, tables={"Work": rows, **({"Periods short of data": gaps} if gaps else {})})


def shortfall(group: Group) -> Row | None:
    """The periods with no scene, and those in which a regular series lacks over a twentieth of its days."""
    if group.static or group.products[0].months:
        return None
    empty, partial = [], []
    for step, (period, scenes) in enumerate(zip(group.periods, group.scenes, strict=True)):
        spans = {each.start: each.end - each.start for scene in scenes for each in scene.observations if each.end}
        lengths = [span.total_seconds() / 86400 for span in spans.values()]
        missing = (period.end - period.start).days - sum(lengths)
        if not scenes and step not in group.kept:
            empty.append(period)
        elif lengths and missing >= max(min(lengths), (period.end - period.start).days / 20) and step not in group.kept:
            partial.append(period)
    if not (empty or partial):
        return None
    return {"layers": _layers(group), "no scenes": _spell(empty), "some missing": _spell(partial)}


def _layers(group: Group) -> str:
    return ", ".join(product.variables[0].name if product.layer.by else product.name for product in group.products)


def _spell(periods: Sequence[Period]) -> str:
    """Runs of periods, the first few by name."""
    runs: list[list[Period]] = []
    for period in periods:
        if runs and runs[-1][-1].shift(1) == period:
            runs[-1].append(period)
        else:
            runs.append([period])
    names = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(names[:4]) + (f" and others, {len(periods)} in all" if len(names) > 4 else "")


def _group_row(group: Group, draft: Draft, output: Location, changed: set[tuple[str, int]]) -> Row:
    staged = staging_draft(group, output)
    first = staged.outdated(group.staged_pieces(staged)) if staged else draft.outdated(group.pieces(draft, None))
    steps, read, memory = Counter[int](), 0.0, 0.0
    for piece in first:
        composite = _composite(piece)
        size = piece.tile.size * composite.zoom**2 * sum(composite.bytes_a_pixel().values())
        steps[piece.steps[0]] += 1
        read, memory = read + size, max(memory, min(size, MEMORY))
    if staged:
        redone = Counter(piece.steps[0] for piece in draft.outdated(group.pieces(draft, staged)))
        steps = redone | Counter(dict.fromkeys(steps, len(group.ground.tiles)))
    names = [variable.name for product in group.products for variable in product.outputs]
    changed.update((name, step) for name in names for step in steps)
    scenes = {
        (scene.id, each.start)
        for scenes in group.scenes
        for scene in group.reaching(scenes)
        for each in scene.observations
    }
    pixels = steps.total() * max(tile.size for tile in group.ground.tiles)
    return {
        "layers": _layers(group),
        "scenes": len(scenes),
        "tasks": steps.total(),
        "MB to decode": math.ceil(read / 1e6),
        "MB to compress": math.ceil(pixels * 4 * len(names) / 1e6),
        "MB of scenes a task": math.ceil(memory / 1e6),
    }


def _composite(piece: Piece) -> Composite:
    paint: Any = piece.compute.paint  # type: ignore[attr-defined]
    composite: Composite = getattr(paint, "elevation", paint)
    return composite


def _other_rows(plan: Plan, draft: Draft, changed: set[tuple[str, int]]) -> Iterator[Row]:
    for vector in plan.vectors:
        tasks = sum(1 for _ in draft.outdated(vector.pieces(draft, plan.ground)))
        changed.update([(vector.variable.name, 0)] if tasks else [])
        yield {"layers": vector.variable.name, "tasks": tasks}
    for derived in (derived for layers in plan.rounds for derived in layers):
        steps = {piece.steps[0] for piece in draft.outdated(derived.pieces(draft, plan.ground))}
        for step in draft.layout.steps(derived.variables[0]):
            if any((name, 0 if draft.array(name).variable.static else step) in changed for name in derived.used):
                steps.add(step)
        changed.update((variable.name, step) for variable in derived.variables for step in steps)
        yield {"layers": derived.variables[0].attrs["layer"], "tasks": len(steps) * len(plan.ground.tiles)}
