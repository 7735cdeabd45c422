"""Measures the zones and writes their tables."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from covercube.access.stores import has_classes, targets
from covercube.access.zonal import measure_of, named, stored
from covercube.job import Job
from covercube.store import Published
from covercube.zones.alerts import alerts
from covercube.zones.ledger import Ledger, Series
from covercube.zones.outlook import Outlook, held
from covercube.zones.selection import Selection, check_units

_TABLES = ("zones", "zone_classes", "zone_forecasts", "alerts")
_SHOWN = 10


def tabulate(
    job: Job, stores: Mapping[str, Published], selection: Selection, zones: Any, outlines: str
) -> tuple[dict[str, Any], int]:
    """Returns the stage's metrics, and how many tasks ran."""
    cube, ledger = stores["cube"], Ledger(job, zones, outlines)
    zones = zones.assign(hectares=ledger.hectares(cube.grid))
    outlooks = [Outlook(stores, target) for target in targets(stores.get("forecast"))]
    series = {
        f"{source}.{name}": Series(measure_of(store.array(name), thresholds), store.grid, store.tokens[name])
        for source, name, thresholds in selection
        for store in [stores[source]]
    }
    measured = ledger.measure(series | {name: each for outlook in outlooks for name, each in outlook.series()})
    parts: dict[str, dict[Any, pd.DataFrame]] = {name: {} for name in _TABLES}
    for source, name, thresholds in selection:
        variable = stores[source].variable(name)
        if thresholds:
            rows = measured[f"{source}.{name}"]
            check_units(variable, thresholds, rows["p05"].quantile(0.01), rows["p95"].quantile(0.99))
        table = named(measured[f"{source}.{name}"], zones, stores[source], variable)
        table.insert(table.columns.get_loc("layer"), "store", source)
        parts["zone_classes" if has_classes(variable) else "zones"][source, name] = table
    for outlook in outlooks:
        table = parts["zone_forecasts"][outlook.target] = outlook.table(measured, zones)
        ranked = alerts(table, parts["zones"]["cube", outlook.target], stores["forecast"])
        parts["alerts"] |= {(outlook.target, place): each for place, each in enumerate(ranked)}
    tables = {name: pd.concat(each.values(), ignore_index=True) for name, each in parts.items() if each}
    simulated = any(store.layout.simulated for store in stores.values())
    for name in _TABLES:
        if name in tables:
            job.write_table(name, stored(tables[name], simulated))
        else:
            job.remove_table(name)
    first = next(iter(parts["alerts"].values()), pd.DataFrame())
    metrics = {
        "simulated": simulated,
        "zones": len(zones),
        "off_the_grid": sorted(set(zones["zone"]) - set(zones["zone"].iloc[_places(measured)])),
        "alerts": first.head(_SHOWN).astype({"time": str} if len(first) else {}).to_dict("records"),
        "intervals": held(tables["zone_forecasts"]) if outlooks else [],
        "files": list(tables),
    }
    return metrics, ledger.computed


def _places(measured: Mapping[str, pd.DataFrame]) -> Any:
    return pd.concat(table["place"] for table in measured.values()).unique()
