import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from covercube import CovercubeError
from covercube.core.location import Location
from covercube.store import lease as leases
from covercube.store.lease import Lease


@pytest.fixture
def output(tmp_path):
    return Location(str(tmp_path / "out"))


def test_a_second_run_is_refused_until_the_first_ends(output):
    with Lease(output), pytest.raises(CovercubeError, match="Another run"), Lease(output):
        pass
    with Lease(output) as lease:
        lease.check()
    assert not output.exists()


def test_a_dead_run_on_this_machine_is_succeeded_without_waiting(output, monkeypatch):
    script = (
        "import os, sys; from covercube.core.location import Location; from covercube.store.lease import Lease;"
        "Lease(Location(sys.argv[1])).__enter__(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, output.url], check=True)
    monkeypatch.setattr(leases.time, "sleep", lambda _: pytest.fail("waited"))
    with Lease(output):
        assert (output / ".lock").files() == ["0000000001"]


def test_another_machines_lease_is_refused_while_it_beats_and_outwaited_after(output, monkeypatch):
    first = Lease(output, seconds=3)
    monkeypatch.setattr(leases, "_machine", lambda: "elsewhere")
    with first:
        with pytest.raises(CovercubeError, match="Another run"), Lease(output, seconds=3):
            pass
        first._released.set()  # stalls: the heartbeat stops, but the claim stays
        first._heart.join()
        expires = json.loads((output / ".lock/0000000000").read())["expires"]
        with Lease(output, seconds=3):
            assert time.time() >= expires
            with pytest.raises(CovercubeError, match="taken over"):
                first.check()


def test_of_racing_runs_no_two_hold_the_lease(output):
    start, end = Barrier(6), Barrier(6)

    def race(_):
        start.wait()
        try:
            with Lease(output):
                end.wait()
                return True
        except CovercubeError:
            end.wait()
            return False

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(race, range(6))) == 1
