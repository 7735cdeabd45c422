"""Small cubes with a known signal, and a way to run the stage on them."""

import numpy as np
import pytest
import xarray as xr

from covercube.forecast import picture, stage
from covercube.forecast.section import Forecast
from covercube.store import Variable
from tests.stores import albers, job_at, periods, publish

COVER = Variable("cover", attrs={"units": "%", "valid_min": 0, "valid_max": 100})
RAIN = Variable("rain", attrs={"units": "mm"})


def pasture(count=48, shape=(20, 27), seed=0):
    """Cover that follows last season's rain, with a stripe of grazing that moves one pixel east each season."""
    rng = np.random.default_rng(seed)
    time, (rows, cols) = np.arange(count)[:, None, None], np.indices(shape)
    storms = np.kron(rng.normal(size=(count, -(-shape[0] // 4), -(-shape[1] // 4))), np.ones((4, 4)))
    rain = np.clip(100 + 25 * storms[:, : shape[0], : shape[1]], 0, None)
    cover = 55 + 0.3 * (np.roll(rain, 1, 0) - 100) + 8 * np.sin(2 * np.pi * (cols - time) / 7) + 30 * rows / shape[0]
    cover = np.clip(cover + rng.normal(0, 1, cover.shape), 0, 100)
    return {"cover": cover.astype(np.float32), "rain": rain.astype(np.float32)}


def forecast(output, runner, arrays, *, tile=1024, months=3, variables=(COVER, RAIN), overwrite=False, **settings):
    """Publish the arrays as a cube, unless they are None, and run the stage. Only if `drawn` is there a picture."""
    with job_at(output, runner, overwrite=overwrite) as job, pytest.MonkeyPatch.context() as patch:
        if not settings.pop("drawn", False):
            patch.setattr(picture, "draw", lambda *_: b"")
        if arrays is not None:
            count, *shape = next(iter(arrays.values())).shape
            publish(job, arrays, grid=albers(shape, tile), times=periods(count, months=months), variables=variables)
        command = settings.pop("command", stage.run)
        return command(job, Forecast(**{"target": "cover", "drivers": ["rain"], "horizon": 2, **settings}))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def opened(output, store):
    return xr.open_zarr(f"{output}/{store}.zarr", chunks=None).load()


def first_lead(outcome):
    """The MAE of each method, one period ahead."""
    row = next(iter(outcome.tables.values()))[0]
    return {method: error for method, error in row.items() if method not in ("lead", "target")}


def best_baseline(outcome):
    return min(error for method, error in first_lead(outcome).items() if not method.startswith("model"))
