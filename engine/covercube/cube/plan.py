"""From a recipe to the cube's layout and the groups of tasks that fill it. No pixels are read."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import shapely

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError, ReadError
from covercube.core.location import Location
from covercube.core.projection import LONLAT, project
from covercube.cube.derived import Burnt, Derived, in_rounds
from covercube.cube.feeds import find_feeds
from covercube.cube.ground import Ground, choose_ground, search_bounds
from covercube.cube.groups import Group, group_key
from covercube.cube.products import Product, products
from covercube.cube.section import Cube
from covercube.cube.timeline import choose_periods, coverage
from covercube.sources.headers import Headers
from covercube.store import Draft, Layout, Published

WORK = ".work"


@dataclass(frozen=True)
class Plan:
    layout: Layout
    ground: Ground
    groups: list[Group]
    vectors: list[Burnt]
    rounds: list[list[Derived]]
    headers: Headers


def make_plan(cube: Cube, output: Location, overwrite: bool) -> Plan:
    old = None if overwrite else Published.find(output / "cube.zarr")
    headers = Headers(output / WORK / "headers", afresh=overwrite)
    definition = _definition(cube)
    feeds = find_feeds(cube, search_bounds(cube), headers)
    every_feed = [feed for each in feeds.values() for feed in each]
    ground = choose_ground(cube, every_feed, old.grid if old and old.layout.definition == definition else None)
    periods = choose_periods(cube.time, feeds, old.periods if old else ())

    made = {name: products(name, cube, each) for name, each in feeds.items()}
    together: dict[object, list[tuple[str, Product]]] = defaultdict(list)
    for name, product in ((name, product) for name, each in made.items() for product in each):
        together[group_key(feeds[name], product)].append((name, product))
    run = uuid.uuid4().hex
    groups = [
        Group(feeds[each[0][0]], [product for _, product in each], ground, periods, run) for each in together.values()
    ]
    groups = [replace(group, kept=_kept(group, cube, old)) for group in groups] if old else groups
    _check_reach(groups, cube)

    vectors = [Burnt(name, layer, ground.grid) for name, layer in cube.layers.items() if layer.vector]
    variables = [variable for each in made.values() for product in each for variable in product.outputs]
    variables += [vector.variable for vector in vectors]
    rounds = in_rounds(cube.layers, variables)
    variables += [variable for each in rounds for derived in each for variable in derived.variables]
    simulated = any(feed.simulated for feed in every_feed) or bool(old and old.layout.simulated)
    layout = Layout(
        ground.grid,
        ground.tiles,
        periods,
        tuple(variables),
        definition=definition,
        simulated=simulated,
        zarr_format=cube.zarr_format,
    )
    return Plan(layout, ground, groups, vectors, rounds, headers)


def without_unreadable(plan: Plan, cube: Cube, error: ReadError, old: Published | None) -> Plan:
    """The plan without each scene that has an unreadable file. Raises the error if that is not allowed.

    A whole scene goes, so that its tiles agree. Losing half of a source is an outage, not a bad scene.
    """
    plan.headers.unreadable |= error.files
    feeds = {id(feed): feed for group in plan.groups for feed in group.feeds}
    left = {
        key: [
            scene
            for scene in feed.scenes
            if error.files.keys().isdisjoint(asset.href for asset in scene.assets.values())
        ]
        for key, feed in feeds.items()
    }
    hit = [key for key, feed in feeds.items() if len(left[key]) < len(feed.scenes)]
    if not hit or not all(feeds[key].source.skip_unreadable for key in hit):
        raise error
    if (
        2 * len(plan.headers.unreadable)
        > sum(len(feed.scenes) for feed in feeds.values() if feed.source.skip_unreadable) + 1
    ):
        raise ReadError(f"Too many scenes are unreadable for `skip_unreadable` to pass over them.\n{error}")
    groups = [
        replace(group, feeds=[replace(feed, scenes=left[id(feed)]) for feed in group.feeds]) for group in plan.groups
    ]
    return replace(plan, groups=[replace(group, kept=_kept(group, cube, old)) for group in groups] if old else groups)


def staging_draft(group: Group, output: Location) -> Draft | None:
    """A store that is never published: it is there to be read by the group's tile tasks, now and next time."""
    if group.staging is None:
        return None
    name = fingerprint(group.products[0].variables[0].name, group.staging.grid.to_json())
    return Draft(output / WORK / "staging" / name, group.staging)


def _definition(cube: Cube) -> dict[str, Any]:
    """The area counts by its shape on the ground, so that its file can be moved or saved again."""
    outline = None
    if cube.area:
        shape = cube.area.geometry(LONLAT)
        outline = [round(value, 6) for value in (*shape.bounds, *shape.centroid.coords[0], shape.area**0.5)]
    return {"the area": outline, "the grid setting": cube.grid.definition()}


def _kept(group: Group, cube: Cube, old: Published) -> frozenset[int]:
    """Old inputs get deleted and catalogs lose items. Neither should blank what was published from them."""
    if not all(variable.name in old.variables for product in group.products for variable in product.outputs):
        return frozenset()
    span = coverage(group.feeds, cube.time)
    steps = range(1 if group.static else min(len(old.periods), len(group.periods)))
    cut_short = [] if group.static or span is None else [s for s in steps if group.periods[s].start < span.start]
    held = old.notes.get("scenes", {}).get(group.products[0].variables[0].name, [])
    fewer = [step for step in cut_short if step < len(held) and group.observations(step) < held[step]]
    return frozenset([*fewer, *(step for step in steps if not group.scenes[step])])


def _check_reach(groups: Sequence[Group], cube: Cube) -> None:
    """Refuse a layer that would be empty everywhere and always."""
    by_layer: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        for product in group.products:
            by_layer[product.name].append(group)
    for name, own in by_layer.items():
        if not any(group.kept or group.reach(scenes).any() for group in own for scenes in group.scenes):
            raise InputError(f"layers.{name}: {_why_empty(own[0], cube)}")


def _why_empty(group: Group, cube: Cube) -> str:
    sources = " or ".join(f"'{feed.name}'" for feed in group.feeds)
    scenes = [scene for feed in group.feeds for scene in feed.scenes]
    if not scenes:
        return f"{sources} has no scene for this area and these dates. Check `area`, `time` and the source's filters."
    if group.reach(scenes[:2000]).any() and not group.static:
        days = [each.start.date() for scene in scenes for each in scene.observations]
        return (
            f"{sources} has scenes from {min(days)} to {max(days)}, but none in the periods asked for. Change `time`."
        )
    grid = group.ground.grid
    asked = (LONLAT, cube.area.geometry(LONLAT).bounds) if cube.area else (grid.crs, grid.geobox.boundingbox)
    boxes = asked, scenes[0].extent
    area, data = ([round(edge, 3) for edge in project(shapely.box(*box), crs, LONLAT).bounds] for crs, box in boxes)
    return (
        f"the area {area} is outside the data of {sources}, which lies at {data}. "
        "Check `area`: bounds are west, south, east, north."
    )
