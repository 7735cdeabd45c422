"""The change stage: areas, transitions and changes in a series of class maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from covercube.change import layers
from covercube.change.section import Change
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError, choices
from covercube.core.periods import Period
from covercube.core.spelling import spelling
from covercube.core.zones import outlines
from covercube.job import Job, Outcome
from covercube.prospect import Prospect
from covercube.store import Array, Layout, Piece, Published

_BY_PLACE = ("areas", "transitions", "net_change", "directions")


@dataclass(frozen=True)
class Series:
    """A store's class maps, at the `steps` that have one."""

    store: Published
    maps: Array
    steps: tuple[int, ...]

    @property
    def periods(self) -> tuple[Period, ...]:
        return tuple(self.store.periods[step] for step in self.steps)


def foresee(prospect: Prospect, section: Change) -> None:
    """Only for maps that the cube holds."""
    if not (section.of == "classes" and prospect.find("classes")):
        _ranks(_maps(prospect.cube, section.of), section)
        _period(prospect.cube.periods, section)


def run(job: Job, section: Change) -> Outcome:
    """Map how often, when and which way each pixel changed, and tabulate it for the area and each zone."""
    source = job.open("classes" if section.of == "classes" and job.find("classes") else "cube")
    maps = _maps(source, section.of)
    series = Series(source, maps, _steps(source, maps, job.read_metrics("change")))
    ranks, by = _ranks(maps, section), _period(series.periods, section)
    zones = job.zones.on(source.grid) if job.zones else None
    content = [section.definition(), source.token([maps.variable.name]), series.periods, maps.variable.classes]
    inputs = fingerprint(content, source.grid.to_json(), zones is not None and outlines(zones))
    store, metrics, computed = job.find("change"), job.current_metrics("change", inputs), 0
    if store is None or metrics is None:
        tables = _tabulate(job, series, section, ranks, by, zones)
        job.withdraw_metrics("change")
        store, computed = _map_changes(job, series, section, ranks, fingerprint(content))
        metrics = _report(job, series, section.of, tables, inputs)
        computed += len(source.tiles)
    shown = {"Hectares, first map to last": metrics["net_change"], "Change categories": metrics["change_categories"]}
    return Outcome("change", metrics["summary"], computed, store, shown, job.table_files(metrics["files"]))


def _maps(source: Published, name: str) -> Array:
    if name == "classes" and name not in source.variables:
        raise InputError("change.of: there are no maps. Add a `classify` section, or name a class layer of the cube.")
    variable = source.variable(name, "change.of")
    if not variable.categorical:
        raise InputError(
            f"change.of: '{name}' holds measurements, not classes. Give its band `classes: {{1: Forest, ...}}`, "
            "or `categorical: true`."
        )
    if variable.static or len(source.periods) < 2:
        raise InputError(f"change.of: '{name}' is one map, and change needs two or more. Add periods to `time`.")
    return source.array(name)


def _steps(source: Published, maps: Array, metrics: dict[str, Any] | None) -> tuple[int, ...]:
    """Those in which any pixel has a class. Empty maps all have one token, so only one is read through."""
    name = maps.variable.name
    if metrics and metrics.get("maps", {}).get("token") == source.token([name]):
        return tuple(metrics["maps"]["steps"])
    tokens = source.tokens[name]
    held = {
        token: any((maps.read_stored(step, tile) != maps.variable.missing).any() for tile in source.tiles)
        for token, step in {token: step for step, token in enumerate(tokens)}.items()
    }
    if len(steps := tuple(step for step, token in enumerate(tokens) if held[token])) < 2:
        raise InputError(
            f"change.of: '{name}' has a class in {len(steps)} of its {len(tokens)} periods, and change needs two "
            "maps or more. Check `time` and `area`."
        )
    return steps


