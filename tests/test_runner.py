from functools import partial

import psutil
import pytest

from covercube import ReadError
from covercube.runner import Runner


def read(number):
    if number == 3:
        raise ReadError("scene 3 is gone")
    return number


def test_map_keeps_order_across_batches(runner):
    assert runner.map((partial(pow, n, 2) for n in range(3000)), "squares") == [n * n for n in range(3000)]


def test_a_lasting_fault_lets_the_other_tasks_finish(runner):
    finished = []
    with pytest.raises(ReadError, match="scene 3 is gone"):
        finished.extend(result for _, result in runner.run([partial(read, n) for n in range(40)], "reads"))
    assert sorted(finished) == [n for n in range(40) if n != 3]


def test_tasks_are_drawn_only_as_workers_come_free(runner):
    drawn = []
    tasks = (drawn.append(n) or partial(int, n) for n in range(10**9))
    next(runner.run(tasks, "endless"))
    assert len(drawn) <= 5


def test_no_work_starts_no_cluster():
    with Runner() as runner:
        assert runner.map([], "nothing") == []
        assert runner._client is None


def test_the_local_cluster_listens_on_loopback_only(runner):
    runner.map([int], "start")
    listening = {c.laddr.ip for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening <= {"127.0.0.1"}
    assert runner._client.scheduler.address.startswith("inproc://127.0.0.1/")
