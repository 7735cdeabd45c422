"""The speed of the forecast stage on a simulated landscape: cover and rain, four seasons ahead.

The rates are of one issue over the whole area, reading 79 seasons and writing all eight variables included.
"""

import shutil
from collections.abc import Sequence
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
SMALL, LARGE = (700, 750), (2100, 2500)


def cube(shape: tuple[int, int], runner: Runner, seasons: int = 79) -> Path:
    """One landscape of up to 512 pixels square, repeated, with a tenth of its cover missing. Kept between runs."""
    output = FOLDER / "{}x{}x{}".format(*shape, seasons)
    if not (output / "cube.zarr/zarr.json").exists():
        side = min(512, max(shape))
        land = Landscape(seed=11, shape=(side, side), first=f"{2024 - seasons // 4}-03")
        truth = {"cover": [], "rain": []}
        for number, season in enumerate(land.seasons()):
            clouded = np.random.default_rng(number).random(land.shape) < 0.1
            for name, image in (("cover", np.where(clouded, np.nan, season.cover)), ("rain", season.rain)):
                truth[name].append(np.pad(image, [(0, max(shape))], "wrap")[: shape[0], : shape[1]].astype(np.float32))
        cover = Variable("cover", attrs={"units": "%", "valid_min": 0, "valid_max": 100})
        with job_at(output, runner) as job:
            publish(job, truth, grid=albers(shape), times=land.periods, variables=[cover])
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
    """The paper's size on nine patches, which one thread does; a larger mosaic overlaps more.

    Its speed does not depend on its weights, so it is trained only briefly, on a corner.
    """
    corner = cube((8, 8), runner)
    with job_at(corner, runner) as job:
        stage.train(job, Forecast(target="cover", drivers="rain", model="predrnn", training={"epochs": 1}))
    trained = Forecast(target="cover", drivers="rain", model="predrnn", trained=str(corner))
    return issue(cube((256, 256), runner), trained, runner, 1)


def whole_stage(sizes: Sequence[tuple[tuple[int, int], int]], runner: Runner) -> list[dict]:
    """Training, the issue, the hindcast, its scores and the picture; then the same call with nothing new."""
    rows = []
    for shape, seasons in sizes:
        with job_at(cube(shape, runner, seasons), runner) as job:
            first, again = (measure(lambda: stage.run(job, DEFAULT)) for _ in range(2))
        size = {"pixels": shape[0] * shape[1], "seasons": seasons}
        rows.append({**size, **first.columns(), "nothing new s": again.wall})
    return rows


def main() -> None:
    with Runner() as runner:
        whole_stage([((8, 8), 39)], runner)  # so that no timing counts imports or compilation
        sizes = [((220, 240), 39), ((220, 240), 399), ((220, 240), 79), (SMALL, 79), (LARGE, 79)]
        table("The whole stage", whole_stage(sizes, runner))
        table("One issue", [issue(cube(LARGE, runner), DEFAULT, runner, 1), predrnn(runner)])
