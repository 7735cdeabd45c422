"""Each catalog entry, from its provider's recorded items or file layout to values in a cube.

The rasters are generated: a small window of each item's own grid, served on loopback at the item's own path.
"""

import base64
import json
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from numpy.testing import assert_allclose

import covercube
from covercube import InputError
from covercube.core.documents import parse_yaml
from covercube.recipe import load
from covercube.sources import catalog as shelves
from tests.rasters import CLEAR, CLOUD, SEASON, cubed, flat, grids, item, netcdf, tif

ENTRIES = covercube.catalog()
NAN = np.nan


def replay(tmp_path, server, recorded, pixels, dtypes):
    """Serve a recorded item, with two pixels for each asset at the middle of its grid. Returns their area."""
    recorded = json.loads(json.dumps(recorded))
    placed = recorded["properties"] | recorded["assets"][next(iter(pixels))]
    crs = f"EPSG:{placed['proj:epsg']}" if placed.get("proj:epsg") else placed["proj:wkt2"]
    transform = Affine(*placed["proj:transform"][:6]) @ Affine.translation(
        *(n // 2 for n in placed["proj:shape"][::-1])
    )
    for key, asset in recorded["assets"].items():
        url = urlsplit(asset["href"])
        path = f"{url.netloc}{url.path}" if url.scheme == "s3" else url.path.strip("./")
        asset["href"] = asset["href"] if url.scheme == "s3" else f"{server.url}/{path}"
        if key in pixels:
            tif(
                tmp_path / path,
                [pixels[key]],
                dtype=dtypes.get(key, dtypes[None]),
                crs=crs,
                transform=transform,
                tiled=True,
                compress="deflate",
            )
    server.items.append(recorded)
    return {"bounds": [*transform @ (0, 1), *transform @ (2, 0)], "crs": crs}


@pytest.fixture
def recorded(samples):
    return lambda name: json.loads(next((samples / "stac").glob(name)).read_text())


def through(tmp_path, server, entry, area, layers=None, time=None, **changes):
    source = {"use": entry, "stac": {"url": f"{server.url}/stac"}, **changes}
    return cubed(tmp_path, source, layers or {"v": "s"}, area=area, **({"time": time} if time else {})).squeeze()


def mirrored(server, entry):
    """The entry as it is, but for its host."""
    key = "files" if "files" in ENTRIES[entry] else "grids"
    return {"use": entry, key: f"{server.url}/{ENTRIES[entry][key].split('/', 3)[3]}"}


def place_of(tmp_path, entry, **fields):
    pattern = ENTRIES[entry].get("files") or ENTRIES[entry]["grids"]
    return tmp_path / pattern.split("/", 3)[3].format(**fields)


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ("pc-landsat", "pc-landsat-c2-l2/item-*089089*"),
        ("pc-landsat", "pc-landsat-c2-l2/generated-item-LT05*"),
        ("earth-search-landsat", "earthsearch-landsat-c2-l2/item-*"),
    ],
)
def test_landsat_collection_2(tmp_path, server, recorded, entry, name):
    numbers = dict(zip(("blue", "green", "red", "nir08", "swir16", "swir22"), range(8000, 20000, 2000), strict=True))
    pixels = {key: [value, value] for key, value in numbers.items()} | {"qa_pixel": [CLEAR, CLOUD]}
    area = replay(tmp_path, server, recorded(name) | {"collection": "landsat-c2-l2"}, pixels, {None: "uint16"})
    paid = {"access": {"requester_pays": True}} if "earth" in entry else {}
    cube = through(tmp_path, server, entry, area, {"sr": "s", "ndvi": "s.ndvi"}, **paid)
    bands = [cube[f"sr_{band}"] for band in ("blue", "green", "red", "nir", "swir1", "swir2")]
    assert_allclose(bands, [[value * 2.75e-5 - 0.2, NAN] for value in numbers.values()], atol=1e-6)
    assert_allclose(cube.ndvi, [0.055 / 0.315, NAN], atol=1e-6)
    reads = [request for request in server.requests if request.path.endswith(".TIF")]
    assert all(request.headers["x-amz-request-payer"] if paid else request.query["sig"] for request in reads)


def test_modis_13q1(tmp_path, server, recorded):
    pixels = {"250m_16_days_NDVI": [6500, -3000], "250m_16_days_pixel_reliability": [1, 0]}
    scene = recorded("pc-modis-13Q1-061/generated-item-MOD*") | {"collection": "modis-13Q1-061"}
    area = replay(tmp_path, server, scene, pixels, {None: "int16", "250m_16_days_pixel_reliability": "int8"})
    cube = through(tmp_path, server, "modis-13q1", area, {"v": "s.ndvi"}, {"start": "2021-12", "end": "2022-02"})
    assert_allclose(cube.v, [0.65, NAN])


