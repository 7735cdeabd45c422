"""The catalog against the published schemas, which pystac and PROJ ship, so that nothing is fetched."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyproj
import pystac
import pytest
import xarray as xr
from affine import Affine
from jsonschema import Draft7Validator, ValidationError
from pystac.validation.local_validator import get_local_schema_cache
from referencing import Registry, Resource

import covercube
from covercube.access.stac import update_catalog
from covercube.core.grid import Grid
from covercube.core.location import Location
from covercube.learn.files import ModelFile
from tests.outputs import GRID, degrees
from tests.rasters import flat, tif
from tests.stores import job_at, periods, publish

EXTENSIONS = Path(pystac.__file__).parent / "extensions/json-schema"
PROJJSON = json.loads(Path(pyproj.datadir.get_data_dir(), "projjson.schema.json").read_text())
SCHEMAS = get_local_schema_cache() | {f"https://proj.org/schemas/v0.{n}/projjson.schema.json": PROJJSON for n in (4, 7)}
REGISTRY = Registry().with_resources((url, Resource.from_contents(schema)) for url, schema in SCHEMAS.items())


def check(document):
    kind = document["type"].lower()
    core = SCHEMAS[f"https://schemas.stacspec.org/v1.1.0/{kind}-spec/json-schema/{kind}.json"]
    Draft7Validator(core, registry=REGISTRY).validate(document)
    for url in document.get("stac_extensions", ()):
        name, version = url.split("/")[-3:-1]
        schema = json.loads((EXTENSIONS / name / f"{version}.json").read_text())
        assert schema["$id"].rstrip("#") == url
        Draft7Validator(schema, registry=REGISTRY).validate(document)
        # The extensions' schemas are older than `bands`, and do not look inside them.
        fields = {"$ref": "#/definitions/fields", "definitions": schema["definitions"]}
        for band in (band for asset in document["assets"].values() for band in asset.get("bands", ())):
            Draft7Validator(fields, registry=REGISTRY).validate(band)


def collections(folder):
    """Each valid Collection that the root leads to, with every asset in place."""
    for path in (folder / "catalog.json", *folder.glob("stac/*.json")):
        check(json.loads(path.read_text()))
    found = {each.id: each for each in pystac.Catalog.from_file(folder / "catalog.json").get_children()}
    assert all(Path(asset.get_absolute_href()).exists() for each in found.values() for asset in each.assets.values())
    return found


def test_the_catalog_is_valid_and_leads_to_the_data_after_a_move(output, tmp_path):
    made = Location(str(shutil.copytree(output.path, tmp_path / "made")))
    old, new = (ModelFile.save(made / "models/forecast", {"w": np.float32([n])}, {}) for n in (1, 2))
    (made / "tables/alerts.csv").write(b"zone\n")
    update_catalog(made)
    found = collections(Path(made.url).rename(tmp_path / "moved"))
    assert list(found) == ["cube", "forecast", "change", "model-forecast", "tables"]
    cube, data = found["cube"], found["cube"].assets["data"]
    np.testing.assert_equal(xr.open_zarr(data.get_absolute_href())["cover"].to_numpy(), output.cover)
    assert (data.ext.proj.code, Affine(*data.ext.proj.transform)) == (GRID.crs, GRID.transform)
    assert cube.ext.cube.dimensions["x"].extent == [735015, 735015 + 56 * 30]
    west, south, east, north = cube.extent.spatial.bboxes[0]
    assert (west, south, east, north) == pytest.approx(
        (degrees(0, 0)[0], degrees(0, 40)[1], degrees(56, 40)[0], degrees(56, 0)[1]), abs=1e-6
    )
    assert [str(time.date()) for time in found["forecast"].extent.temporal.intervals[0]] == ["2024-12-01", "2025-05-31"]
    assert data.extra_fields["bands"][2]["classification:classes"][1] == {
        "value": 2,
        "name": "For_t_claire",
        "title": "Forêt claire",
        "color_hint": "117733",
    }
    models = found["model-forecast"].assets
    assert ["current" in models[f"{model.id}.safetensors"].roles for model in (old, new)] == [False, True]
    broken = json.loads((tmp_path / "moved/stac/cube.json").read_text())
    broken["assets"]["data"]["bands"][2]["classification:classes"][0]["name"] = "two words"
    with pytest.raises(ValidationError):
        check(broken)


@pytest.mark.parametrize(
    ("crs", "transform", "west", "east"),
    [
        ("EPSG:4326", Affine(1, 0, 250, 0, -1, 40), -110, -108),
        ("EPSG:4326", Affine(1, 0, 179, 0, -1, -16), 179, -179),
        (pyproj.CRS("+proj=sinu +R=6371007.181").to_wkt(), Affine(111195, 0, 0, 0, -1, 1), 0, 2),
    ],
)
def test_any_grid_and_irregular_periods_are_described(tmp_path, runner, crs, transform, west, east):
    with job_at(tmp_path, runner) as job:
        publish(job, {"a": np.ones((2, 1, 2))}, grid=Grid(crs, transform, (1, 2)), times=periods(5)[::4])
    update_catalog(job.output)
    cube = collections(tmp_path)["cube"]
    assert cube.extent.spatial.bboxes[0][::2] == pytest.approx([west, east], abs=1e-3)
    assert cube.ext.cube.dimensions["time"].values == ["2000-03-01T00:00:00Z", "2001-03-01T00:00:00Z"]
    assert pyproj.CRS(cube.assets["data"].ext.proj.crs_string) == crs


def test_every_run_keeps_the_catalog_current(tmp_path):
    source = {"files": str(tmp_path / "{time:%Y}.tif")}
    recipe = {
        "output": tmp_path / "out",
        "time": {"step": "year"},
        "sources": {"a": source},
        "layers": {"a": "a.value"},
    }
    for year in (2019, 2020):
        tif(tmp_path / f"{year}.tif", flat(1))
        covercube.cube(recipe)
        assert collections(tmp_path / "out")["cube"].extent.temporal.intervals[0][1].year == year
    (tmp_path / "out/catalog.json").unlink()
    (tmp_path / "out/stac/forecast.json").write_text("{}")
    assert covercube.cube(recipe).computed == 0
    assert list(collections(tmp_path / "out")) == ["cube", "tables"]
