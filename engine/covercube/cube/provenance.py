"""The table of which scenes each period of the cube was made from."""

import io

import pandas

from covercube.core.location import Location
from covercube.cube.plan import Plan

_COLUMNS = ["period", "source", "scene", "first", "observations"]


def scenes_used(plan: Plan, output: Location) -> pandas.DataFrame:
    """A period that keeps its published values keeps its rows, too. Static layers have no period."""
    rows, kept = set(), set[tuple[str, str]]()
    for group in plan.groups:
        for step, scenes in enumerate(group.scenes):
            period = "" if group.static else str(group.periods[step].start)
            if step in group.kept:
                kept.update((period, feed.name) for feed in group.feeds)
                continue
            for scene in group.reaching(scenes):
                first = scene.observations[0].start.date()
                rows.add(
                    (period, scene.source, scene.id, str(first) if first.year > 1 else "", len(scene.observations))
                )
    if kept and (before := (output / "tables" / "scenes.parquet").read()):
        rows.update(row for row in pandas.read_parquet(io.BytesIO(before)).itertuples(False, None) if row[:2] in kept)
    return pandas.DataFrame(sorted(rows), columns=_COLUMNS)
