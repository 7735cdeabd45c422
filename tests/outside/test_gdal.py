"""Stores and exports in the GDALs that .ci/outside-tools installs."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio

import covercube
from tests.outputs import GRID

pytestmark = pytest.mark.server

TOOLS = Path(__file__).parents[2] / ".tools"
PREFIXES = {"Debian": Path("/usr"), "3.12": TOOLS / "gdal-3.12", "3.13": TOOLS / "gdal-3.13"}


def gdal(build, command):
    prefix = PREFIXES[build]
    assert (prefix / "bin/gdal_translate").exists(), "run .ci/outside-tools"
    env = {"PATH": f"{prefix}/bin", "PROJ_NETWORK": "OFF"}
    if build != "Debian":
        env |= {"PROJ_DATA": f"{prefix}/share/proj", "GDAL_DRIVER_PATH": f"{prefix}/lib/gdalplugins"}
    done = subprocess.run(["/bin/sh", "-ec", command], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(path, expected):
    """The file is GDAL's own copy, so it holds whatever GDAL understood."""
    with rasterio.open(path) as image:
        assert (image.crs.to_epsg(), image.transform) == (32655, GRID.transform)
        assert image.nodata is not None
        np.testing.assert_allclose(image.read(masked=True).astype(float).filled(np.nan).squeeze(), expected, 1e-6)


@pytest.mark.parametrize("build", PREFIXES)
def test_stores_open_as_the_docs_say(output, examples, build):
    if build == "Debian" and (output.path / "cube.zarr/zarr.json").exists():
        pytest.skip("Debian's GDAL is older than Zarr format 3")
    (example,) = (example for example in examples("sh") if example.startswith("gdal"))
    gdal(build, example)
    check("sixth-season.tif", output.cover[5])
    check("second-lead.tif", output.chance[0, 1])
    check("land-type.tif", np.where(output.types < 255, output.types, np.nan))


@pytest.mark.parametrize("build", PREFIXES)
def test_exports_open(output, build):
    covercube.export("out", ".", start="2024-09")
    covercube.export("out", ".", store="change")
    expected = {
        "cube_cover_2024-09.tif": output.cover[-1],
        "cube_land_type.tif": np.where(output.types < 255, output.types, np.nan),
        "change_direction.tif": np.select([output.days == 92, output.days == 366], [-1, 1], np.nan),
    }
    if build != "3.13":  # conda-forge builds the NetCDF driver apart, and it is installed only for 3.12
        covercube.export("out", "cube.nc")
        covercube.export("out", "forecast.nc", store="forecast")
        expected |= {"NETCDF:cube.nc:cover": output.cover, "NETCDF:forecast.nc:cover_below_50": output.chance[0]}
    for source, values in expected.items():
        gdal(build, f"gdal_translate -unscale -ot Float32 {source} copy.tif")
        check("copy.tif", values)
    described = gdal(build, "gdalinfo cube_land_type.tif")
    assert all(text in described for text in ("LAYOUT=COG", "7: 204,102,119,255", "CLASS_2=Forêt claire"))
