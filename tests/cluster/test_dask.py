"""Separate scheduler and worker processes, which share nothing with the client but a bucket."""

import json
import os
import signal
from functools import partial

import pytest
from distributed import Client

from covercube.runner import Runner
from tests.processes import Process, free_port, scheduler, wait_until, worker
from tests.rasters import flat, recipe, tif

pytestmark = pytest.mark.server


@pytest.fixture
def address(tmp_path, bucket, started):
    port = free_port()
    started(scheduler(tmp_path / "scheduler", port))
    started(worker(tmp_path / "cpu", port, **bucket.env, KIND="cpu"))
    started(worker(tmp_path / "gpu", port, "--resources", "GPU=1", **bucket.env, KIND="gpu"))
    with Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client:
        client.wait_for_workers(2)
    return f"tcp://127.0.0.1:{port}"


@pytest.mark.timeout(1800)
def test_the_demo_gives_the_same_stores_on_a_cluster(tmp_path, bucket, demo, address):
    output = bucket.folder()
    bucket.fs.pipe(f"{output}.yaml", demo.recipe(output).encode())
    for _ in range(2):
        with Process(
            tmp_path / "client", "covercube", "run", f"{output}.yaml", "--scheduler", address, **bucket.env
        ) as run:
            assert run.wait() == 0, run.log
    demo.check(output)
    first, second = (json.loads(bucket.fs.cat(path)) for path in bucket.fs.find(f"{output}/runs"))
    assert min(first["tasks"], first["bytes_decoded"], first["bytes_written"]) > 100
    assert second["tasks"] == 0


def test_network_tasks_go_to_the_workers_that_declare_a_gpu(address):
    with Runner(address) as runner:
        tasks = [partial(os.getenv, "KIND") for _ in range(40)]
        assert set(runner.map(tasks, "networks", gpu=True)) == {"gpu"}
        assert "cpu" in runner.map(tasks, "others")


def test_workers_that_cannot_see_the_output_stop_the_run(tmp_path, bucket, address):
    settings = recipe(tmp_path, {"files": tif(tmp_path / "a.tif", flat(1))}, output="memory://only-in-the-client")
    (tmp_path / "recipe.yaml").write_text(json.dumps(settings))
    with Process(tmp_path, "covercube", "cube", "recipe.yaml", "--scheduler", address) as run:
        assert run.wait() == 2
        assert "a folder that every worker shares" in run.log


def test_a_second_run_is_refused_and_sigterm_frees_the_output(tmp_path, bucket, started):
    output, port = bucket.folder(), free_port()
    settings = recipe(tmp_path, {"files": tif(tmp_path / "a.tif", flat(1))}, output=output)
    (tmp_path / "recipe.yaml").write_text(json.dumps(settings))
    started(scheduler(tmp_path / "scheduler", port))  # with no worker, whichever run gets the lock keeps it
    command = "covercube", "cube", tmp_path / "recipe.yaml", "--scheduler", f"tcp://127.0.0.1:{port}"
    runs = [started(Process(tmp_path / name, *command, **bucket.env, COVERCUBE_LOG="json")) for name in "ab"]
    (refused,) = wait_until(lambda: [run for run in runs if not run.alive], "a refusal")
    (holder,) = set(runs) - {refused}
    assert refused.wait() == 1
    assert json.loads(refused.log)["message"].startswith("Another run")
    wait_until(lambda: "Waiting for a worker" in holder.log, "the first run")
    holder.child.send_signal(signal.SIGTERM)
    assert holder.wait() == 128 + signal.SIGTERM
    assert "Traceback" not in holder.log
    assert not bucket.fs.find(f"{output}/.lock")
