"""A store's history at some places, as a table."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from covercube.access.places import Points, Reading, read_places
from covercube.access.request import Request
from covercube.access.saving import check_free
from covercube.access.tasks import Readers
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.core.settings import Several
from covercube.core.tables import csv_bytes, parquet_bytes

_FORMATS: dict[str, Callable[[Any], bytes]] = {"csv": csv_bytes, "parquet": parquet_bytes}


class Query(Request, Reading):
    thresholds: Several[float] = ()


def answer(readers: Readers, at: Any, query: Query, to: Location | None, overwrite: bool) -> pd.DataFrame:
    if to is None:
        return _history(readers, at, query)
    if not (encode := _FORMATS.get(to.url.rpartition(".")[2].lower())):
        raise InputError(f"to: {to} must end in .csv or .parquet.")
    check_free([to], overwrite)
    table = _history(readers, at, query)
    to.write(encode(table))
    return table


def _history(readers: Readers, at: Any, query: Query) -> pd.DataFrame:
    """Numba and exactextract are imported only for polygons."""
    store = readers.store
    names, steps, places = query.names(store), query.steps(store), read_places(at, query)
    if isinstance(places, Points):
        from covercube.access.points import point_histories

        if query.thresholds:
            raise InputError("thresholds: they give the area under a value, so they need polygons, not points.")
        return point_histories(readers, places, names, steps)
    from covercube.access.polygons import polygon_histories

    return polygon_histories(readers, places, names, steps, query.thresholds)
