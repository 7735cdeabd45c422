"""The examples in docs/outputs.md, run as they are written."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from pyproj import Transformer
from typer.testing import CliRunner

from covercube.cli import app
from tests.outputs import GRID, TIMES

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
COL, ROW = map(int, ~GRID.transform @ Transformer.from_crs(4326, GRID.crs).transform(-23.10, 149.30))


def test_the_python_examples_read_the_right_place_and_values(output, examples):
    seen = {}
    for example in examples("python"):
        exec(example, seen)
    np.testing.assert_equal(seen["cover"].to_numpy(), output.cover[-1])
    assert (seen["crs"], seen["transform"], seen["geobox"]) == (GRID.crs, GRID.transform, GRID.geobox)
    assert (seen["cover"].attrs["units"], seen["in_degrees"].odc.crs) == ("%", "EPSG:4326")
    for path, values in (
        ("rio.tif", output.cover[-1]),
        ("types.tif", np.where(output.types < 255, output.types, np.nan)),
    ):
        with rasterio.open(path) as image:
            np.testing.assert_equal(image.read(1, masked=True).astype(float).filled(np.nan), values)
            assert (image.crs, image.transform) == (GRID.crs, GRID.transform)
    np.testing.assert_equal(seen["history"]["cover"].to_numpy(), output.cover[2:, ROW, COL])
    means = {"North": np.nanmean(output.cover[-1, :20]), "=South": np.nanmean(output.cover[-1, 20:])}
    assert dict(seen["lowest"].to_numpy()) == pytest.approx(means, rel=1e-5)
    assert seen["duckdb"].sql("SELECT max(time), count(*) FROM 'out/tables/zones.csv'").fetchall() == [
        (TIMES[-1].start, 12)
    ]
    np.testing.assert_allclose(seen["outlook"]["cover_below_50"], output.chance, 1e-6)
    xr.testing.assert_identical(seen["outlook"], seen["forecast"])
    assert len(seen["alerts"]) == seen["scores"]["zones"] == 2


def test_the_command_examples_write_what_they_say(output, examples, tmp_path):
    lines = [line for example in examples("sh") for line in example.splitlines() if line.startswith("covercube ")]
    results = [CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False) for line in lines]
    assert [result.exit_code for result in results] == [0] * 6
    printed = pd.read_csv(io.BytesIO(results[0].stdout_bytes))
    np.testing.assert_equal(printed["cover"].to_numpy(np.float32), output.cover[:, ROW, COL])
    np.testing.assert_equal(pd.read_parquet("plots.parquet")["cover"].to_numpy(), output.cover[2:, 2, 1])
    outlook = pd.read_csv("outlook.csv").query("zone == 'North'")
    np.testing.assert_allclose(outlook["mean"], np.nanmean(output.median[0, :, :20], (1, 2)), 1e-5)
    assert len(list(tmp_path.glob("maps/*.tif"))) == 4 + 2
    np.testing.assert_equal(xr.load_dataset("cover.nc", engine="h5netcdf")["cover"].to_numpy(), output.cover)
