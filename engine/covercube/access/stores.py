"""Finding an output's stores, and choosing variables and periods from them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from covercube.core.errors import InputError, choices
from covercube.core.location import Location, is_local
from covercube.core.zones import Zones
from covercube.job import Job
from covercube.store import Published, Variable

STORES = ("cube", "forecast", "hindcast", "benchmark", "classes", "change")
ALL_STORES = (*STORES, "labels", "probabilities")
MOST_ROWS = 20_000_000

_COVER_THRESHOLDS = (50.0, 70.0)


def located(place: str | os.PathLike[str]) -> Location:
    """A path or a URL as it was typed."""
    href = os.fspath(place).removeprefix("file://")
    return Location(os.path.abspath(os.path.expanduser(href)) if is_local(href) else href.rstrip("/"))


def published(output: Location) -> dict[str, Published]:
    """Every store of an output folder, by name."""
    return {name: store for name in ALL_STORES if (store := Published.find(output / f"{name}.zarr"))}


def name_of(store: Published) -> str:
    return store.location.url.rpartition("/")[2].removesuffix(".zarr")


def nothing_at(place: Location) -> InputError:
    return InputError(f"Nothing is published at {place}. Name a recipe that has run, its output, or a store.")


def find_store(place: Location, name: str | None = None) -> Published:
    """The store that `place` is, or the one of that name in it: by default, the cube."""
    if place.url.endswith(".zarr"):
        if name:
            raise InputError(f"{place} is a store already. Leave out '{name}', or name the output folder.")
        return Published.open(place)
    name = (name or "cube").lower().removesuffix(".zarr")
    if not Published.find(place / f"{name}.zarr"):
        if not (present := published(place)):
            raise nothing_at(place)
        raise InputError(f"{place} has no store '{name}'. {choices(name, present)}")
    return Published.open(place / f"{name}.zarr")


def current_stores(job: Job) -> dict[str, Published]:
    """The output's stores, less any that the recipe or the cube has left behind."""
    kept = (name for name in STORES if name not in job.left_behind)
    stores = {name: job.open(name) for name in kept if name == "cube" or job.find(name)}
    corners = {name: (store.grid.crs, *store.grid.transform[2:6:3]) for name, store in stores.items()}
    stores = {name: store for name, store in stores.items() if corners[name] == corners["cube"]}
    cube, forecast = stores["cube"], _as_last_issued(stores["forecast"]) if "forecast" in stores else None
    if forecast and forecast.periods[-1:] == cube.periods[-1:] and {*targets(forecast)} <= cube.variables.keys():
        return stores | {"forecast": forecast}
    return {name: store for name, store in stores.items() if not store.layout.leads}


def _as_last_issued(forecast: Published) -> Published:
    """Without the variables and leads that only earlier issues have."""
    variables = tuple(each for each in forecast.layout.variables if "retired" not in each.attrs)
    leads = forecast.notes.get("horizon", forecast.layout.leads)
    return replace(forecast, layout=replace(forecast.layout, variables=variables, leads=leads))


def chosen(store: Published, layers: Iterable[str], key: str) -> list[str]:
    """The variables that these names stand for, as `sr` does for sr_red. Without names, all but the counts."""
    measured = [name for name, each in store.variables.items() if "layer" in each.attrs or not name.endswith("_count")]
    names = []
    for layer in layers:
        bands = [name for name in measured if store.variables[name].attrs.get("layer") == layer]
        names += [layer] if layer in store.variables else bands or [store.variable(layer, key).name]
    return list(dict.fromkeys(names)) or measured


def measured_layers(cube: Published, forecast: Published | None, zones: Zones) -> list[str]:
    """The cube's variables that the zones' tables hold. A forecast's target, and any with thresholds, always count."""
    return list(dict.fromkeys([*chosen(cube, zones.layers, "zones.layers"), *targets(forecast), *zones.thresholds]))


def check_rows(rows: int, remedy: str) -> None:
    """A table is put together in memory."""
    if rows > MOST_ROWS:
        raise InputError(f"That table would have {rows:,} rows, past the limit of {MOST_ROWS:,}. {remedy}")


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


def has_classes(variable: Variable) -> bool:
    """Counts and dates are stored as class codes are, but say what they hold."""
    return variable.categorical and (bool(variable.classes) or "layer" in variable.attrs)


def dates(store: Published, steps: Any, leads: Any, static: bool = False) -> dict[str, Any]:
    """The columns that say when: `time`, and before it `issued` and `lead` for a forecast."""
    steps, leads = np.asarray(steps), np.asarray(leads, np.int64)
    if static:
        return {"time": np.full(len(steps), "NaT", "datetime64[s]")}
    months = np.array([period.start for period in store.periods], "datetime64[M]")[steps]
    when = {"time": (months + leads * store.periods[0].months).astype("datetime64[s]")}
    return {"issued": months.astype("datetime64[s]"), "lead": leads, **when} if store.layout.leads else when


def spelled(threshold: float) -> str:
    """A threshold as the names of variables and columns hold it."""
    return str(np.format_float_positional(threshold, trim="-"))


def is_date(variable: Variable) -> bool:
    return str(variable.attrs.get("units", "")).startswith("days since ")
