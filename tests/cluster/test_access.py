"""Zones, queries and exports on workers that share only a bucket with the client."""

import io
import json

import numpy as np
import pandas as pd
import rasterio
import shapely

import covercube
from tests.cluster.test_dask import address, pytestmark  # noqa: F401
from tests.outputs import GRID, fences
from tests.processes import Process
from tests.rasters import tif


def test_tables_and_exports_are_those_of_a_local_run(tmp_path, bucket, address):  # noqa: F811
    folder, url = tmp_path / "farm", bucket.folder()
    cover = np.random.default_rng(0).uniform(0, 100, (3, *GRID.shape)).astype(np.float32)
    for year, image in enumerate(cover, 2020):
        tif(folder / f"{year}.tif", image, crs=GRID.crs, transform=GRID.transform)
    fences({"Île": shapely.Point(30, 20).buffer(15), "b": shapely.box(1, 1, 9, 9)}).to_file(folder / "paddocks.shp")
    settings = {"output": "out", "grid": {"tile": 32}, "time": {"step": "year"}, "zones": "paddocks.shp"}
    settings |= {"sources": {"maps": {"files": "{time:%Y}.tif"}}, "layers": {"cover": "maps.value"}}
    (folder / "recipe.yaml").write_text(json.dumps(settings))
    bucket.upload(folder, url)
    covercube.zones(folder / "recipe.yaml")

    def run(command, *arguments, place=f"{url}/recipe.yaml", status=0):
        with Process(tmp_path / "client", "covercube", command, place, *arguments, **bucket.env) as process:
            assert process.wait() == status, process.log

    def table(name):
        return pd.read_parquet(io.BytesIO(bucket.fs.cat(f"{url}/{name}.parquet")))

    run("zones", "--scheduler", address)
    local = covercube.open(folder / "out", "zones")
    pd.testing.assert_frame_equal(table("out/tables/zones"), local)
    assert json.loads(bucket.fs.cat(f"{url}/out/catalog.json"))["links"][1]["href"] == "./stac/cube.json"
    run("query", "--at", f"{url}/paddocks.shp", "--to", f"{url}/history.parquet", "--scheduler", address)
    pd.testing.assert_frame_equal(table("history"), local.drop(columns="store"))
    run("export", "--to", f"{url}/maps", "--scheduler", address)
    with rasterio.open(io.BytesIO(bucket.fs.cat(f"{url}/maps/cube_cover_2021.tif"))) as image:
        np.testing.assert_equal(image.read(1), cover[1])
    run("export", "--to", f"{url}/maps", status=2)
    run("export", "--to", f"{url}/cover.nc")
    assert bucket.fs.cat(f"{url}/cover.nc").startswith(b"\x89HDF")
