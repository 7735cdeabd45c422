"""The history of some polygons, in the columns of the zones stage's tables."""

from collections.abc import Sequence

import pandas as pd

from covercube.access.coverage import plan_patches, zone_hectares
from covercube.access.places import Polygons
from covercube.access.stores import check_rows, thresholds_for
from covercube.access.tasks import Readers
from covercube.access.zonal import joined, measure_all, measure_of, named
from covercube.core.logs import log
from covercube.core.zones import placed, turned


def polygon_histories(
    readers: Readers, polygons: Polygons, names: Sequence[str], steps: Sequence[int], thresholds: Sequence[float]
) -> pd.DataFrame:
    """A row for each variable, polygon, period and lead; and for each class, where a variable holds classes."""
    store, leads = readers.store, readers.store.layout.leads
    zones = turned(placed(polygons.zones, store.grid.crs, polygons.source), store.grid)
    check_rows(len(zones) * len(names) * len(steps) * max(1, leads), "Ask for fewer layers or periods at a time.")
    patches = readers.map(plan_patches(zones, store.grid), "zone weights")
    zones = zones.assign(hectares=zone_hectares(zones, store.grid, patches))
    if len(off := zones["zone"].drop([place for patch in patches for place in patch.zones])):
        log.warning("%d of the polygons, such as '%s', lie outside the data and have no rows.", len(off), off.iloc[0])
    measures = {
        name: measure_of(store.array(name), thresholds_for(store, name, given=thresholds or None)) for name in names
    }
    wanted = {name: (each, patches, [0] if store.variable(name).static else steps) for name, each in measures.items()}
    parts = measure_all(wanted, readers.map)
    tables = [named(pd.concat(parts.pop(name)), zones, store, store.variable(name)) for name in names]
    return joined(tables, store.layout.simulated)
