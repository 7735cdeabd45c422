"""Runs tasks on Dask distributed. Only this module knows about batches, retries and progress."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self, TypeVar

from covercube.core import meter
from covercube.core.errors import CovercubeError, InputError, ReadError
from covercube.core.logs import log
from covercube.core.progress import progress

Result = TypeVar("Result")
Task = TypeVar("Task", bound=Callable[[], Any])

_BATCH_SECONDS, _LEAST_SECONDS = 0.25, 0.03  # a Dask task costs milliseconds, so short tasks travel together
_LARGEST_BATCH = 1000
_RETRIES = 2
_RECOUNT_EVERY = 3.0
_MOST_FAILURES = 50  # past this the fault is not one asset's, and more tasks would fail the same way

_IN_PROCESS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@dataclass(frozen=True)
class _Batch:
    """Tasks that travel as one. A task that fails does not stop the others."""

    tasks: list[Callable[[], Any]]
    check: Callable[[], None] | None

    def __call__(self) -> tuple[list[Any], float, Counter[str]]:
        if self.check:
            self.check()
        started = time.perf_counter()
        results = [self._attempt(task) for task in self.tasks]
        return results, time.perf_counter() - started, meter.drain()

    @staticmethod
    def _attempt(task: Callable[[], Any]) -> Any:
        try:
            return task()
        except CovercubeError as error:
            return error


class Runner:
    """A Dask client that starts only when there is work: in this process, unless given a scheduler.

    A task is a picklable callable without arguments, safe to run twice, whose result is small. A worker calls
    `check` before each batch. `counts` and `steps` add up what has been run.
    """

    def __init__(
        self, scheduler: str | None = None, workers: int | None = None, check: Callable[[], None] | None = None
    ) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"--workers is {workers}. It must be at least 1.")
        self.scheduler = scheduler
        self.counts = Counter[str]()
        self.steps: list[dict[str, Any]] = []
        self._workers = workers
        self._check = check
        self._client: Any = None
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client = None
        self._opened.close()

    @property
    def threads(self) -> int:
        """How many tasks run at once."""
        if self.scheduler:
            return max(1, sum(self._connect().nthreads().values()))
        from dask.system import CPU_COUNT

        return self._workers or int(CPU_COUNT)

    def map(self, tasks: Iterable[Callable[[], Result]], label: str, *, gpu: bool = False) -> list[Result]:
        """The results in the tasks' order."""
        listed = list(tasks)
        results = {id(task): result for task, result in self.run(listed, label, gpu=gpu)}
        return [results[id(task)] for task in listed]

    def run(
        self, tasks: Iterable[Task], label: str, total: int | None = None, *, gpu: bool = False
    ) -> Iterator[tuple[Task, Any]]:
        """Each task with its result, as they finish. Tasks are drawn only as workers come free.

        An unreadable asset lets the other tasks finish before it is raised. With `gpu`, the tasks go to
        the workers that declare a GPU resource, if there are any.
        """
        total = len(tasks) if isinstance(tasks, Sized) else total
        failures: list[CovercubeError] = []
        started, before = time.perf_counter(), self.counts["tasks"]
        try:
            with progress(label, total) as advance:
                for task, result in self._stream(iter(tasks), total, gpu, failures):
                    advance(1)
                    self.counts["tasks"] += 1
                    if isinstance(result, CovercubeError):
                        self.counts["failed_tasks"] += 1
                        failures.append(result)
                    else:
                        yield task, result
        finally:
            if done := self.counts["tasks"] - before:
                self.steps.append({"step": label, "tasks": done, "seconds": round(time.perf_counter() - started, 2)})
        if failures:
            raise _summary(failures)

    def _stream(
        self, tasks: Iterator[Task], total: int | None, gpu: bool, failures: list[CovercubeError]
    ) -> Iterator[tuple[Task, Any]]:
        batch = list(islice(tasks, 1))
        if not batch:
            return
        from distributed import as_completed

        client, threads, counted = self._connect(), self.threads, time.monotonic()
        options = {"retries": _RETRIES, "resources": {"GPU": 1} if gpu and self._has_gpu() else None}
        running: dict[str, list[Task]] = {}
        finished = as_completed(loop=client.loop)
        size, slowest, left = 1, 1e-6, total or float("inf")
        try:
            while batch or running:
                while batch and len(running) < 2 * threads:
                    key = f"tasks-{uuid.uuid4().hex}"
                    running[key] = batch
                    with self._faults():
                        finished.add(client.submit(_Batch(list(batch), self._check), key=key, **options))
                    left -= len(batch)
                    # Batches shrink toward the end, so that no thread finishes long after the others.
                    share = max(1, left / (2 * threads), _LEAST_SECONDS / slowest)
                    batch = list(islice(tasks, int(min(size, share))))
                with self._faults():
                    future = next(finished)
                    results, seconds, counts = future.result()
                    if time.monotonic() - counted > _RECOUNT_EVERY:  # workers come and go
                        threads, counted = self.threads, time.monotonic()
                self.counts += counts
                yield from zip(running.pop(future.key), results, strict=True)
                slowest = max(slowest, seconds / len(results))
                size = min(_LARGEST_BATCH, 4 * size, round(_BATCH_SECONDS * len(results) / seconds) or 1)
                if len(failures) >= _MOST_FAILURES or any(isinstance(f, InputError) for f in failures):
                    batch = []
        finally:
            if running and client.status == "running":
                with suppress(OSError):
                    client.cancel(list(finished.futures))

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Words for the ways in which a cluster fails."""
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        try:
            yield
        except KilledWorker:
            raise CovercubeError(
                "One task has killed several workers, most likely by using all their memory. "
                "Give each thread 2 GB, then run again; finished tiles are kept."
            ) from None
        except (Exception, CancelledError) as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise CovercubeError(
                f"The scheduler at {self.scheduler} was lost. Run again; finished tiles are kept."
            ) from None

    def _has_gpu(self) -> bool:
        workers = self._connect().scheduler_info(n_workers=-1)["workers"].values()
        return any(worker["resources"].get("GPU") for worker in workers)

    def _connect(self) -> Any:
        if self._client is None:
            self._client = self._opened.enter_context(self._remote() if self.scheduler else self._local())
        return self._client

    def _remote(self) -> Any:
        from distributed import Client

        from covercube.core.profiling import SafeProfiling

        try:
            client = Client(self.scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CovercubeError(
                f"No Dask scheduler answers at {self.scheduler}: {error}. Check --scheduler."
            ) from None
        client.register_plugin(SafeProfiling())
        if not client.nthreads():
            log.info("Waiting for a worker to join %s", self.scheduler)
            client.wait_for_workers(1)
        return client

    def _local(self) -> Any:
        import dask
        from distributed import Client, LocalCluster
        from distributed.comm import inproc
        from threadpoolctl import threadpool_limits

        # In-process channels open no port for tasks. Left alone, they name themselves by finding the
        # route to a public address.
        inproc.global_manager._ip = "127.0.0.1"
        self._opened.enter_context(dask.config.set(_IN_PROCESS))
        self._opened.enter_context(threadpool_limits(1, "blas"))  # Dask owns the threads
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=self.threads,
            processes=False,
            protocol="inproc://",
            worker_dashboard_address="127.0.0.1:0",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        return Client(self._opened.enter_context(cluster), set_as_default=False)


def _summary(failures: list[CovercubeError]) -> CovercubeError:
    causes = sorted({str(failure) for failure in failures})
    if len(causes) == 1 or not all(isinstance(failure, ReadError) for failure in failures):
        return max(failures, key=lambda failure: failure.exit_status)
    more = f"\n... and {len(causes) - 5} more." if len(causes) > 5 else ""
    files = {href: cause for error in failures if isinstance(error, ReadError) for href, cause in error.files.items()}
    return ReadError("\n".join(causes[:5]) + more, files)
