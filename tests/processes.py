"""Servers and commands as child processes on loopback. Each is ended by its own process id."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

TOOLS = Path(__file__).parent.parent / ".tools"
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(TOOLS / "cluster/bin"), os.environ["PATH"]])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(ready, what, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, subprocess.CalledProcessError):
            if result := ready():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"waited in vain for {what}")


def listening(port):
    socket.create_connection(("127.0.0.1", port), 1).close()
    return True


class Process:
    """Runs in a folder of its own, with its output in a log there."""

    def __init__(self, folder, *command, port=None, user=None, **env):
        self.folder, self.command, self.port = Path(folder), [str(part) for part in command], port
        self.options = {"env": os.environ | {"PATH": PATH} | env, "cwd": self.folder, "user": user}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.child = subprocess.Popen(self.command, stdout=log, stderr=log, start_new_session=True, **self.options)
        if self.port:
            wait_until(lambda: self.child.poll() is not None or listening(self.port), self.command[0])
            assert self.alive, self.log

    @property
    def alive(self):
        return self.child.poll() is None

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait(self):
        return self.child.wait(900)

    def kill(self):
        if self.alive:
            os.killpg(self.child.pid, signal.SIGKILL)  # the group is the child's own, and holds only its children
        self.child.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def scheduler(folder, port, **env):
    options = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    env |= {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}  # see core/profiling.py, which covers the workers
    return Process(folder, "dask", "scheduler", "--port", port, *options, port=port, **env)


def worker(folder, port, *more, **env):
    options = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"
    return Process(
        folder,
        "dask",
        "worker",
        f"tcp://127.0.0.1:{port}",
        "--nthreads",
        1,
        *options,
        *more,
        OMP_NUM_THREADS="1",
        **env,
    )
