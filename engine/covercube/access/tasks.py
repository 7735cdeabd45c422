"""Runs the tasks of a query or an export. They keep no ledger, so here they need no scheduler."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.core.progress import progress
from covercube.runner import Runner
from covercube.store import Published

Result = TypeVar("Result")


@dataclass(frozen=True)
class Readers:
    """Threads of this process, or the workers of a scheduler, that read one store."""

    store: Published
    scheduler: str | None = None
    workers: int | None = None

    def map(self, tasks: Sequence[Callable[[], Result]], label: str) -> list[Result]:
        with Runner(self.scheduler, self.workers, partial(_sees, self.store.location)) as runner:
            if self.scheduler:
                return runner.map(tasks, label)
        pool, results = ThreadPoolExecutor(self.workers or os.cpu_count()), []
        try:
            with progress(label, len(tasks)) as advance:
                for result in pool.map(lambda task: task(), tasks):
                    results.append(result)
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
        return results


def _sees(store: Location) -> None:
    """A worker without the store would take every chunk for a missing one."""
    if not any((store / root).exists() for root in ("zarr.json", ".zmetadata")):
        raise InputError(f"A worker cannot see {store}. With --scheduler it must be in a bucket or a shared folder.")
