"""What threads share: pools that last as long as the process, and the garbage collector."""

import gc
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache


def shared_pool(name: str, threads: int) -> ThreadPoolExecutor:
    """Its threads keep their connections and caches from one task to the next."""
    return _pool(name, threads, os.getpid())  # a forked child has none of its parent's threads


@cache
def _pool(name: str, threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, f"covercube-{name}")


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a call that holds a lock which a collection, in any thread, might wait for."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
