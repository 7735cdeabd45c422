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
    return [_described(store) for store in stores if store]


def crs_name(text: str) -> str:
    """Its code, or else its own name or that of its projection."""
    crs = parse_crs(text)
    if crs.name.lower() in ("unnamed", "unknown", "undefined") and crs.coordinate_operation:
        return f"a {crs.coordinate_operation.method_name} projection"
    return text if len(text) < 20 else crs.name


def _described(store: Published) -> Outcome:
    grid, name = store.grid, name_of(store)
    size = f"{grid.transform.a:g} {parse_crs(grid.crs).axis_info[0].unit_name}"
    revising = f"; being revised: {', '.join(store.revising)}" * bool(store.revising)
    summary = f"{store.extent}; pixels of {size} in {crs_name(grid.crs)}{revising}"
    return Outcome(name, summary, 0, store, {f"{name} variables": [_row(store, v) for v in store.layout.variables]})


def _row(store: Published, variable: Variable) -> dict[str, Any]:
    return {
        "name": variable.name,
        "dimensions": ", ".join(store.layout.dimensions(variable)),
        "stored as": variable.dtype,
        "units": variable.attrs.get("units") or (f"{len(variable.classes)} classes" if variable.classes else ""),
    }
