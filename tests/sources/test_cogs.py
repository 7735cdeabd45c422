"""Reading blocks directly must give what GDAL gives, or leave the file to GDAL."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from numpy.testing import assert_array_equal

from covercube.core.grid import Window
from covercube.sources import cogs
from covercube.sources.scene import Asset
from covercube.sources.section import Source
from tests.server import Server

SOURCE = Source(files="any")
PLACE = {"crs": "EPSG:32755", "transform": Affine(30, 0, 500_000, 0, -30, 7_000_000), "height": 70, "width": 101}


def write(path, dtype="uint16", mask=False, scales=(0.5, 1, 2), history="", **options):
    values = np.random.default_rng(0).uniform(1, 250, (3, 70, 101)).astype(dtype)
    options = {"tiled": True, "blockxsize": 32, "blockysize": 16, "compress": "deflate", "nodata": 7} | options
    with rasterio.open(path, "w", "GTiff", count=3, dtype=dtype, **PLACE, **options) as file:
        file.scales = scales
        file.update_tags(history=history)
        file.write(values)
        if mask:
            file.write_mask(values[0] > 9)
    return values


@pytest.fixture(params=["disk", "http"])
def find(request, tmp_path):
    with Server(tmp_path) as server:
        folder = tmp_path if request.param == "disk" else server.url
        yield lambda name: cogs.find(Asset(f"{folder}/{name}"), SOURCE, str(tmp_path))


@pytest.mark.parametrize(
    "options",
    [
        {"predictor": 2, "interleave": "pixel"},
        {"predictor": 2, "interleave": "band", "dtype": "int16"},
        {"dtype": "float64", "compress": "zstd", "interleave": "pixel"},
        {"predictor": 2, "dtype": "float32", "interleave": "band"},
        {"compress": "lzw", "bigtiff": "yes", "dtype": "uint8"},
    ],
    ids=str,
)
def test_blocks_hold_the_values_that_were_written(tmp_path, find, options):
    values = write(tmp_path / "é a.tif", **options)
    cog, whole = find("é a.tif"), Window(0, 0, 70, 101)
    parts = {part: np.empty((2, *part.shape), values.dtype) for part in (Window(5, 30, 65, 71), Window(0, 0, 1, 1))}
    cog.read([2, 0], parts)
    for part, out in parts.items():
        assert_array_equal(out, values[[2, 0]][part.inside(whole)])
    assert cog.lattice == ("EPSG:32755", PLACE["transform"], (70, 101))
    assert (cog.packing(2), cog.nodata(0)) == ((2, 0), (7,))


@pytest.mark.parametrize(
    "options",
    [
        {"tiled": False},
        {"compress": "none"},
        {"nbits": 12},
        {"endianness": "big"},
        {"predictor": 3, "dtype": "float32"},
        {"mask": True},
    ],
    ids=str,
)
def test_other_layouts_are_left_to_gdal(tmp_path, find, options):
    write(tmp_path / "a.tif", **options)
    assert find("a.tif") is None


@pytest.mark.parametrize("mask", [False, True])
def test_a_cloud_optimized_file_is_read_directly_unless_it_has_a_mask(tmp_path, find, mask):
    write(tmp_path / "plain.tif", mask=mask)
    rasterio.shutil.copy(tmp_path / "plain.tif", tmp_path / "a.tif", "COG", overview_count=2)
    assert (find("a.tif") is None) == mask


def test_files_that_differ_only_in_their_scale_are_not_taken_for_one_another(tmp_path, find):
    write(tmp_path / "a.tif")
    write(tmp_path / "b.tif", scales=(0.5, 1, 3))
    assert [find(name).packing(2) for name in ("a.tif", "b.tif")] == [(2, 0), (3, 0)]


def test_a_file_whose_header_was_moved_to_its_end_is_read_directly(tmp_path, find):
    values = write(tmp_path / "a.tif", dtype="float64")
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.scales = 3, 4, 5
    assert int.from_bytes((tmp_path / "a.tif").read_bytes()[4:8], "little") > 100_000
    cog, out = find("a.tif"), np.empty_like(values)
    cog.read([0, 1, 2], {Window(0, 0, 70, 101): out})
    assert_array_equal(out, values)
    assert cog.packing(2) == (5, 0)


def test_a_very_long_header_is_left_to_gdal(tmp_path, find):
    write(tmp_path / "a.tif", history="long " * 60_000)
    assert find("a.tif") is None


def test_a_sidecar_overrides_the_header(tmp_path):
    for name in ("a.tif", "b.tif"):
        write(tmp_path / name, nodata=None)
    band = '<PAMRasterBand band="1"><NoDataValue>9</NoDataValue></PAMRasterBand>'
    (tmp_path / "b.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert [cogs.find(Asset(str(tmp_path / name)), SOURCE, "").nodata(0) for name in ("a.tif", "b.tif")] == [(), (9,)]


def test_a_window_takes_one_request_once_the_header_is_known(tmp_path):
    write(tmp_path / "a.tif")
    with Server(tmp_path) as server:
        for _ in range(3):
            cog = cogs.find(Asset(f"{server.url}/a.tif"), SOURCE, str(tmp_path))
            cog.read([0], {Window(0, 0, 16, 101): np.empty((1, 16, 101), np.uint16)})
        assert len(server.requests) == 1 + 3