def test_modis_09a1(tmp_path, server, recorded):
    pixels = {f"sur_refl_b0{band}": [100 * band] * 2 for band in range(1, 8)} | {
        "sur_refl_state_500m": [0b1011, 0b1010]
    }
    scene = recorded("pc-modis-09A1-061/generated-item-MYD*") | {"collection": "modis-09A1-061"}
    area = replay(tmp_path, server, scene, pixels, {None: "int16", "sur_refl_state_500m": "uint16"})
    cube = through(tmp_path, server, "modis-09a1", area, time={"start": "2021-12", "end": "2022-02"})
    bands = [cube[f"v_{band}"] for band in ("red", "nir", "blue", "green", "nir2", "swir1", "swir2")]
    assert_allclose(bands, [[band / 100, NAN] for band in range(1, 8)], rtol=1e-6)


def test_dea_landsat(tmp_path, server, recorded):
    scene = recorded("dea-ga_ls8c_ard_3/sidecar*") | {"collection": "ga_ls8c_ard_3"}
    pixels = {"nbart_red": [1000, 1000], "nbart_nir": [3000, 3000], "oa_fmask": [1, 3]}
    area = replay(tmp_path, server, scene, pixels, {None: "int16", "oa_fmask": "uint8"})
    assert_allclose(through(tmp_path, server, "dea-landsat", area, {"v": "s.ndvi"}).v, [0.5, NAN], rtol=1e-6)


def test_dea_fractional_cover(tmp_path, server, recorded):
    """No item of either product was recorded, so the reflectance item of the same scene stands in for them."""
    scene = recorded("dea-ga_ls8c_ard_3/sidecar*")
    for collection, key, values in (("ga_ls_fc_3", "bs", [35, 35]), ("ga_ls_wo_3", "water", [16, 32])):
        assets = {
            key: scene["assets"]["nbart_red"] | {"href": f"s3://dea-public-data/derivative/{collection}_{key}.tif"}
        }
        area = replay(
            tmp_path,
            server,
            scene | {"id": key, "collection": collection, "assets": assets},
            {key: values},
            {None: "uint8"},
        )
    assert_allclose(through(tmp_path, server, "dea-fractional-cover", area, {"v": "s.cover"}).v, [65, NAN])


def test_dea_geomedian(tmp_path, server, recorded):
    """The recorded item is of version 3; version 4 renamed the collection and put nbart_ before each band."""
    scene = recorded("dea-ga_ls5t_nbart_gm_cyear_3/*") | {"collection": "ga_ls5t_gm_cyear_3"}
    scene["assets"] = {f"nbart_{key}": asset for key, asset in scene["assets"].items()}
    area = replay(tmp_path, server, scene, {"nbart_red": [1234, -999]}, {None: "int16"})
    cube = through(tmp_path, server, "dea-geomedian", area, {"v": "s.red"}, {"step": "year"})
    assert_allclose(cube.v, [0.1234, NAN], rtol=1e-6)
    assert cube.time.dt.year == 1999
    assert not any("Authorization" in request.headers for request in server.requests)


@pytest.mark.parametrize(
    ("entry", "name", "key", "dtype"),
    [
        ("nasadem", "pc-nasadem/item-*", "elevation", "int16"),
        ("copernicus-dem", "pc-cop-dem-glo-30/item-*", "data", "float32"),
    ],
)
def test_elevation(tmp_path, server, recorded, entry, name, key, dtype):
    area = replay(tmp_path, server, recorded(name), {key: [812, -32768]}, {None: dtype})
    assert_allclose(through(tmp_path, server, entry, area).v, [812, NAN])
    assert not any("datetime" in request.body for request in server.requests)


def test_usgs_landsat_maps_each_sensors_bands_and_takes_the_time_from_the_mtl(tmp_path):
    for mission, day, red in (("LT05", "19980228", 3), ("LC08", "20200228", 4)):
        product = tmp_path / f"in/{mission}/{mission}_L2SP_090084_{day}_20200909_02_T1"
        for band in range(1, 8):
            tif(f"{product}_SR_B{band}.TIF", flat(10909 if band == red else 20000))
        tif(f"{product}_QA_PIXEL.TIF", flat(CLEAR))
        product.with_name(f"{product.name}_MTL.txt").write_text('    SCENE_CENTER_TIME = "23:26:47.2940810Z"\n')
    time = {"periods": ["1998-03", "2020-02"], "step": "month"}
    cube = cubed(tmp_path, {"use": "usgs-landsat", "files": str(tmp_path / "in")}, {"v": "s.red"}, time=time)
    assert_allclose(cube.v, 0.1, atol=1e-5)


