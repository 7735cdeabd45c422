from pathlib import Path

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import shapely
import xarray as xr

import covercube
from covercube import InputError
from covercube.access import cog
from covercube.store import Variable
from tests.outputs import GRID, TIMES, fences
from tests.stores import albers, job_at, publish


def read(path):
    with rasterio.open(path) as image:
        assert (image.crs, image.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (GRID.crs, "COG")
        return image.read(1, masked=True).astype(float).filled(np.nan), image.transform, image.tags()


def test_each_layer_and_period_becomes_a_cog(output, tmp_path):
    files = covercube.export(output.path, tmp_path, start="2024-06")
    names = ["cube_cover_2024-06.tif", "cube_cover_2024-09.tif", "cube_land_type.tif"]
    assert [Path(file).name for file in files] == sorted(file.name for file in tmp_path.iterdir()) == names
    values, transform, tags = read(files[1])
    np.testing.assert_equal(values, output.cover[-1])
    assert (transform, tags["time"]) == (GRID.transform, "2024-09-01")
    with rasterio.open(files[2]) as image:
        np.testing.assert_equal(image.read(1), output.types)
        assert (image.nodata, image.colormap(1)[7], image.tags(1)["CLASS_2"]) == (
            255,
            (204, 102, 119, 255),
            "Forêt claire",
        )


def test_packed_and_signed_values_keep_their_meaning(output, tmp_path):
    files = covercube.export(output.path, tmp_path, store="forecast", layers="cover_below_50")
    values, _, tags = read(files[1])
    np.testing.assert_allclose(values, output.chance[0, 1], 1e-6)
    assert (Path(files[1]).stem, tags["time"]) == ("forecast_cover_below_50_2024-09_lead2", "2025-03-01")
    (file,) = covercube.export(output.path / "change.zarr", tmp_path / "one.TIF", layers="direction")
    np.testing.assert_equal(read(file)[0], np.select([output.days == 92, output.days == 366], [-1, 1], np.nan))


def test_overviews_average_values_and_never_invent_a_class(tmp_path, runner, monkeypatch):
    monkeypatch.setattr(cog, "_PIECE", 500)
    codes = np.tile(np.int32([[300, 300], [300, 900]]), (4, 520))
    codes[:, :2] = np.iinfo(np.int32).max
    arrays = {"kind": codes, "value": np.where(codes < 1000, codes, np.nan)}
    with job_at(tmp_path / "out", runner) as job:
        publish(
            job,
            arrays,
            grid=albers(codes.shape),
            variables=[Variable.of_classes("kind", {300: "a", 900: "b"}, static=True)],
        )
    for file, expected in zip(covercube.export(tmp_path / "out", tmp_path), (300, 450), strict=True):
        with rasterio.open(file) as image, rasterio.open(file, overview_level=0) as overview:
            np.testing.assert_equal(image.read(1, masked=True).astype(float).filled(np.nan), arrays["value"])
            assert set(overview.read(1, masked=True).compressed()) == {expected}
            assert (image.colorinterp[0].name == "palette") == (expected == 300)


def test_unnamed_codes_have_one_colour_table_in_all_the_images(tmp_path, runner):
    maps = np.float32([[[21, 42]], [[42, 95]]])
    with job_at(tmp_path / "out", runner) as job:
        publish(job, {"use": maps}, variables=[Variable.of_classes("use", {}, attrs={"layer": "use"})])
    for file, expected in zip(covercube.export(tmp_path / "out", tmp_path), maps, strict=True):
        with rasterio.open(file) as image:
            np.testing.assert_equal(image.read(1), expected)
            assert [bytes(image.colormap(1)[code][:3]).hex() for code in (21, 42, 95)] == ["117733", "ddcc77", "88ccee"]


def test_a_netcdf_holds_what_the_store_does(output, tmp_path):
    for store in ("cube", "forecast", "change"):
        (file,) = covercube.export(output.path, tmp_path / f"{store}.nc", store=store)
        with xr.open_dataset(file, engine="h5netcdf") as copy:
            xr.testing.assert_allclose(
                copy, covercube.open(output.path, store).drop_vars("cover_count", errors="ignore")
            )
            assert (copy.rio.crs, copy.rio.transform()) == (GRID.crs, GRID.transform)


def test_an_area_crops_without_moving_a_pixel(output, tmp_path):
    fences({"a": shapely.box(30.5, 10.5, 70, 35.5)}).to_crs(4326).to_file(tmp_path / "area.geojson")
    part = {"layers": "cover", "start": "2023-12", "end": "2023-12", "area": tmp_path / "area.geojson"}
    values, transform, _ = read(*covercube.export(output.path, tmp_path / "a.tif", **part))
    np.testing.assert_equal(values, output.cover[2, 10:36, 30:])
    assert transform @ (0, 0) == GRID.transform @ (30, 10)
    with xr.open_dataset(*covercube.export(output.path, tmp_path / "a.nc", **part), engine="h5netcdf") as copy:
        np.testing.assert_equal(copy["cover"].sel(time=str(TIMES[2].start)).to_numpy(), values)
        assert copy.rio.transform() == transform


def test_an_export_can_go_to_another_file_system(output):
    import fsspec

    (file,) = covercube.export(output.path, "memory://exports", layers="land_type")
    with fsspec.open(file) as remote, rasterio.open(remote) as image:
        np.testing.assert_equal(image.read(1), output.types)


@pytest.mark.parametrize(
    ("to", "changes", "message"),
    [
        (".", {}, "cube_land_type.tif already exists"),
        ("a.tif", {}, "can hold one image, not 7"),
        ("cube_land_type.tif/a.nc", {}, "is a file, not a folder"),
        ("a.csv", {}, "must be a folder, or end in .tif or .nc"),
        ("a.nc", {"scheduler": "tcp://127.0.0.1:9"}, "One process writes"),
        ("a.nc", {"area": "149.0,-23.0,149.1,-22.9"}, "lies outside the data"),
        ("a.nc", {"area": "-23.1,149.3,-23.0,149.4"}, "bounds are .west, south, east, north."),
    ],
)
def test_a_bad_export_writes_nothing(output, tmp_path, to, changes, message):
    (tmp_path / "cube_land_type.tif").write_text("mine")
    with pytest.raises(InputError, match=message):
        covercube.export(output.path, tmp_path / to, **changes)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
