"""Pitfalls 22 to 24: getting the bytes."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covercube
from covercube import InputError, ReadError
from tests.rasters import CLEAR, CLOUD, SEASON, catalog, cubed, flat, grids, item, netcdf, recipe, tif

DAY = "2020-04-01T00:10:00Z"
NOISE = np.random.default_rng(0).integers(1, 60000, (1024, 1024)).astype("uint16")
BLOCKS = {"tiled": True, "blockxsize": 128, "blockysize": 128, "compress": "none"}


@pytest.fixture(params=["gdal", "direct"])
def either_reader(request, monkeypatch):
    """Only compressed files are read block by block."""
    monkeypatch.setitem(BLOCKS, "compress", "deflate" if request.param == "direct" else "none")


def served(tmp_path, server, assets, **source):
    scene = item(tmp_path / "box", "a", DAY, assets)
    for key, values in assets.items():
        tif(scene["assets"][key]["href"], values, **BLOCKS)
    server.publish([scene])
    return {"stac": catalog(tmp_path, server.items), **source}


def test_pitfall_22_tokens_are_signed_at_use_renewed_and_never_stored(tmp_path, server, either_reader):
    source = served(tmp_path, server, {"value": NOISE}, access={"sign": "planetary-computer"})
    uses = Counter()

    def expire(request):
        (token,) = request.query.get("sig", [None])
        uses[token] += 1
        return (
            None
            if "token" in request.path
            else 409
            if token is None
            else 403
            if token == "secret1" and uses[token] > 3
            else None
        )

    server.fault = expire
    assert_array_equal(cubed(tmp_path, source, grid={"tile": 512}).v[0], NOISE)
    assert server.tokens >= 2
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())


def test_pitfall_23_each_source_has_its_own_access(tmp_path, server, either_reader, monkeypatch):
    monkeypatch.setenv("PAID_KEY", "paidkey")
    access = {"open": {"anonymous": True}, "paid": {"requester_pays": True, "key_env": "PAID_KEY"}}
    sources = {}
    for value, bucket in enumerate(access):
        scene = item(tmp_path / bucket, "a", DAY, {"value": flat(value)})
        tif(scene["assets"]["value"]["href"], flat(value), **BLOCKS)
        scene["assets"]["value"]["href"] = f"s3://{bucket}/a_value.tif"
        sources[bucket] = {"stac": catalog(tmp_path / bucket, [scene]), "access": access[bucket]}
    cube = cubed(tmp_path, None, {"open": "open", "paid": "paid"}, sources=sources)
    assert (cube.open.mean(), cube.paid.mean()) == (0, 1)
    seen = {
        (r.path.split("/")[1], r.headers["x-amz-request-payer"], r.headers.get("Authorization", "")[28:35])
        for r in server.requests
    }
    assert seen == {("open", None, ""), ("paid", "requester", "paidkey")}


def test_paid_access_is_an_explicit_choice(tmp_path):
    with pytest.raises(InputError, match=r"bills your AWS account.*requester_pays: true"):
        covercube.plan(recipe(tmp_path, {"use": "earth-search-landsat", "stac": {"url": "none.json"}}))


@pytest.mark.parametrize("fault", [429, 500, 503, "cut"])
@pytest.mark.parametrize("request_number", [1, 2])
def test_pitfall_24_a_passing_fault_is_retried(tmp_path, server, either_reader, fault, request_number):
    source = served(tmp_path, server, {"value": NOISE})
    server.fault = lambda request: fault if request_number <= len(server.requests) <= request_number + 1 else None
    assert_array_equal(cubed(tmp_path, source).v[0], NOISE)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("fault", ["gone", "html", "truncated"])
def test_pitfall_24_a_lasting_fault_names_the_asset_and_publishes_nothing(
    tmp_path, server, either_reader, fault, remote
):
    source = served(tmp_path, server, {"value": NOISE})
    if not remote:
        Path(source["stac"]).write_text(Path(source["stac"]).read_text().replace(server.url, str(tmp_path)))
    path = tmp_path / "box/a_value.tif"
    path.unlink() if fault == "gone" else path.write_bytes(
        b"<html>Sorry</html>" if fault == "html" else path.read_bytes()[:900_000]
    )
    with pytest.raises(ReadError, match=r"Cannot read \S+a_value\.tif: .+ then run again"):
        cubed(tmp_path, source)
    assert not (tmp_path / "out/cube.zarr/zarr.json").exists()


@pytest.mark.parametrize("keep", [20, 900_000])
def test_pitfall_24_skipping_is_a_choice_and_is_recorded(tmp_path, keep):
    for day, value in ((1, 1), (9, 3), (17, 50), (25, 2)):
        path = Path(tif(tmp_path / f"202004{day:02}.tif", np.full_like(NOISE, value), **BLOCKS))
    whole = (bad := path.with_name("20200417.tif")).read_bytes()
    bad.write_bytes(whole[:keep])  # cut short in its header, or after the first tiles
    source = {"files": f"{tmp_path}/{{time:%Y%m%d}}.tif", "skip_unreadable": True}
    settings = recipe(tmp_path, source, time=SEASON, grid={"tile": 256})
    assert (covercube.cube(settings).store.dataset().v == 2).all()
    assert pd.read_csv(tmp_path / "out/tables/skipped.csv").file.tolist() == [str(bad)]
    bad.write_bytes(whole)
    assert (covercube.cube(settings).store.dataset().v == 2.5).all()
    assert not (tmp_path / "out/tables/skipped.csv").exists()


def test_a_missing_secret_is_named(tmp_path, server):
    with pytest.raises(InputError, match="NO_SUCH_KEY is not set"):
        cubed(tmp_path, served(tmp_path, server, {"value": flat(1)}, access={"token_env": "NO_SUCH_KEY"}))


def test_a_token_in_a_url_reaches_no_message_or_store(tmp_path, server):
    url = server.publish([item(tmp_path, "a", DAY, {"value": flat(1)})])
    source = {"stac": {"url": url.replace("//", "//me:hunter2@") + "?key=hunter2", "collection": "scenes"}}
    assert "hunter2" not in str(cubed(tmp_path, source, area=server.items[0]["bbox"]).attrs)
    server.fault = lambda request: 401
    with pytest.raises(ReadError, match="credentials") as error:
        cubed(tmp_path, source, area=server.items[0]["bbox"])
    assert "hunter2" not in str(error.value)


def test_blocks_under_cloud_are_not_fetched(tmp_path, server, either_reader):
    qa = np.where(np.arange(1024)[:, None] < 768, CLOUD, flat(CLEAR, shape=NOISE.shape))
    source = served(tmp_path, server, {"value": NOISE, "qa": qa}, mask={"asset": "qa", "keep": CLEAR})
    tif(tmp_path / "box/a_qa.tif", qa, **BLOCKS | {"compress": "deflate"})
    assert_array_equal(cubed(tmp_path, source).v[0], np.where(qa == CLEAR, NOISE, np.nan))
    assert server.sent < 0.3 * NOISE.nbytes


def test_tiles_of_a_turned_grid_share_the_blocks_on_their_edges(tmp_path, server, either_reader):
    source = served(tmp_path, server, {"value": NOISE})
    covercube.cube(recipe(tmp_path, source, grid={"crs": "EPSG:3577", "resolution": 30, "tile": 512}), workers=1)
    assert NOISE.nbytes < server.sent < 1.3 * NOISE.nbytes


def test_a_yearly_climate_file_is_read_once_not_once_a_tile(tmp_path, server):
    days, cells = pd.date_range("2020-01-01", "2020-12-31"), np.arange(40) / 20
    rain = np.random.default_rng(0).random((len(days), 40, 40))
    path = netcdf(
        tmp_path / "2020.nc", grids(days, lat=-22 + cells, lon=146 + cells, rain=rain), rain={"chunksizes": (1, 40, 40)}
    )
    source, layers = {"grids": f"{server.url}/{{time:%Y}}.nc"}, {"v": {"from": "s", "reduce": "sum"}}
    grid = {"crs": "EPSG:4326", "resolution": 0.01, "tile": 50}
    cube = cubed(tmp_path, source, layers, area=[146.005, -21.995, 147.505, -20.495], grid=grid, time=SEASON)
    assert_allclose(cube.v.sel(x=146.5, y=-21, method="nearest"), rain[60:152, 20, 10].sum(), rtol=1e-5)
    assert server.sent <= 1.05 * Path(path).stat().st_size