def cover_bands(bare):
    return np.uint8([[[bare, 255]], [[20, 255]], [[50, 255]]])


def needs_key(server, monkeypatch):
    monkeypatch.setenv("TERN_API_KEY", "k3y")
    login = f"Basic {base64.b64encode(b'apikey:k3y').decode()}"
    server.fault = lambda request: None if request.headers["Authorization"] == login else 401


def test_tern_fractional_cover_reads_the_mosaic_of_a_static_collection(tmp_path, server, monkeypatch):
    import rasterio.shutil

    needs_key(server, monkeypatch)
    scene = item(tmp_path, "m202003202005", "2020-03-01T00:00:00Z", {"qld": flat(0, shape=(1, 2))}, crs="EPSG:3577")
    rasterio.shutil.copy(
        tif(scene["assets"]["qld"]["href"], cover_bands(30), crs=3577), tmp_path / "aus.vrt", driver="VRT"
    )
    scene["assets"] = {"mosaic": {"href": "aus.vrt", "type": "application/xml", "roles": ["data"]}}
    scene["properties"] = {"datetime": "2020-03-01T00:00:00Z"}
    (tmp_path / "item.json").write_text(json.dumps(scene))
    (tmp_path / "collection.json").write_text(
        json.dumps({"type": "Collection", "id": "c", "links": [{"rel": "item", "href": "item.json"}]})
    )
    area = {"bounds": [563085, -2406015, 563145, -2405985], "crs": 3577}
    source = {"use": "tern-fractional-cover", "stac": f"{server.url}/collection.json"}
    cube = cubed(tmp_path, source, {"fc": "s", "cover": "s.cover"}, area=area).squeeze()
    assert_allclose([cube.fc_bare, cube.fc_green, cube.fc_nongreen, cube.cover], [[v, NAN] for v in (30, 20, 50, 70)])


def test_tern_ground_cover_spans_the_new_year_and_stops_on_an_offset(tmp_path, server, monkeypatch):
    needs_key(server, monkeypatch)
    path = place_of(tmp_path, "tern-ground-cover", time=pd.Timestamp("2019-12"), end=pd.Timestamp("2020-02"))
    assert path.name == "lztmre_qld_m201912202002_dp2a2.tif"
    arguments = mirrored(server, "tern-ground-cover"), {"v": "s.cover"}
    tif(path, cover_bands(30), crs=3577)
    assert_allclose(
        cubed(tmp_path, *arguments, time={"start": "2019-12", "end": "2020-05"}).v[:, 0], [[70, NAN], [NAN, NAN]]
    )
    tif(path, cover_bands(130), crs=3577)
    with pytest.raises(InputError, match="near 130, where 0 to 100"):
        cubed(tmp_path, *arguments, time={"start": "2019-12", "end": "2020-05"})


def test_silo(tmp_path, server):
    year, lat = pd.Timestamp("2020"), (-21.05, -21.0)
    packed = {"dtype": "int16", "scale_factor": 0.1, "add_offset": 3276.5, "_FillValue": -32767}
    mid_months = pd.date_range("2020-01", periods=12, freq="MS") + pd.Timedelta(14, "D")
    rain = grids(mid_months, lat=lat, lon=(146, 146.05), monthly_rain=np.broadcast_to([[10.0], [20.0]], (12, 2, 2)))
    netcdf(place_of(tmp_path, "silo", asset="monthly_rain", time=year), rain, monthly_rain=packed)
    for asset, value in (("max_temp", 30), ("min_temp", 12)):
        daily = grids(pd.date_range("2020-01-01", "2020-12-31"), lat=lat, lon=(146, 146.05), **{asset: value})
        netcdf(place_of(tmp_path, "silo", asset=asset, time=year), daily, **{asset: packed})
    layers = {"rain": {"from": "s.rain", "reduce": "sum"}, "t": {"from": "s.temperature", "reduce": "mean"}}
    cube = cubed(tmp_path, mirrored(server, "silo"), layers, time=SEASON).squeeze()
    assert_allclose(cube.rain.sel(y=list(lat), method="nearest"), [[30, 30], [60, 60]], atol=1e-2)
    assert_allclose(cube.t, 21, atol=1e-3)


