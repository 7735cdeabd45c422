"""The map and its labels against survey plots, and class areas corrected by them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from covercube.classify.eras import Plan
from covercube.classify.labels import class_index, record_periods, remapped
from covercube.classify.legend import Legend
from covercube.classify.records import read_records
from covercube.classify.section import Plots
from covercube.core.areas import pixel_hectares
from covercube.core.errors import InputError
from covercube.core.grid import Grid, Window
from covercube.core.logs import log
from covercube.learn.accuracy import StratifiedSample, confusion
from covercube.runner import Runner
from covercube.store import Array, Published


@dataclass(frozen=True)
class Survey:
    """An era's plots. `table` has the columns period, row, col and observed, which is a class index."""

    key: str
    table: Any
    subsets: dict[str, NDArray[np.bool_]]

    @staticmethod
    def read(plan: Plan, plots: Plots, grid: Grid, legend: Legend, ignore: tuple[str, ...]) -> "Survey":
        """Plots without dates or a period are taken to be of the labels' period."""
        key = f"{plan.key}.plots"
        records, labels = read_records(plots, grid, key), plan.era.labels
        dated = (
            plots if plots.date or plots.period or not labels else plots.model_copy(update={"period": labels.period})
        )
        values = remapped(records.values, plots.remap)
        indices = {value: class_index(value, legend, ignore, key) for value in dict.fromkeys(values)}
        cols, rows = ~grid.transform @ tuple(shapely.get_coordinates(shapely.point_on_surface(records.geometries)).T)
        table = pd.DataFrame(
            {
                "period": record_periods(plan, dated, records, key),
                "row": np.floor(rows).astype(int),
                "col": np.floor(cols).astype(int),
                "observed": [indices[value] for value in values],
            }
        )
        return Survey(key, table, {name: records.matching(where) for name, where in plots.subsets.items()})

    def matrices(
        self, classes: Published, labels: Published | None, legend: Legend, runner: Runner
    ) -> Iterator[tuple[str, str, NDArray[np.int64]]]:
        """What was scored, against which plots, and the confusion matrix.

        Where the labels cover only some plots, the map is scored on those too, so that the two can be compared.
        """
        observed, mapped = self.table["observed"].to_numpy(), self._look_up(classes, "classes", legend, runner)
        if not (usable := (observed >= 0) & (mapped >= 0)).any():
            raise InputError(f"{self.key}: no plot lies on a mapped pixel in its period. Check their places and dates.")
        labelled = self._look_up(labels, "labels", legend, runner) if labels else np.full_like(mapped, -1)
        for name, subset in {"plots": True, **{f"plots: {name}": one for name, one in self.subsets.items()}}.items():
            chosen = usable & subset
            yield "map", name, confusion(mapped[chosen], observed[chosen], len(legend))
            if (both := chosen & (labelled >= 0)).any():
                if (both != chosen).any():
                    name += ", where labelled"
                    yield "map", name, confusion(mapped[both], observed[both], len(legend))
                yield "labels", name, confusion(labelled[both], observed[both], len(legend))

    def adjusted_areas(self, classes: Published, legend: Legend, runner: Runner) -> Iterator[dict[str, Any]]:
        """A row for each class in each period whose plots can carry the estimate (Olofsson and others 2014)."""
        table = self.table.assign(mapped=self._look_up(classes, "classes", legend, runner))
        for period, plots in table[(table["observed"] >= 0) & (table["mapped"] >= 0)].groupby("period"):
            step = classes.periods.index(period)
            counts = confusion(plots["mapped"].to_numpy(), plots["observed"].to_numpy(), len(legend))
            tasks = (partial(_hectares, classes.array("classes"), step, tile, legend) for tile in classes.tiles)
            hectares = np.sum(runner.map(tasks, "areas"), 0)
            if few := [legend.names[index] for index in np.flatnonzero((hectares > 0) & (counts.sum(1) < 2))]:
                log.warning("No adjusted areas for %s: under two plots are mapped as %s.", period, " or ".join(few))
                continue
            sample = StratifiedSample.by_map_class(counts, hectares)
            estimates = {"hectares": sample.areas, "users": sample.users, "producers": sample.producers}
            for index, (code, name) in enumerate(zip(legend.codes, legend.names, strict=True)):
                row = {"time": str(period.start), "class": code, "name": name, "mapped_hectares": hectares[index]}
                for what, estimate in estimates.items():
                    row |= {what: estimate.value[index], f"{what}_ci95": estimate.margin[index]}
                yield row | {"overall": float(sample.overall.value), "overall_ci95": float(sample.overall.margin)}

    def _look_up(self, store: Published, name: str, legend: Legend, runner: Runner) -> NDArray[np.int16]:
        """Each plot's class index in the store, or -1."""
        table, side, found = self.table, store.grid.tile, np.full(len(self.table), -1, np.int16)
        held = table[table["period"].isin(store.periods)]
        groups = [plots for _, plots in held.groupby(["period", held["row"] // side, held["col"] // side])]
        tasks = (
            partial(
                _at, store.array(name), store.periods.index(one["period"].iloc[0]), *one[["row", "col"]].to_numpy().T
            )
            for one in groups
        )
        for plots, codes in zip(groups, runner.map(tasks, "plots"), strict=True):
            found[plots.index] = legend.indices(codes)
        return found


def _at(array: Array, step: int, rows: NDArray[np.intp], cols: NDArray[np.intp]) -> NDArray[Any]:
    window = Window(int(rows.min()), int(cols.min()), int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1)
    return np.asarray(array.read_stored(step, window)[rows - window.row, cols - window.col])


def _hectares(array: Array, step: int, tile: Window, legend: Legend) -> NDArray[Any]:
    classes, areas = legend.indices(array.read_stored(step, tile)), pixel_hectares(array.grid, tile)
    return np.bincount(classes.ravel() + 1, np.broadcast_to(areas, tile.shape).ravel(), len(legend) + 1)[1:]
