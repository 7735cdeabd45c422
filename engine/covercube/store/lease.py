"""The lock on an output: a lease that its holder renews, and that frees itself when the holder dies."""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import psutil

from covercube.core.errors import CovercubeError, InputError
from covercube.core.location import Location
from covercube.core.logs import log

LEASE_SECONDS = 60.0
_ATTEST_EVERY = 10.0


@dataclass(frozen=True)
class Witness:
    """Lets a worker check, before it writes, that it sees the client's output and that the run still holds it."""

    claim: Location
    run: str
    release: str

    def __call__(self) -> None:
        _attest(self, int(time.monotonic() / _ATTEST_EVERY))


@lru_cache(maxsize=4)
def _attest(witness: Witness, moment: int) -> None:
    where = f"The worker on {socket.gethostname()}"
    if version("covercube") != witness.release:
        raise InputError(
            f"{where} has covercube {version('covercube')}, not {witness.release}. Run one image everywhere."
        )
    if witness.run.encode() not in (witness.claim.read() or b""):
        raise InputError(
            f"{where} cannot see this run's lock, {witness.claim}. "
            "With --scheduler, `output` must be a bucket or a folder that every worker shares."
        )


class Lease:
    """Numbered claims in one folder. A run takes the next number by exclusive create, so that of two
    runs which both find a dead claim only one succeeds it."""

    def __init__(self, output: Location, seconds: float = LEASE_SECONDS) -> None:
        self._output = output
        self._folder = output / ".lock"
        self._seconds = seconds
        self._name = ""
        self._holder = {
            "run": uuid.uuid4().hex,
            "host": socket.gethostname(),
            "machine": _machine(),
            "pid": os.getpid(),
            "started": _started(os.getpid()),
        }
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="lease", daemon=True)

    def __enter__(self) -> Self:
        self._made_output = self._output.local and not self._output.exists()
        dead = self._folder.files()
        for name in dead:
            self._outlive(name)
        self._name = f"{int(dead[-1]) + 1 if dead else 0:010d}"
        if not (self._folder / self._name).create(self._claim()):
            raise self._refusal({})
        if not set(self._folder.files()) <= {*dead, self._name}:
            (self._folder / self._name).unlink()
            raise self._refusal({})
        if dead:
            self._output.sweep()
        for name in dead:
            (self._folder / name).unlink()
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        with suppress(CovercubeError):  # a claim that cannot be reached expires
            if self._held():
                (self._folder / self._name).unlink()
        if self._output.local:
            with suppress(OSError):  # they are only removed if empty
                os.rmdir(self._folder.url)
                if self._made_output:
                    os.rmdir(self._output.url)

    def check(self) -> None:
        """Stop a run that was stalled for so long that another took over."""
        if not self._held():
            raise CovercubeError(f"Another run has taken over {self._output}, so this one publishes nothing.")

    @property
    def witness(self) -> "Witness":
        return Witness(self._folder / self._name, str(self._holder["run"]), version("covercube"))

    def _held(self) -> bool:
        latest = self._folder.files()[-1:] == [self._name]
        return latest and (self._read(self._name) or {}).get("run") == self._holder["run"]

    def _claim(self) -> bytes:
        return json.dumps({**self._holder, "expires": time.time() + self._seconds}).encode()

    def _read(self, name: str) -> dict[str, Any] | None:
        data = (self._folder / name).read()
        return None if data is None else json.loads(data or b"{}")  # empty while it is being created

    def _beat(self) -> None:
        while not self._released.wait(self._seconds / 6):
            with suppress(OSError, CovercubeError):  # the next beat may get through; `check` decides
                if self._held():
                    (self._folder / self._name).write(self._claim())

    def _outlive(self, name: str) -> None:
        """Return once this claim's holder is known to be dead."""
        claim = self._read(name)
        if claim is None:
            return
        if claim.get("machine") == self._holder["machine"]:
            if _started(claim["pid"]) == claim["started"]:
                raise self._refusal(claim)
            return
        deadline = min(claim.get("expires", time.time() + 2), time.time() + self._seconds)
        if deadline > time.time():
            log.info("Waiting up to %.0f s to see if the run that holds the lock is alive", deadline - time.time())
        while time.time() < deadline:
            time.sleep(min(0.5, self._seconds / 12))
            if (latest := self._read(name)) is None:
                return
            if latest != claim:
                raise self._refusal(latest)

    def _refusal(self, claim: dict[str, Any]) -> CovercubeError:
        who = f" (process {claim['pid']} on {claim['host']})" if claim else ""
        return CovercubeError(f"Another run{who} is writing {self._output}. Wait for it, or choose another output.")


def _machine() -> str:
    """Names the space in which process ids are unique: containers share a kernel, and sometimes a name."""
    boot, pids = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    return f"{boot.read_text().strip()} {pids.readlink()}" if boot.exists() else socket.gethostname()


def _started(pid: int) -> float | None:
    """Seconds from boot to the start of a live process, which tells it from an earlier one with its id."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return float(round(process.create_time() - psutil.boot_time(), 2))
    return None
