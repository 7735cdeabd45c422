import re
from pathlib import Path

import pandas as pd
import pytest
import shapely

from covercube.access.stac import update_catalog
from covercube.core.zones import Zones
from covercube.zones.stage import run
from tests.outputs import degrees, fences, write_output
from tests.stores import job_at


@pytest.fixture(scope="session")
def examples():
    """The code blocks of docs/outputs.md in one language."""
    page = (Path(__file__).parents[2] / "docs/outputs.md").read_text()
    return lambda language: re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)


@pytest.fixture(params=[3, 2], ids="format {}".format)
def output(request, tmp_path, runner, monkeypatch):
    """The working folder holds what the page takes from the demo's."""
    monkeypatch.chdir(tmp_path)
    output = write_output(tmp_path / "out", runner, request.param)
    (tmp_path / "data").mkdir()
    fences({"North": shapely.box(0, 0, 56, 20), "=South": shapely.box(0, 20, 56, 40)}).to_file("data/paddocks.gpkg")
    pd.DataFrame([degrees(1.5, 2.5)], columns=["longitude", "latitude"]).to_csv("data/plots.csv", index=False)
    with job_at(output.path, runner) as job:
        run(job, Zones(path="data/paddocks.gpkg"))
    update_catalog(job.output)
    return output
