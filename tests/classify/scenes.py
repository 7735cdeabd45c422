"""A small simulated landscape of three classes, and ways to label it."""

from datetime import date

import numpy as np
import pandas as pd
import rasterio
from pyproj import Transformer
from scipy.ndimage import gaussian_filter

from covercube.classify.section import Classify
from covercube.classify.stage import run
from covercube.core.documents import validate
from covercube.store import Variable
from tests.stores import albers, periods, publish

GRID = albers((64, 80), tile=32)
NAMES = {1: "Forest", 2: "Grass", 7: "Water"}
QUICK = {"forest": {"trees": 8, "depth": 8}}


def vegetation(seed=0, shape=GRID.shape, size=3):
    fields = gaussian_filter(np.random.default_rng(seed).normal(size=(3, *shape)), (0, size, size))
    return np.array(list(NAMES))[fields.argmax(0)]


def imagery(truth, noise=0.1, seed=0):
    """Two bands for each (time, y, x) class."""
    signal = np.stack([truth == 1, truth == 2]).astype(np.float32)
    bands = signal + np.random.default_rng(seed).normal(0, noise, (len(truth), 2, *truth.shape[1:])).swapaxes(0, 1)
    return {"sr_red": bands[0], "sr_nir": bands[1]}


def publish_cube(job, arrays, months=12, start=date(2018, 1, 1), grid=GRID, variables=()):
    bands = [Variable(name, attrs={"layer": "sr"}) for name in arrays if name.startswith("sr_")]
    times = periods(max(len(values) for values in arrays.values() if values.ndim == 3), start, months)
    return publish(job, arrays, grid=grid, times=times, variables=[*bands, *variables])


def section(job, **settings):
    return validate(Classify, {"features": ["sr"], **QUICK, **settings}, "recipe", str(job.output))


def classify(job, **settings):
    return run(job, section(job, **settings))


def write_raster(path, values, grid=GRID, nodata=0):
    profile = {"crs": grid.crs, "transform": grid.transform, "dtype": values.dtype, "nodata": nodata}
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, **profile) as file:
        file.write(values, 1)
    return str(path)


def plots(truth, count=300, seed=0, grid=GRID):
    """A table of distinct pixels with their class names."""
    rows, cols = np.divmod(np.random.default_rng(seed).choice(truth.size, count, replace=False), truth.shape[1])
    degrees = Transformer.from_crs(grid.crs, 4326, always_xy=True)
    longitude, latitude = degrees.transform(*(grid.transform @ (cols + 0.5, rows + 0.5)))
    names = [NAMES[code] for code in truth[rows, cols]]
    return pd.DataFrame({"longitude": longitude, "latitude": latitude, "class": names, "row": rows, "col": cols})


def table(job, name):
    return pd.read_csv(f"{job.output}/tables/{name}.csv")


def layer(job, store, name):
    return job.open(store).dataset(chunks=None)[name].to_numpy()