def _ranks(maps: Array, section: Change) -> dict[int, int]:
    """Each ordered class's rank by its code, from 0 for the best condition."""
    classes, ranks = maps.variable.classes, dict[int, int]()
    named = {spelling(name): code for code, name in classes.items()}
    for rank, given in enumerate(section.order):
        code = named.get(spelling(given), int(given) if given.removeprefix("-").isdecimal() else None)
        if code is None or (classes and code not in classes):
            raise InputError(f"change.order: the maps have no class '{given}'. {choices(given, classes.values())}")
        if ranks.setdefault(code, rank) != rank:
            raise InputError(f"change.order lists '{given}' twice.")
    return ranks


def _period(periods: tuple[Period, ...], section: Change) -> int | None:
    if section.by is None:
        return None
    for step, period in enumerate(periods):
        if section.by.start <= period.start < section.by.end:
            return step
    raise InputError(f"change.by: no map starts in {section.by}. They run {periods[0]} to {periods[-1]}.")


def _map_changes(
    job: Job, series: Series, section: Change, ranks: dict[int, int], inputs: str
) -> tuple[Published, int]:
    from covercube.change.histories import MapChanges

    source = series.store
    variables, days = layers.variables(series.periods, inputs), layers.days(series.periods)
    layout = Layout(source.grid, source.tiles, (), variables, simulated=source.layout.simulated)
    draft = job.draft("change", layout, summary=True)

    def plan() -> Iterator[Piece]:
        for tile in source.tiles:
            task = MapChanges(series.maps, series.steps, days, ranks, section.categories, variables, tile)
            yield Piece([variable.name for variable in variables], [0], tile, inputs, task)

    draft.build(job.runner, plan, "change")
    return job.publish(draft), draft.computed


def _tabulate(
    job: Job, series: Series, section: Change, ranks: dict[int, int], by: int | None, zones: Any
) -> dict[str, Any]:
    from covercube.change.histories import Tally
    from covercube.change.tables import Tables, add_up, period_pairs

    source, maps, steps = series.store, series.maps, series.steps
    touching, shapes = {}, np.empty(0)
    if zones is not None:
        from covercube.core.weights import zones_by_tile

        shapes = zones.geometry.to_numpy()
        touching = dict(zones_by_tile(shapes, source.grid, source.tiles))
        if not touching:
            raise InputError("zones: none of them overlaps the maps. Check their CRS, and the recipe's `area`.")
    inside = ((tile, touching.get(tile, np.empty(0, np.intp))) for tile in source.tiles)
    tasks = (Tally(maps, steps, period_pairs(len(steps)), by, tile, some, shapes[some]) for tile, some in inside)
    pairs, stability = add_up(tally for _, tally in job.runner.run(tasks, "tally", len(source.tiles)))
    if stability.empty:
        raise InputError(f"change.of: no pixel of '{section.of}' has a class in two periods. Check `time` and `area`.")
    names = {int(code): str(code) for code in pairs["from"].unique()} | maps.variable.classes
    places = None if zones is None else zones.drop(columns="geometry")
    return Tables(series.periods, names, ranks, section.categories, places).of(pairs, stability)


def _report(job: Job, series: Series, of: str, tables: dict[str, Any], inputs: str) -> dict[str, Any]:
    """Write the tables, and then the metrics that vouch for them."""
    for name in {*tables, *(f"{prefix}{name}" for name in _BY_PLACE for prefix in ("", "zone_"))}:
        job.write_table(name, tables.get(name))
    first, last = series.periods[0], series.periods[-1]
    net, categories = tables["net_change"], tables["change_categories"]
    overall = net[(net["start"] == first.start) & (net["end"] == last.start)].drop(columns=["start", "end"])
    metrics = {
        "summary": f"{len(series.steps)} maps from {first} to {last}; "
        f"{categories['share'].iloc[1:].sum():.1%} of {categories['hectares'].sum():,.0f} ha changed",
        "of": of,
        "maps": {"token": series.store.token([of]), "steps": series.steps},
        "simulated": series.store.layout.simulated,
        "net_change": overall.to_dict("records"),
        "change_categories": categories.to_dict("records"),
        "agreement": tables["agreement"].astype({"start": str, "end": str}).to_dict("records"),
        "files": list(tables),
        "inputs": inputs,
    }
    job.write_metrics("change", metrics)
    return metrics
