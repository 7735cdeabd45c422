"""The map and its labels against survey plots, and class areas corrected by them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from covercube.classify.eras import Plan
from covercube.classify.labels import class_index, remapped
from covercube.classify.legend import Legend
from covercube.classify.parts import PARTS, TEST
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
    """An era's plots. `table` has the columns period, row, col and observed, which is a class index.

    `teaches` is set if the plots' file is also that of the labels.
    """

    key: str
    table: Any
    subsets: dict[str, NDArray[np.bool_]]
    teaches: bool

    @staticmethod
    def read(
        plan: Plan, plots: Plots, grid: Grid, legend: Legend, ignore: tuple[str, ...], *, warn: bool = True
    ) -> "Survey":
        """Plots without dates or a period are taken to be of the labels' period."""
        key = f"{plan.key}.plots"
        records, labels = read_records(plots, grid, key, warn=warn), plan.era.labels
        dated = (
            plots if plots.date or plots.period or not labels else plots.model_copy(update={"period": labels.period})
        )
        values = remapped(records.values, plots.remap)
        indices = {value: class_index(value, legend, ignore, key) for value in dict.fromkeys(values)}
        cols, rows = ~grid.transform @ tuple(shapely.get_coordinates(shapely.point_on_surface(records.geometries)).T)
        table = pd.DataFrame(
            {
                "period": records.periods(plan, dated, key),
                "row": np.floor(rows).astype(int),
                "col": np.floor(cols).astype(int),
                "observed": [indices[value] for value in values],
            }
        )
        subsets = {name: records.matching(where) for name, where in plots.subsets.items()}
        return Survey(key, table, subsets, labels is not None and labels.path == plots.path)

    def placed(self, classes: Published, labels: Published | None, legend: Legend, runner: Runner) -> "Survey":
        """With the columns mapped and labelled, and only those plots usable that the model did not learn from."""
        mapped = self._look_up(classes, "classes", legend, runner)
        labelled = self._look_up(labels, "labels", legend, runner) if labels else -1
        usable = (self.table["observed"] >= 0) & (mapped >= 0)
        if labels and self.teaches:
            usable &= np.isin(self._look_up(labels, "part", Legend.of(PARTS), runner), (TEST, -1))
        if not usable.any():
            raise InputError(f"{self.key}: no plot lies on a mapped pixel in its period. Check their places and dates.")
        return replace(self, table=self.table.assign(mapped=mapped, labelled=labelled, usable=usable))

    def matrices(self, legend: Legend) -> Iterator[tuple[str, str, NDArray[np.int64]]]:
        """What was scored, against which plots, and the confusion matrix.

        Where the labels cover only some plots, the map is scored on those too, so that the two can be compared.
        """
        observed, mapped, labelled, usable = (
            self.table[name].to_numpy() for name in ("observed", "mapped", "labelled", "usable")
        )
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
        for period, plots in self.table[self.table["usable"]].groupby("period"):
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
                    row |= {what: estimate.value[index], f"{what}_ci95": _margin(estimate.margin[index])}
                yield row | {"overall": float(sample.overall.value), "overall_ci95": _margin(sample.overall.margin)}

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


def _margin(width: Any) -> float:
    """Plots that show no error give an interval of no width, which would claim that the map has none."""
    return float(width) or np.nan


def _at(array: Array, step: int, rows: NDArray[np.intp], cols: NDArray[np.intp]) -> NDArray[Any]:
    window = Window(int(rows.min()), int(cols.min()), int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1)
    return np.asarray(array.read_stored(step, window)[rows - window.row, cols - window.col])


def _hectares(array: Array, step: int, tile: Window, legend: Legend) -> NDArray[Any]:
    classes, areas = legend.indices(array.read_stored(step, tile)), pixel_hectares(array.grid, tile)
    return np.bincount(classes.ravel() + 1, np.broadcast_to(areas, tile.shape).ravel(), len(legend) + 1)[1:]
