import os
from pathlib import Path

import pytest

from covercube.runner import Runner

# Cloud clients get dummy keys and a loopback endpoint, so that no test can reach a real service.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret",
    AWS_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    PC_SDK_SAS_URL="http://127.0.0.1:9/token",
)
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test processes already fill the cores


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample data, which is not part of the repository."""
    if not os.environ.get("COVERCUBE_SAMPLES"):
        pytest.skip("set COVERCUBE_SAMPLES to the folder of real sample data")
    return Path(os.environ["COVERCUBE_SAMPLES"]).resolve()


@pytest.fixture(scope="session")
def runner():
    with Runner(workers=2) as runner:
        yield runner


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves tmp_path, and stands in for the token service and for S3. Retries do not wait."""
    from planetary_computer.settings import Settings

    from covercube.core import retry
    from tests.server import Server

    with Server(tmp_path) as server:
        monkeypatch.setattr(retry, "FIRST_WAIT", 0.001)
        monkeypatch.setattr(Settings.get(), "sas_url", f"{server.url}/token")
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server
