"""The speed of the forecast stage on a simulated landscape: 79 seasons of cover and rain, four seasons ahead.

The rates are of one issue over the whole area, reading the cube and writing all eight variables included.
"""

import shutil
from pathlib import Path

import numpy as np

from benchmarks.measure import SCRATCH, measure, table
from covercube.forecast import stage
from covercube.forecast.keeping import current_model
from covercube.forecast.outlook import Outlook
from covercube.forecast.section import Forecast
from covercube.learn.files import ModelFile
from covercube.runner import Runner
from covercube.simulate.landscape import Landscape
from covercube.store import Variable
from tests.stores import albers, job_at, publish

FOLDER = SCRATCH / "forecast-speed"
DEFAULT = Forecast(target="cover", drivers="rain")


def cube(shape: tuple[int, int], runner: Runner) -> Path:
    """One landscape of 512 pixels square, repeated, with a tenth of its cover missing. It is kept between runs."""
    output = FOLDER / "{}x{}".format(*shape)
    if not (output / "cube.zarr/zarr.json").exists():
        land = Landscape(seed=11, shape=(512, 512))
        truth = land.arrays()
        truth["cover"][np.random.default_rng(0).random(truth["cover"].shape) < 0.1] = np.nan
        repeats = 1, -(-shape[0] // 512), -(-shape[1] // 512)
        arrays = {name: np.tile(truth[name], repeats)[:, : shape[0], : shape[1]] for name in ("cover", "rain")}
        cover = Variable("cover", attrs={"units": "%", "valid_min": 0, "valid_max": 100})
        with job_at(output, runner) as job:
            publish(job, arrays, grid=albers(shape), times=land.periods, variables=[cover])
    for made in set(output.iterdir()) - {output / "cube.zarr"}:
        shutil.rmtree(made) if made.is_dir() else made.unlink()
    return output


def issue(output: Path, section: Forecast, runner: Runner, repeats: int) -> dict:
    with job_at(output, runner, overwrite=True) as job:
        store = job.open("cube")
        model = current_model(job, store, section)
        if section.model == "default":  # validation may have switched its network off, which is faster
            weights = {**model.weights, "0.trust": np.full_like(model.weights["0.trust"], 0.5)}
            model = ModelFile.save(job.output / "trusting", weights, model.description)
        cost = measure(Outlook(job, store, section, model).issue, repeats)
    pixels = store.grid.window.size
    rates = {"pixels a second": round(pixels / cost.wall), "pixels a CPU second": round(pixels / cost.cpu)}
    return {"model": section.model, "pixels": pixels, **cost.columns(), **rates}


def predrnn(runner: Runner) -> dict:
    """The paper's size on a single patch, so one thread and none of a mosaic's fourfold overlap.

    Its speed does not depend on its weights, so it is trained only briefly, on a corner.
    """
    with job_at(cube((8, 8), runner), runner) as job:
        stage.train(job, Forecast(target="cover", drivers="rain", model="predrnn", training={"epochs": 1}))
    trained = Forecast(target="cover", drivers="rain", model="predrnn", trained=str(FOLDER / "8x8"))
    return issue(cube((128, 128), runner), trained, runner, 2)


def whole_stage(shape: tuple[int, int], runner: Runner) -> list[dict]:
    """Training, the issue, the hindcast, its scores and the picture; then the same call with nothing new."""
    with job_at(cube(shape, runner), runner) as job:
        costs = {run: measure(lambda: stage.run(job, DEFAULT)) for run in ("first", "nothing new")}
    return [{"pixels": shape[0] * shape[1], "run": run, **cost.columns()} for run, cost in costs.items()]


def main() -> None:
    with Runner() as runner:
        rows = [issue(cube(shape, runner), DEFAULT, runner, 2) for shape in ((512, 1024), (2048, 2560))]
        table("One issue", [*rows, predrnn(runner)])
        table("The whole stage", [row for shape in ((256, 256), (2048, 2560)) for row in whole_stage(shape, runner)])
