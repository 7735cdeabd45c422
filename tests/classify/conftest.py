import pytest

from tests.classify.scenes import imagery, publish_cube, vegetation, write_raster
from tests.stores import job_at


@pytest.fixture
def job(tmp_path, runner):
    with job_at(tmp_path, runner) as job:
        yield job


@pytest.fixture
def truth(job, tmp_path):
    """The classes of a one-year cube, which are also in types.tif."""
    classes = vegetation()
    publish_cube(job, imagery(classes[None]))
    write_raster(tmp_path / "types.tif", classes.astype("uint8"))
    return classes
