"""Measures the zones and writes their tables."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from covercube.access.pixels import on_grid
from covercube.access.stores import has_classes, targets
from covercube.access.zonal import joined, measure_of, named, repeated
from covercube.job import Job
from covercube.store import Published
from covercube.zones.alerts import alerts
from covercube.zones.ledger import Ledger, Series
from covercube.zones.outlook import Outlook, held
from covercube.zones.selection import Selection, check_units

_SHOWN = 10


def tabulate(
    job: Job, stores: Mapping[str, Published], selection: Selection, zones: Any, outlines: str
) -> tuple[dict[str, Any], int]:
    """Returns the stage's metrics, and how many tasks ran. Each part of a table is let go once it has been used."""
    ledger, simulated = Ledger(job, zones, outlines), any(store.layout.simulated for store in stores.values())
    zones = zones.assign(hectares=ledger.hectares(stores["cube"].grid))
    outlooks = [Outlook(stores, target) for target in targets(stores.get("forecast"))]
    series = {
        f"{source}.{name}": Series(measure_of(store.array(name), thresholds), store.grid, store.tokens[name])
        for source, name, thresholds in selection
        for store in [stores[source]]
    }
    measured = ledger.measure(series | {name: each for outlook in outlooks for name, each in outlook.series()})
    forecasts = {outlook.target: outlook.table(measured, zones) for outlook in outlooks}
    parts = _parts(measured, stores, selection, zones, forecasts)
    first = parts["alerts"][0].head(_SHOWN).astype({"time": str}).to_dict("records") if parts["alerts"] else []
    metrics = {
        "simulated": simulated,
        "zones": len(zones),
        "off_the_grid": sorted(zones["zone"].drop(on_grid(zones, stores["cube"].grid))),
        "alerts": first,
        "intervals": held(pd.concat(forecasts.values())) if forecasts else [],
        "files": [name for name in parts if parts[name]],
    }
    for name in list(parts):
        job.write_table(name, joined(parts.pop(name), simulated) if parts[name] else None)
    return metrics, ledger.computed


def _parts(
    measured: dict[str, pd.DataFrame],
    stores: Mapping[str, Published],
    selection: Selection,
    zones: Any,
    forecasts: Mapping[str, pd.DataFrame],
) -> dict[str, list[pd.DataFrame]]:
    """Each table's rows, in parts. They are taken out of `measured`."""
    parts = {"zones": [], "zone_classes": [], "zone_forecasts": list(forecasts.values()), "alerts": []}
    histories = {}
    for source, name, thresholds in selection:
        variable, rows = stores[source].variable(name), measured.pop(f"{source}.{name}")
        if thresholds:
            check_units(variable, thresholds, rows["p05"].quantile(0.01), rows["p95"].quantile(0.99))
        histories[source, name] = table = named(rows, zones, stores[source], variable)
        table.insert(table.columns.get_loc("layer"), "store", repeated(source, len(table)))
        parts["zone_classes" if has_classes(variable) else "zones"].append(table)
    for target, table in forecasts.items():
        parts["alerts"] += alerts(table, histories["cube", target], stores["forecast"])
    return parts
