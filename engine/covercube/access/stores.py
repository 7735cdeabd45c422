"""Finding an output's stores, and choosing variables and periods from them."""

from collections.abc import Iterable, Sequence

from covercube.core.errors import InputError, choices
from covercube.core.location import Location
from covercube.core.periods import Span
from covercube.job import Job
from covercube.store import Published

STORES = ("cube", "forecast", "hindcast", "benchmark", "classes", "change")

_COVER_THRESHOLDS = (50.0, 70.0)


def find_store(place: Location, name: str | None = None) -> Published:
    """The store that `place` is, or the one of that name in it: by default, the cube."""
    if place.url.endswith(".zarr"):
        return Published.open(place)
    name = (name or "cube").lower().removesuffix(".zarr")
    if not Published.find(place / f"{name}.zarr"):
        present = [other for other in STORES if Published.find(place / f"{other}.zarr")]
        if not present:
            raise InputError(f"Nothing is published at {place}. Name a recipe that has run, its output, or a store.")
        raise InputError(f"{place} has no store '{name}'. {choices(name, present)}")
    return Published.open(place / f"{name}.zarr")


def current_stores(job: Job) -> dict[str, Published]:
    """The output's stores, less a forecast that the cube has outgrown, as when the recipe no longer makes one."""
    stores = {name: job.open(name) for name in STORES if name == "cube" or job.find(name)}
    cube, forecast = stores["cube"], stores.get("forecast")
    if forecast and forecast.periods[-1:] == cube.periods[-1:] and {*targets(forecast)} <= cube.variables.keys():
        return stores
    return {name: store for name, store in stores.items() if not store.layout.leads}


def chosen(store: Published, layers: Iterable[str], key: str) -> list[str]:
    """The variables that these names stand for, as `sr` does for sr_red. Without names, all but the counts."""
    measured = [name for name, each in store.variables.items() if "layer" in each.attrs or not name.endswith("_count")]
    names = []
    for layer in layers:
        bands = [name for name in measured if store.variables[name].attrs.get("layer") == layer]
        names += [layer] if layer in store.variables else bands or [store.variable(layer, key).name]
    return list(dict.fromkeys(names)) or measured


def steps_within(store: Published, start: object = None, end: object = None) -> list[int]:
    """The periods, or issues, that hold any day from `start` to `end`. A store without time has the one step 0."""
    try:
        first, last = (None if given is None else Span.parse(given) for given in (start, end))
    except ValueError as error:
        raise InputError(f"{error}.") from None
    steps = [
        step
        for step, period in enumerate(store.periods)
        if (not first or period.end > first.start) and (not last or period.start < last.end)
    ]
    if store.periods and not steps:
        raise InputError(f"No period lies in those dates. They run from {store.periods[0]} to {store.periods[-1]}.")
    return steps or [0]


def targets(forecast: Published | None) -> list[str]:
    """What a forecast predicts."""
    return [name for name in forecast.variables if f"{name}_q05" in forecast.variables] if forecast else []


def chances(forecast: Published, target: str) -> dict[float, str]:
    """The variable that holds the probability of a value under each threshold, lowest first."""
    below = (each for each in forecast.layout.variables if each.name.rpartition("_below_")[0] == target)
    return dict(sorted((each.attrs["threshold"], each.name) for each in below if "threshold" in each.attrs))


def thresholds_for(
    store: Published, name: str, forecast: Published | None = None, given: Sequence[float] | None = None
) -> tuple[float, ...]:
    """Those given and those of the layer's forecast; or, for cover in percent, the two under which soil erodes."""
    stated = {*(given or ()), *(chances(forecast, name) if forecast else ())}
    is_cover = store.variable(name).attrs.get("units") == "%" and "cover" in name.lower()
    return tuple(sorted(stated)) or (_COVER_THRESHOLDS if is_cover and given is None else ())
