"""Which variables the zones stage measures, and under which thresholds."""

from collections.abc import Iterable, Mapping

from covercube.access.stores import check_rows, measured_layers, thresholds_for
from covercube.core.errors import InputError
from covercube.core.zones import Zones
from covercube.store import Published, Variable

Selection = list[tuple[str, str, tuple[float, ...]]]
"""The store, name and thresholds of each variable."""

_SHARES = {"%": (0, 100), "1": (-1, 1), "": (-1, 1)}


def select(stores: Mapping[str, Published], section: Zones) -> Selection:
    """The cube's chosen layers, the benchmarks and the classes."""
    cube, forecast = stores["cube"], stores.get("forecast")
    for name, thresholds in section.thresholds.items():
        variable = cube.variable(name, "zones.thresholds")
        if variable.categorical:
            raise InputError(f"zones.thresholds: '{name}' holds classes, so no value of it is below another.")
        if "valid_min" in variable.attrs:
            _check_range(name, thresholds, variable.attrs["valid_min"], variable.attrs["valid_max"])
    selection = [
        ("cube", name, thresholds_for(cube, name, forecast, section.thresholds.get(name)))
        for name in measured_layers(cube, forecast, section)
    ]
    others = (store for store in ("benchmark", "classes") if store in stores)
    selection += [(store, name, ()) for store in others for name in stores[store].variables]
    rows = sum(len(stores[store].layout.steps(stores[store].variable(name))) for store, name, _ in selection)
    check_rows(rows * len(section.polygons), "Choose fewer layers with `zones.layers`.")
    return selection


def check_units(variable: Variable, thresholds: Iterable[float], lowest: float, highest: float) -> None:
    """A layer without a valid range, whose values show it to be a share or an index, has the range of one."""
    limits = _SHARES.get(variable.attrs.get("units", ""))
    if "valid_min" not in variable.attrs and limits and limits[0] <= lowest < highest <= limits[1]:
        _check_range(variable.name, thresholds, *limits)


def _check_range(name: str, thresholds: Iterable[float], low: float, high: float) -> None:
    for threshold in thresholds:
        if not low <= threshold <= high:
            raise InputError(
                f"zones.thresholds.{name}: {threshold:g} is outside its range, {low:g} to {high:g}. "
                "Give thresholds in that layer's units."
            )
