"""Separate Dask processes on loopback: scaling, the cost of scheduling a task, and the requests of a rerun."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from affine import Affine
from distributed import Client

import covercube
from benchmarks.growth import repeated
from benchmarks.measure import SCRATCH, measure, table
from benchmarks.workload import composite, recipe, scenes
from covercube.core.grid import Grid
from covercube.core.location import Location
from covercube.core.periods import Period
from covercube.runner import Runner
from covercube.store import Draft, Layout, Piece, Variable
from tests.processes import free_port, scheduler, worker


@contextmanager
def cluster(workers: int) -> Iterator[str]:
    port = free_port()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(scheduler(folder / "scheduler", port))
        for number in range(workers):
            stack.enter_context(worker(folder / f"worker{number}", port))
        with Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client:
            client.wait_for_workers(workers)
        yield f"tcp://127.0.0.1:{port}"


def scaling() -> None:
    jobs, seconds = {"2 seasons": scenes(), "20 seasons": repeated(scenes(), years=10)}, {}
    for workers in (1, 2):
        with cluster(workers) as address:
            composite(scenes((700, 610), seed=7), scheduler=address)  # so that the workers have imported the code
            for name, catalog in jobs.items():
                seconds[name, workers] = measure(partial(composite, catalog, scheduler=address), repeats=2).wall
                shutil.rmtree(SCRATCH / "cubes")
    rows = [
        {"": name, "one s": seconds[name, 1], "two s": seconds[name, 2], "speed": seconds[name, 1] / seconds[name, 2]}
        for name in jobs
    ]
    table("Medians of 2048 x 2048 pixels on one-thread workers. The scheduler and the client share the cores.", rows)


def empty_tasks(address: str, periods: int) -> None:
    """A thousand tiles a period, planned, sent and recorded like any others. They hold nothing to compute or store."""
    grid, first = Grid("EPSG:3577", Affine(30, 0, 0, 0, -30, 0), (200, 320), 8), Period(date(2000, 3, 1), 3)
    tiles, blank = tuple(grid.window.cells(8, 8)), np.full((8, 8), np.nan, np.float32)
    layout = Layout(grid, tiles, tuple(first.shift(step) for step in range(periods)), (Variable("v"),))

    def pieces() -> Iterator[Piece]:
        for step in range(periods):
            yield from (Piece(["v"], [step], tile, "", partial(list, [("v", step, blank)])) for tile in tiles)

    with tempfile.TemporaryDirectory() as folder, Runner(address) as runner:
        draft = Draft(Location(folder) / "store", layout)
        draft.build(runner, pieces, "tasks")
    assert draft.computed == 1000 * periods


def scheduling() -> None:
    rows = []
    with cluster(2) as address:
        empty_tasks(address, 1)
        for periods in (10, 100):
            cost = measure(partial(empty_tasks, address, periods))
            rows.append({"tasks": 1000 * periods, "ms a task": cost.wall / periods, "client MB": round(cost.megabytes)})
    table("Empty tile tasks on two workers, with planning and the ledger", rows)


def requests() -> None:
    rows = []
    for tile in (1024, 64):
        settings = recipe(scenes((700, 610), seed=7), output=f"memory://tiles-{tile}", grid={"tile": tile})
        tasks = covercube.cube(settings).computed
        with patch.object(Location, "_remote", autospec=True, side_effect=Location._remote) as calls:
            assert covercube.cube(settings).computed == 0
        ledger = sum(".ledger" in call.args[0].url for call in calls.call_args_list)
        rows.append({"tasks": tasks, "requests": calls.call_count, "for the ledger": ledger})
    table("A rerun with nothing to do, on an object store in memory", rows)


def main() -> None:
    scheduling()
    scaling()
    requests()
