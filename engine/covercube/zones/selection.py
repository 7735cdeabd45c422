"""Which variables the zones stage measures, and under which thresholds."""

from collections.abc import Mapping

from covercube.access.stores import chosen, targets, thresholds_for
from covercube.core.errors import InputError
from covercube.core.zones import Zones
from covercube.store import Published

Selection = list[tuple[str, str, tuple[float, ...]]]
"""The store, name and thresholds of each variable."""


def select(stores: Mapping[str, Published], section: Zones) -> Selection:
    """The cube's layers, of which a forecast's target and any with thresholds always count; benchmarks; classes."""
    cube, forecast = stores["cube"], stores.get("forecast")
    for name, thresholds in section.thresholds.items():
        variable = cube.variable(name, "zones.thresholds")
        if variable.categorical:
            raise InputError(f"zones.thresholds: '{name}' holds classes, so no value of it is below another.")
        low, high = (variable.attrs.get(key, limit) for key, limit in (("valid_min", -1e300), ("valid_max", 1e300)))
        for threshold in (threshold for threshold in thresholds if not low <= threshold <= high):
            raise InputError(f"zones.thresholds.{name}: {threshold:g} is outside its range, {low:g} to {high:g}.")
    layers = dict.fromkeys([*chosen(cube, section.layers, "zones.layers"), *targets(forecast), *section.thresholds])
    selection = [("cube", name, thresholds_for(cube, name, forecast, section.thresholds.get(name))) for name in layers]
    others = (store for store in ("benchmark", "classes") if store in stores)
    return selection + [(store, name, ()) for store in others for name in stores[store].variables]


def rows_of_a_zone(stores: Mapping[str, Published], selection: Selection) -> int:
    return sum(len(stores[store].tokens[name]) for store, name, _ in selection)
