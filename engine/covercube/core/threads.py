"""Thread pools that last as long as the process, so that their threads keep their connections and caches."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def shared_pool(name: str, threads: int) -> ThreadPoolExecutor:
    return _pool(name, threads, os.getpid())  # a forked child has none of its parent's threads


@cache
def _pool(name: str, threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, f"covercube-{name}")
