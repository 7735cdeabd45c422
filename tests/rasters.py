"""Small rasters, grids and STAC items in the real formats, and a way to cube them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from affine import Affine
from rasterio.transform import array_bounds
from rasterio.warp import transform_bounds

import covercube

UTM = "EPSG:32655"
ORIGIN = Affine(30, 0, 563085, 0, -30, -2405985)
SEASON = {"start": "2020-03", "end": "2020-05"}
CLEAR, CLOUD, FILL = 21824, 22280, 1


def tif(path, values, *, crs=UTM, transform=ORIGIN, dtype=None, scales=None, offsets=None, **options):
    values = np.asarray(values, dtype)
    bands = values.reshape(-1, *values.shape[-2:])
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, **options) as file:
        file.write(bands)
        file.scales, file.offsets = scales or file.scales, offsets or file.offsets
    return str(path)


def grids(times, *, lat=(-21.0, -21.5), lon=(146.0, 146.5), time="time", units=None, **variables):
    """Each variable is one value, a series through time, or a whole (time, lat, lon) array."""
    times = pd.DatetimeIndex(times)
    shape, data = (len(times), len(lat), len(lon)), {}
    for name, values in variables.items():
        values = np.asarray(values, np.float64)
        values = np.broadcast_to(values[:, None, None] if values.ndim == 1 else values, shape).copy()
        data[name] = (time, "lat", "lon"), values, {"units": units} if units else {}
    return xr.Dataset(data, {time: times, "lat": list(lat), "lon": list(lon)})


def netcdf(path, dataset, **encoding):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path, engine="h5netcdf", encoding=encoding)
    return str(path)


def item(folder, name, when, assets, *, crs=UTM, transform=ORIGIN, collection="scenes", bands=None, **properties):
    """Writes each asset's array, and returns the STAC item. `bands` is the data assets' raster:bands."""
    shape = np.shape(next(iter(assets.values())))
    bounds = transform_bounds(crs, "EPSG:4326", *array_bounds(*shape, transform))
    placed = {"proj:epsg": int(crs[5:])} if crs.startswith("EPSG") else {"proj:epsg": None, "proj:wkt2": crs}
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "bbox": list(bounds),
        "geometry": None,
        "links": [],
        "properties": {"datetime": when, **placed, "proj:shape": shape, "proj:transform": transform[:6], **properties},
        "assets": {
            key: {
                "href": tif(Path(folder) / f"{name}_{key}.tif", values, crs=crs, transform=transform),
                **({"raster:bands": [bands]} if bands and not key.startswith("qa") else {}),
            }
            for key, values in assets.items()
        },
    }


def catalog(folder, items):
    path = Path(folder) / "items.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return str(path)


def flat(value, dtype="uint16", shape=(4, 6)):
    return np.full(shape, value, dtype)


def recipe(folder, source, layers=None, **more):
    """A recipe of one source, called s."""
    return {"output": str(Path(folder) / "out"), "sources": {"s": source}, "layers": layers or {"v": "s"}, **more}


def cubed(folder, source, layers=None, **more):
    return covercube.cube(recipe(folder, source, layers, **more), overwrite=True).store.dataset(chunks=None).load()


def months(dataset):
    return dataset.time.dt.strftime("%Y-%m").values.tolist()
