"""The speed of the forecast stage on simulated cover and rain, four seasons ahead."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import covercube
from benchmarks.measure import SCRATCH, command, measure, table
from covercube.forecast import stage
from covercube.forecast.keeping import current_model
from covercube.forecast.outlook import Outlook
from covercube.forecast.section import Forecast
from covercube.learn.files import ModelFile
from covercube.runner import Runner
from covercube.simulate.landscape import Landscape
from covercube.store import Variable
from tests.stores import albers, job_at, periods, publish

FOLDER = SCRATCH / "forecast-speed"
DEFAULT = Forecast(target="cover", drivers="rain")
SIZES = [((170, 330), 47, 31), ((530, 1060), 47, 32), ((170, 330), 471, 33)]  # shape, seasons and seed


def layers(shape: tuple[int, int], seasons: int, seed: int) -> dict[str, list[np.ndarray]]:
    """One landscape of up to 512 pixels square, repeated, with a tenth of its cover missing."""
    side, truth = min(512, max(shape)), {"cover": [], "rain": []}
    land = Landscape(seed=seed, shape=(side, side), first=f"{2024 - seasons // 4}-03")
    for number, season in enumerate(land.seasons()):
        clouded = np.random.default_rng(number).random(land.shape) < 0.1
        for name, image in (("cover", np.where(clouded, np.nan, season.cover)), ("rain", season.rain)):
            truth[name].append(np.pad(image, [(0, max(shape))], "wrap")[: shape[0], : shape[1]].astype(np.float32))
    return truth


def only_the_cube(output: Path) -> Path:
    for made in set(output.iterdir()) - {output / "cube.zarr", output / ".work"}:
        shutil.rmtree(made) if made.is_dir() else made.unlink()
    return output


def recipe(shape: tuple[int, int], seasons: int, seed: int) -> Path:
    """A recipe whose cube is built. It is kept between runs."""
    path = FOLDER / "recipe-{}x{}x{}/recipe.yaml".format(*shape, seasons)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        times = np.array([period.start for period in periods(seasons)], "datetime64[s]") - np.timedelta64(36524, "D")
        axes = {"time": times, "lat": -20 - np.arange(shape[0]) / 3000, "lon": 146 + np.arange(shape[1]) / 3000}
        data = {name: (list(axes), np.stack(images)) for name, images in layers(shape, seasons, seed).items()}
        xr.Dataset(data, axes).to_netcdf(path.with_name("data.nc"))
        source = {"grids": "data.nc", "every": "season", "bands": {"cover": {"units": "%"}, "rain": {"units": "mm"}}}
        made = {"output": "out", "time": {"step": "season"}, "sources": {"land": source}}
        made |= {"layers": {name: f"land.{name}" for name in data}, "forecast": DEFAULT.definition()}
        path.write_text(json.dumps(made))
    covercube.cube(path)
    return path


def growth(shape: tuple[int, int], seasons: int, seed: int) -> dict:
    """`train`, then `forecast` with that model, which also makes the hindcast, its scores and the picture."""
    path, row = recipe(shape, seasons, seed), {"pixels": shape[0] * shape[1], "seasons": seasons}
    only_the_cube(path.with_name("out"))
    for name in ("train", "forecast"):
        cost = command(name, path)
        row |= {f"{name} s": cost.wall, f"{name} MB": round(cost.megabytes)}
    row["nothing new s"] = command("forecast", path).wall
    only_the_cube(path.with_name("out"))
    return row | {
        f"{name}() s": measure(partial(getattr(covercube, name), path)).wall for name in ("train", "forecast")
    }


def cube(shape: tuple[int, int], runner: Runner) -> Path:
    """An output that holds only a cube of 79 seasons. It is kept between runs."""
    output = FOLDER / "{}x{}".format(*shape)
    if not (output / "cube.zarr/zarr.json").exists():
        cover = Variable("cover", attrs={"units": "%", "valid_min": 0, "valid_max": 100})
        with job_at(output, runner) as job:
            publish(job, layers(shape, 79, 11), grid=albers(shape), variables=[cover])
    return only_the_cube(output)


def issue(output: Path, section: Forecast, runner: Runner, trust: float | None = None) -> dict:
    """One issue over the whole area, reading and writing included. `trust` overrules validation on the GRUs."""
    with job_at(output, runner, overwrite=True) as job:
        store = job.open("cube")
        model = current_model(job, store, section)
        if trust is not None:
            weights = {**model.weights, "0.trust": np.full_like(model.weights["0.trust"], trust)}
            model = ModelFile.save(job.output / "overruled", weights, model.description)
        cost = measure(partial(Outlook(job, store, section, model).issue, None))
    shutil.rmtree(output / "forecast.zarr")
    pixels = store.grid.window.size
    rates = {"pixels a second": round(pixels / cost.wall), "pixels a CPU second": round(pixels / cost.cpu)}
    return {"model": section.model, "GRUs' share": trust, "pixels": pixels, **cost.columns(), **rates}


def predrnn(runner: Runner) -> dict:
    """The paper's size on nine patches, which one thread does; a larger mosaic overlaps more.

    Its speed does not depend on its weights, so it is trained only briefly, on a corner.
    """
    corner = cube((8, 8), runner)
    with job_at(corner, runner) as job:
        stage.train(job, Forecast(target="cover", drivers="rain", model="predrnn", training={"epochs": 1}))
    trained = Forecast(target="cover", drivers="rain", model="predrnn", trained=str(corner))
    return issue(cube((256, 256), runner), trained, runner)


def main() -> None:
    growth((40, 40), 47, 30)  # so that no call of a function counts imports or compilation
    table("Commands, and their Python functions", [growth(*size) for size in SIZES])
    with Runner() as runner:
        large = cube((2100, 2500), runner)
        table("One issue", [*(issue(large, DEFAULT, runner, trust) for trust in (0.5, 0)), predrnn(runner)])
