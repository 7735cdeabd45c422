"""Wall time, CPU time and peak memory of a call or a command, and tables of them."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
)

SCRATCH = Path(__file__).parent.parent / "out" / "bench"
"""Generated inputs are kept here between runs."""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    result: Any = None

    def columns(self) -> dict[str, float]:
        return {"wall s": self.wall, "CPU s": self.cpu, "peak MB": round(self.megabytes)}


def measure(call: Callable[[], Any], repeats: int = 1) -> Cost:
    """The fastest of some calls. Memory is that of the whole process."""
    return min((_once(call) for _ in range(repeats)), key=lambda cost: cost.wall)


def _once(call: Callable[[], Any]) -> Cost:
    process, stop, peak = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not stop.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        result = call()
        return Cost(time.perf_counter() - wall, time.process_time() - cpu, peak[0] / 1e6, result)
    finally:
        stop.set()


def command(*arguments: object) -> Cost:
    """`covercube ARGUMENTS` as a user types it, imports included. The result is what it printed."""
    started, peak = time.perf_counter(), 0
    child = psutil.Popen([sys.executable, "-m", "covercube", *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        peak = max(peak, child.memory_info().rss)  # the kernel's own peak would count this process's, too
        time.sleep(0.02)
    _, status, usage = ended
    if status:
        raise RuntimeError(f"covercube {arguments[0]} failed")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak / 1e6, child.stdout.read())


def table(title: str, rows: Iterable[Mapping[str, object]]) -> None:
    """Print a Markdown table."""
    rows = list(rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[f"{v:.2f}" if isinstance(v := row.get(key, ""), float) else str(v) for key in columns] for row in rows]
    lines = [columns, ["---"] * len(columns), *cells]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