def test_awra(tmp_path, server):
    def write(moisture):
        for asset, value in (("sm_pct", moisture), ("qtot", 5)):
            values = grids(pd.date_range("2020-01", periods=12, freq="ME"), **{asset: value}).astype("float32")
            values[asset][:, 0, 0] = -999
            netcdf(place_of(tmp_path, "awra", asset=asset), values.rename(lat="latitude", lon="longitude"))

    layers = {"wet": {"from": "s.soil_moisture", "reduce": "mean"}, "runoff": {"from": "s.runoff", "reduce": "sum"}}
    write(0.25)
    cube = cubed(tmp_path, mirrored(server, "awra"), layers, time=SEASON).squeeze()
    assert_allclose([cube.wet[0], cube.runoff[0]], [[NAN, 0.25], [NAN, 15]])
    write(25)
    with pytest.raises(InputError, match="near 25, where 0 to 1"):
        cubed(tmp_path, mirrored(server, "awra"), layers, time=SEASON)


def test_era5_land_hourly_and_monthly(tmp_path):
    layers = {"rain": {"from": "s.rain", "reduce": "sum"}, "t": {"from": "s.temperature", "reduce": "mean"}}
    for entry, step in (("era5-land", "6h"), ("era5-land-monthly", "MS")):
        times = pd.date_range("2020-03-01", "2020-06-01", freq=step)
        values = grids(times, time="valid_time", lon=(253.0, 253.1), tp=0.002, t2m=293.15)
        values = values.assign_coords(number=0, expver=("valid_time", ["0001"] * len(times)))
        for name in ("tp", "t2m"):
            netcdf(tmp_path / entry / f"{name}.nc", values[[name]].rename(lat="latitude", lon="longitude"))
        source = {"use": entry, "grids": str(tmp_path / entry)}
        cube = cubed(
            tmp_path, source, layers, area=[-107.01, -21.1, -106.99, -20.9], grid={"crs": 32613, "resolution": 5000}
        )
        assert_allclose([cube.rain.min(), cube.rain.max(), cube.t.mean()], [184, 184, 20], rtol=1e-5)


def test_terraclimate(tmp_path, server, recorded):
    collection = recorded("pc-terraclimate/collection.json")
    assert ENTRIES["terraclimate"]["grids"] == collection["assets"]["zarr-https"]["href"]
    stored = {band.get("asset", name) for name, band in ENTRIES["terraclimate"]["bands"].items() if "expr" not in band}
    assert stored <= collection["cube:variables"].keys()
    monthly = grids(pd.date_range("2020-01", periods=12, freq="MS"), ppt=np.arange(12))
    monthly.to_zarr(place_of(tmp_path, "terraclimate"), zarr_format=2)
    server.fault = lambda request: None if "token" in request.path or "sig" in request.query else 409
    cube = cubed(tmp_path, mirrored(server, "terraclimate"), {"v": {"from": "s.rain", "reduce": "sum"}}, time=SEASON)
    assert (cube.v == 2 + 3 + 4).all()


def test_chirps(tmp_path, server):
    for month in pd.date_range("2020-03", "2020-05", freq="MS"):
        path = place_of(tmp_path, "chirps", time=month)
        tif(path, np.float32([[month.month, -9999]]), crs=4326, transform=Affine(0.05, 0, 37, 0, -0.05, 2))
    cube = cubed(tmp_path, mirrored(server, "chirps"), {"v": {"from": "s", "reduce": "sum"}}, time=SEASON)
    assert_allclose(cube.v.squeeze(), [12, NAN])


def test_avhrr(tmp_path, server):
    for day, ndvi, quality in (("19900301", 2000, 128), ("19900302", 9000, 130), ("19900303", 4000, 128)):
        values = grids([day], lat=(43.024998, 42.975), lon=(115.025, 115.07501), NDVI=ndvi, QA=quality).astype("int16")
        name = f"noaa-cdr-ndvi-pds/data/1990/AVHRR-Land_v005_AVH13C1_NOAA-11_{day}_c20170614232721.nc"
        netcdf(tmp_path / name, values.rename(lat="latitude", lon="longitude"))
    source = {"use": "avhrr-ndvi", "access": {"endpoint": server.url}}
    assert_allclose(cubed(tmp_path, source, time={"start": "1990-03", "end": "1990-05"}).v, 0.3, rtol=1e-6)
    assert not any("Authorization" in request.headers for request in server.requests)


def test_a_usgs_scene_name_is_not_matched_by_another_products(tmp_path):
    tif(tmp_path / "LC08_L1TP_090084_20200228_20200909_02_T1_QA_PIXEL.TIF", flat(CLEAR))
    with pytest.raises(InputError, match="no file matches"):
        cubed(tmp_path, {"use": "usgs-landsat", "files": str(tmp_path)})


@pytest.mark.parametrize("name", shelves.names("pipelines"))
def test_every_pipeline_is_valid_and_names_bands_that_exist(name):
    from covercube.cube.feeds import origins

    recipe = load(parse_yaml(shelves.text("pipelines", name), name))
    assert all(origins(key, layer, recipe) for key, layer in recipe.layers.items() if layer.origin)
