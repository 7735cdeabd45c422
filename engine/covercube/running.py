"""The start and the end of a run: the lease on its output, its runner, and the summary that it leaves."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from covercube.core import meter
from covercube.core.errors import CovercubeError, redact
from covercube.core.location import Location
from covercube.runner import Runner
from covercube.store.lease import Lease

_COUNTS = ("tasks", "failed_tasks", "retries", "bytes_decoded", "bytes_read", "bytes_written")


@contextmanager
def running(
    output: Location, command: str, scheduler: str | None, workers: int | None
) -> Iterator[tuple[Lease, Runner]]:
    started, clock, error = datetime.now(UTC), time.perf_counter(), None
    meter.drain()
    with Lease(output) as lease:
        runner = Runner(scheduler, workers, lease.witness if scheduler else None)
        try:
            with runner:  # it closes before the lease ends, so that no task is still writing then
                yield lease, runner
        except BaseException as cause:
            error = redact(str(cause)) if isinstance(cause, Exception) else "stopped by a signal"
            raise
        finally:
            counts = runner.counts + meter.drain()
            summary = {
                "command": command,
                "started": started.isoformat(timespec="seconds"),
                "seconds": round(time.perf_counter() - clock, 2),
                "error": error,
                **{name: counts[name] for name in _COUNTS},
                "steps": runner.steps,
            }
            if error is None or counts["tasks"]:  # a run that was refused leaves the output untouched
                with suppress(OSError, CovercubeError):  # the run's own error matters more
                    (output / "runs" / f"{started:%Y%m%dT%H%M%S.%f}.json").write(json.dumps(summary, indent=1).encode())
