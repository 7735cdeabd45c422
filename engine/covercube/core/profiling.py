"""Keeps Dask's profiler from freezing a worker on Python 3.11.

There, `sys._current_frames` can start a garbage collection while it holds a lock that new threads need
(CPython issue 106883). The profiler calls it a hundred times a second. Python's own remedy is the one here.
"""

import sys
from types import FrameType
from typing import Any

from distributed import WorkerPlugin

from covercube.core.threads import collector_paused

_current_frames = sys._current_frames


class SafeProfiling(WorkerPlugin):
    name = "covercube-safe-profiling"
    idempotent = True

    def setup(self, worker: Any) -> None:
        if sys.version_info < (3, 12):
            sys._current_frames = _without_collecting


def _without_collecting() -> dict[int, FrameType]:
    with collector_paused():
        return _current_frames()
