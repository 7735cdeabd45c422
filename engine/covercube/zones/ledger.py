"""Measures what earlier runs have not, so that a new period costs one period's work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from covercube.access.coverage import Patch, plan_patches, zone_hectares
from covercube.access.zonal import Count, Measure, measure_all
from covercube.core.digest import fingerprint
from covercube.core.grid import Grid
from covercube.core.tables import parquet_bytes, read_table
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
        kept = {name: self._kept(name, keys[name]) for name in series}
        wanted = {}
        for name, each in series.items():
            known = {step for table in kept[name] for step in table["step"].unique()}
            wanted[name] = each.measure, self._patches(each.grid), sorted({*range(len(each.tokens))} - known)
        fresh = measure_all(wanted, self._job.runner.map)
        self.computed += sum(map(len, fresh.values()))
        whole = {name: pd.concat([*kept[name], *fresh[name]], ignore_index=True) for name in series}
        for name in filter(fresh.get, series):
            stamped = whole[name].assign(key=pd.Categorical(keys[name]).take(whole[name]["step"].to_numpy()))
            (self._folder / f"{name}.parquet").write(parquet_bytes(stamped))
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
