import pytest

from tests.outputs import write_output


@pytest.fixture(scope="session")
def output(tmp_path_factory, runner):
    return write_output(tmp_path_factory.mktemp("Côte d'Or") / "out", runner)
