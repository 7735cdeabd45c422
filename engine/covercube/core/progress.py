"""Progress: a bar on a terminal, and a log line now and then anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from covercube.core.logs import log

_LOG_EVERY = 15.0
_LOG_LAST = 2.0  # a step shorter than this logs nothing


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each number of tasks that have finished."""
    if not sys.stderr.isatty():
        yield _logger(label, total)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda finished: bar.advance(task, finished)


def _logger(label: str, total: int | None) -> Callable[[int], None]:
    done, logged = 0, time.monotonic()

    def advance(finished: int) -> None:
        nonlocal done, logged
        done += finished
        if time.monotonic() - logged > (_LOG_LAST if done == total else _LOG_EVERY):
            logged = time.monotonic()
            fields = {"step": label, "done": done, "total": total}
            log.info("%s: %d%s tasks done", label, done, f" of {total}" if total else "", extra={"fields": fields})

    return advance
