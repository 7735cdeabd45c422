"""The history of the pixels under some points. Each chunk is read once, however many points it holds."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.access.places import Points
from covercube.access.stores import check_rows, dates, is_date
from covercube.access.tasks import Readers
from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.logs import log
from covercube.core.projection import apply, carry, in_degrees
from covercube.store import Array, Variable

Places = NDArray[np.intp]

_CHUNKS_A_TASK = 16


def point_histories(readers: Readers, points: Points, names: Sequence[str], steps: Sequence[int]) -> pd.DataFrame:
    """A row for each point, period and lead, and a column for each variable."""
    store, table = readers.store, points.table
    shape = len(table), len(steps), max(1, store.layout.leads)
    check_rows(int(np.prod(shape)), "Ask for fewer points or periods at a time.")
    chunks = _by_chunk(points, store.grid)
    values = {name: np.full(shape, np.nan, np.float32) for name in names}
    tasks, homes, size = [], [], max(1, _CHUNKS_A_TASK // shape[2])
    for name in names:
        array, static = store.array(name), store.variable(name).static
        for first in [0] if static else range(0, len(steps), size):
            part = slice(None) if static else slice(first, first + size)
            for places, rows, cols in chunks:
                tasks.append(partial(_read, array, [0] if static else steps[part], rows, cols))
                homes.append((values[name], (places, part)))
    for (whole, index), found in zip(homes, readers.map(tasks, "query"), strict=True):
        whole[index] = found
    place, step, lead = (index.ravel() for index in np.indices(shape))
    when = dates(store, np.asarray(steps)[step], lead + bool(store.layout.leads)) if store.periods else {}
    columns = {key: table[key].to_numpy()[place] for key in table} | when
    for name in (name for name in names if name in columns):
        raise InputError(f"The layer '{name}' has the name of one of the table's own columns. Read it with `open`.")
    for name in names:
        columns |= _decoded(store.variable(name), values.pop(name).ravel())
    return pd.DataFrame(columns | ({"simulated": True} if store.layout.simulated else {}))


def _read(array: Array, steps: Sequence[int], rows: Places, cols: Places) -> NDArray[np.float32]:
    """(point, step, lead)."""
    window = Window(int(rows.min()), int(cols.min()), int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1)
    found = array.read(steps, window)[..., rows - window.row, cols - window.col]
    return np.moveaxis(found.reshape(len(steps), -1, len(rows)), -1, 0)


def _decoded(variable: Variable, values: NDArray[np.float32]) -> dict[str, Any]:
    """Codes and counts as whole numbers, with a class's name beside its code, and dates as dates."""
    if is_date(variable):
        return {variable.name: pd.to_datetime(values, unit="D", origin=variable.attrs["units"].split()[-1])}
    if variable.scale is not None or np.dtype(variable.dtype).kind == "f":
        return {variable.name: values}
    codes = pd.Series(values).astype("Int64")
    return {variable.name: codes} | ({f"{variable.name}_name": codes.map(variable.classes)} if variable.classes else {})


def _by_chunk(points: Points, grid: Grid) -> list[tuple[Places, Places, Places]]:
    """The places, rows and columns of the points in each chunk."""
    x, y = points.table["x"].to_numpy(), points.table["y"].to_numpy()
    places, rows, cols = _pixels(x, y, points.crs, grid)
    if not len(places):
        west, south, east, north = grid.geobox.geographic_extent.boundingbox
        exchanged = len(_pixels(y, x, points.crs, grid)[0])
        raise InputError(
            f"at: {points.source} lies outside the data, which spans longitudes {west:.4f} to {east:.4f} and latitudes "
            f"{south:.4f} to {north:.4f}. "
            + ("Longitude comes first: exchange the two." if exchanged else "If it is not in degrees, set `crs`.")
        )
    if outside := len(x) - len(places):
        first = points.table["point"].drop(places).iloc[0]
        log.warning("%d of the points, such as '%s', lie outside the data. Their values are empty.", outside, first)
    chunks = pd.Series(places).groupby([rows // grid.chunks[0], cols // grid.chunks[1]]).indices
    return [(places[own], rows[own], cols[own]) for own in chunks.values()]


def _pixels(x: NDArray[Any], y: NDArray[Any], crs: str, grid: Grid) -> tuple[Places, Places, Places]:
    """The places, rows and columns of the points that lie on the grid."""
    x, y = carry(x, y, crs, grid.crs)
    if in_degrees(grid.crs):  # a grid may count longitudes from 0 to 360
        west = grid.geobox.boundingbox.left
        x = np.where((x < west) | (x >= west + 360), (x - west) % 360 + west, x)
    cols, rows = np.floor(apply(~grid.transform, x, y))
    (places,) = np.nonzero((rows >= 0) & (rows < grid.shape[0]) & (cols >= 0) & (cols < grid.shape[1]))
    return places, rows[places].astype(np.intp), cols[places].astype(np.intp)
