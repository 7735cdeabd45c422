"""What a stage is given to work with, and what it hands back."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from covercube.core.location import Location
from covercube.core.tables import write_table
from covercube.core.zones import Zones
from covercube.runner import Runner
from covercube.store import Draft, Layout, Published
from covercube.store.lease import Lease


@dataclass(frozen=True)
class Outcome:
    """The result of a stage. The command prints `summary`, `tables` and `files`.

    `computed` counts the tile tasks that ran, so 0 means that the stage was up to date. Each table is a
    list of rows, by its title.
    """

    stage: str
    summary: str
    computed: int
    store: Published | None = None
    tables: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)
    files: tuple[Location, ...] = ()


def work_done(tasks: int) -> str:
    """The end of a stage's summary."""
    return f"{tasks:,} task{'s' * (tasks != 1)} run" if tasks else "up to date"


@dataclass(frozen=True)
class Job:
    """One run's hold on an output folder. `overwrite` is set only for the stage that the user named.

    `left_behind` names the stores that the recipe no longer keeps up to date.
    """

    output: Location
    runner: Runner
    lease: Lease
    recipe: str
    zones: Zones | None = None
    overwrite: bool = False
    left_behind: frozenset[str] = frozenset()

    def find(self, store: str) -> Published | None:
        return Published.find(self.output / f"{store}.zarr")

    def open(self, store: str) -> Published:
        return Published.open(self.output / f"{store}.zarr")

    def draft(self, store: str, layout: Layout, *, summary: bool = False) -> Draft:
        """Later stages' stores take the cube's Zarr format."""
        if store != "cube" and (cube := self.find("cube")):
            layout = replace(layout, zarr_format=cube.layout.zarr_format)
        return Draft(self.output / f"{store}.zarr", layout, overwrite=self.overwrite, summary=summary)

    def publish(self, draft: Draft, notes: Mapping[str, Any] | None = None) -> Published:
        return draft.publish(self.lease, self.recipe, notes)

    def write_table(self, name: str, table: Any | None) -> None:
        """Write a DataFrame to tables/<name>.csv and its Parquet twin.

        None deletes a table that the stage no longer makes, so that it is not taken for a current one.
        """
        self.lease.check()
        if table is not None:
            write_table(self.output / "tables", name, table)
            return
        for suffix in ("csv", "parquet"):
            (self.output / "tables" / f"{name}.{suffix}").remove()

    def table_files(self, names: Iterable[str]) -> tuple[Location, ...]:
        return tuple(self.output / "tables" / f"{name}.csv" for name in names)

    def read_metrics(self, stage: str) -> dict[str, Any] | None:
        data = (self.output / "metrics" / f"{stage}.json").read()
        return None if data is None else dict(json.loads(data))

    def current_metrics(self, stage: str, inputs: str) -> dict[str, Any] | None:
        """The stage's metrics if they were made from these inputs, and the tables that they list are all there."""
        metrics = None if self.overwrite else self.read_metrics(stage)
        if metrics is None or metrics.get("inputs") != inputs:
            return None
        return metrics if all(file.exists() for file in self.table_files(metrics["files"])) else None

    def withdraw_metrics(self, stage: str) -> None:
        """They vouch for the stage's files, so they go before any of those changes."""
        (self.output / "metrics" / f"{stage}.json").remove()

    def write_metrics(self, stage: str, metrics: Mapping[str, Any]) -> Location:
        """Write metrics/<stage>.json. JSON has no NaN, so a score that is undefined becomes null."""
        self.lease.check()
        plain = json.loads(json.dumps(metrics, default=lambda value: value.tolist()), parse_constant=lambda _: None)
        location = self.output / "metrics" / f"{stage}.json"
        location.write(json.dumps(plain, indent=1).encode())
        return location
