"""Measures what earlier runs have not, so that a new period costs one period's work."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from covercube.access.coverage import Patch, plan_patches, zone_hectares
from covercube.access.zonal import Count, Measure, batches
from covercube.core.digest import fingerprint
from covercube.core.grid import Grid
from covercube.core.tables import read_table
from covercube.job import Job


@dataclass(frozen=True)
class Series:
    """One thing to measure. Each step's token changes when its values do."""

    measure: Measure | Count
    grid: Grid
    tokens: Sequence[str]


class Ledger:
    """Keeps every series' rows under .work, each with a digest of all that it depends on."""

    def __init__(self, job: Job, zones: Any, outlines: str) -> None:
        self.computed = 0
        self._job, self._zones, self._outlines = job, zones, outlines
        self._folder = job.output / ".work" / "zones"
        self._found: dict[str, list[Patch]] = {}

    def hectares(self, grid: Grid) -> Any:
        return zone_hectares(self._zones, grid, self._patches(grid))

    def measure(self, series: Mapping[str, Series]) -> dict[str, pd.DataFrame]:
        """Each series' rows. A zone that lies off the grid has none."""
        keys = {name: self._keys(each) for name, each in series.items()}
        tables, tasks, owners = defaultdict(list), [], []
        for name, each in series.items():
            tables[name] = self._kept(name, keys[name])
            known = {step for table in tables[name] for step in table["step"].unique()}
            due = [step for step in range(len(each.tokens)) if step not in known]
            for patch in self._patches(each.grid):
                for steps in batches(patch, due, each.measure.images.leads):
                    tasks.append(partial(each.measure, patch, steps))
                    owners.append(name)
        for name, table in zip(owners, self._job.runner.map(tasks, "zones"), strict=True):
            tables[name].append(table)
        self.computed += len(tasks)
        whole = {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
        for name in dict.fromkeys(owners):
            stamped = whole[name].assign(key=pd.Categorical(keys[name]).take(whole[name]["step"].to_numpy()))
            (self._folder / f"{name}.parquet").write(stamped.to_parquet(index=False))
        return whole

    def _keys(self, series: Series) -> list[str]:
        shared = fingerprint(self._outlines, series.grid.to_json(), series.measure.settings)
        return [fingerprint(shared, step, token) for step, token in enumerate(series.tokens)]

    def _kept(self, name: str, keys: list[str]) -> list[pd.DataFrame]:
        table = None if self._job.overwrite else read_table(self._folder, name)
        if table is None:
            return []
        current = table[table.pop("key").isin(keys)]
        return [current] if len(current) else []

    def _patches(self, grid: Grid) -> list[Patch]:
        key = fingerprint(grid.transform[:6], grid.shape)
        if key not in self._found:
            self._found[key] = self._job.runner.map(plan_patches(self._zones, grid), "zone weights")
        return self._found[key]
