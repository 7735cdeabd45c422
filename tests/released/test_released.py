"""What an earlier release stored still opens, whole, and can be carried on."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import covercube
from covercube.core.location import Location
from covercube.store import Published
from covercube.store.published import FORMAT
from tests.released.make import digests


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def folder(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    return tmp_path


def test_every_store_opens_with_the_values_that_it_had(folder):
    assert digests(folder) == json.loads((folder / "digests.json").read_text())
    assert len(list(folder.glob("out/*.zarr"))) >= 8
    for path in folder.glob("*/*.zarr"):
        store, dataset = Published.open(Location(str(path))), covercube.open(path, decode_times=False, chunks=None)
        for name, variable in store.variables.items():
            values = store.array(name).read(store.layout.steps(variable))
            np.testing.assert_allclose(values.reshape(dataset[name].shape), dataset[name], 1e-6)


def test_the_next_season_is_added_with_the_stored_models(folder):
    before = {name: covercube.open(folder / "out", name).load() for name in ("cube", "forecast", "benchmark")}
    models = sorted(folder.glob("out/models/*/*"))
    for stage in (covercube.forecast, covercube.benchmark, covercube.change):
        stage(folder / "recipe.yaml", set="time.end=2024-11")
    assert sorted(folder.glob("out/models/*/*")) == models
    for name, old in before.items():
        new, axis = covercube.open(folder / "out", name), "issued" if name == "forecast" else "time"
        kept = [key for key in ("cover", "cover_q05", "change") if key in old]
        xr.testing.assert_equal(new[kept].isel({axis: slice(-1)}), old[kept])
        assert new[kept[0]][-1].notnull().mean() > 0.9
