"""What an output holds, from its stores' root documents alone."""

from typing import Any

from covercube.access.stores import name_of, nothing_at, published
from covercube.core.location import Location
from covercube.core.projection import parse_crs
from covercube.job import Outcome
from covercube.store import Published, Variable


def describe(location: Location) -> list[Outcome]:
    """One description for each store of an output folder, or for the one store that is named."""
    stores = [Published.find(location)] if location.url.endswith(".zarr") else published(location).values()
    if not any(stores):
        raise nothing_at(location)
    return [
        Outcome(
            name, _summary(store), 0, store, {f"{name} variables": [_row(store, v) for v in store.layout.variables]}
        )
        for store in filter(None, stores)
        for name in [name_of(store)]
    ]


def _summary(store: Published) -> str:
    grid, crs = store.grid, parse_crs(store.grid.crs)
    size = f"{grid.transform.a:g} {crs.axis_info[0].unit_name}"
    nameless = crs.name.lower() in ("unnamed", "unknown", "undefined") and crs.coordinate_operation
    name = f"a {nameless.method_name} projection" if nameless else crs.name
    parts = [store.extent, f"pixels of {size} in {grid.crs if len(grid.crs) < 20 else name}"]
    return "; ".join([*parts, f"being revised: {', '.join(store.revising)}"] if store.revising else parts)


def _row(store: Published, variable: Variable) -> dict[str, Any]:
    return {
        "name": variable.name,
        "dimensions": ", ".join(store.layout.dimensions(variable)),
        "stored as": variable.dtype,
        "units": variable.attrs.get("units") or (f"{len(variable.classes)} classes" if variable.classes else ""),
    }
