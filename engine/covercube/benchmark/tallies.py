"""Totals over the published store: how well its quantiles are calibrated, and each zone's means by year."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.benchmark.reader import Reader
from covercube.benchmark.study import Study
from covercube.core.areas import pixel_hectares
from covercube.core.grid import Window
from covercube.core.weights import zone_weights, zones_by_tile
from covercube.runner import Runner
from covercube.store import Array, Published

Totals = NDArray[np.float64]

_THIRDS = ("low", "middle", "high")
_MEANS = ("change", "expected", "swing", "quantile", "quantile_mean", "decile", "regional")


def calibration(store: Published, study: Study, thirds: list[float], runner: Runner) -> dict[str, Any]:
    """The error in the scored years, and the share in each tail by thirds of start cover, which should be 10%."""
    names = [name for name in ("quantile_unadjusted", "quantile") if name in store.variables]
    arrays = {name: store.array(name) for name in ("change", "expected", *names)}
    tasks = (
        partial(_tails, study, arrays, thirds, step, tile) for step in range(len(study.scored)) for tile in store.tiles
    )
    tails, squares = np.zeros((len(study.scored), len(names), len(_THIRDS), 3)), np.zeros(3)
    for task, (counts, sums) in runner.run(tasks, "calibration", len(study.scored) * len(store.tiles)):
        tails[task.args[3]] += counts
        squares += sums
    rows = [
        {
            "layer": name,
            "start cover": third,
            "pixels": int(count),
            "% under 10": 100 * under / count,
            "% over 90": 100 * over / count,
        }
        for name, by_third in zip(names, tails.sum(axis=0), strict=True)
        for third, (under, count, over) in zip(_THIRDS, by_third, strict=True)
        if count
    ]
    count, *errors = squares
    rmse, simple = np.sqrt(np.divide(errors, count or np.nan))
    scored = {"held out": "scored years", "points": int(count), "rmse": rmse, "rmse of no change": simple}
    empty = [year for year, counts in zip(study.scored, tails, strict=True) if not counts.any()]
    return {"calibration": rows, "scored": scored, "empty": empty}


def _tails(
    study: Study, arrays: Mapping[str, Array], thirds: list[float], step: int, tile: Window
) -> tuple[Totals, Totals]:
    """(layer, third, [under, all, over]) counts, and the count, squared errors and squared changes."""
    change, expected, *quantiles = (array.read(step, tile) for array in arrays.values())
    start = Reader(study, tile).cover(study.scored[step] - 1)
    low, high = start <= thirds[0], start > thirds[1]
    counts = [
        [
            [np.count_nonzero(third & tail) for tail in (quantile < 10, quantile >= 0, quantile > 90)]
            for third in (low, ~low & ~high, high)
        ]
        for quantile in quantiles
    ]
    known = quantiles[0] >= 0
    squares = [np.square(values[known]).sum(dtype=np.float64) for values in (change - expected, change)]
    return np.array(counts, np.float64), np.array([known.sum(), *squares])


def zone_means(store: Published, study: Study, zones: Any, runner: Runner) -> Any:
    """A row for each zone and year. Means are by exact area, and leave out what is burnt or woody."""
    arrays = {name: store.array(name) for name in _MEANS if name in store.variables}
    means = ["value", *arrays]
    geometries = zones.geometry.to_numpy()
    touching = dict(zones_by_tile(geometries, store.grid, store.tiles))
    tasks = (partial(_zone_totals, study, arrays, geometries[places], tile) for tile, places in touching.items())
    totals = np.zeros((len(zones), len(study.scored), len(means) + 2, 2))
    for task, found in runner.run(tasks, "zones", len(touching)):
        totals[touching[task.args[-1]]] += found
    table = pd.DataFrame(zones.drop(columns="geometry")).merge(pd.DataFrame({"year": study.scored}), how="cross")
    total, hectares = totals.reshape(len(table), -1, 2).T
    table["hectares_scored"] = hectares[means.index("quantile")]
    table["hectares_burnt"], table["hectares_woody"] = total[-2:]
    for name, amount, weight in zip(means, total, hectares, strict=False):
        table[name] = amount / np.where(weight, weight, np.nan)
    return table


def _zone_totals(study: Study, arrays: Mapping[str, Array], geometries: NDArray[Any], tile: Window) -> Totals:
    """(zone, year, image, [total, hectares]) for the target, each layer, and then burnt and woody land."""
    hectares = np.broadcast_to(pixel_hectares(study.grid, tile), tile.shape)
    weights, reader, years = zone_weights(geometries, study.grid, tile).scaled(hectares), Reader(study, tile), []
    for step, year in enumerate(study.scored):
        flags = reader.flags(year)
        images = chain([reader.cover(year)], (array.read(step, tile) for array in arrays.values()))
        sums = [weights.sums(np.where(flags, np.nan, image)) for image in images]
        years.append([*sums, *(weights.sums(np.isin(flags, codes).astype(np.float32)) for codes in ((1, 2), 3))])
    return np.moveaxis(np.array(years), -1, 0)
