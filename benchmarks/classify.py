"""Mapping a simulated cube with a forest, LightGBM and the U-Net, beside each library's own way."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter, zoom

from benchmarks.benchmark import alone
from benchmarks.measure import SCRATCH, Cost, measure, table
from covercube.classify.models import boosting, forest
from covercube.classify.models.base import scaled
from covercube.classify.section import Classify
from covercube.classify.stage import run
from covercube.learn.files import ModelFile
from covercube.runner import Runner
from covercube.store import Variable
from tests.stores import albers, job_at, periods, publish

BANDS, CLASSES = [f"band{number}" for number in range(6)], 6
SMALL, LARGE = (500, 620), (2000, 1560)
FOLDER = SCRATCH / "classify"
SETTINGS = {
    "forest": {"samples": 20_000, "forest": {"trees": 100, "depth": 20}},
    "lightgbm": {"samples": 20_000, "lightgbm": {"rounds": 50}},
    "unet": {"unet": {"weights": "none", "epochs": 2, "batches": 25}},
}


def simulate(folder: Path, runner: Runner, shape: tuple[int, int], seed: int, years: int = 1) -> np.ndarray:
    """Publish a cube of six noisy bands over patches of six classes, and return the classes."""
    rng = np.random.default_rng(seed)
    fields = gaussian_filter(rng.normal(size=(CLASSES, shape[0] // 4, shape[1] // 4)), (0, 3, 3))
    truth = np.argmax([zoom(field, 4, order=1) for field in fields], 0)
    spectra = np.random.default_rng(0).normal(size=(len(BANDS), CLASSES))
    noisy = (means[truth] + rng.normal(0, 1.2, (years, *shape)) for means in spectra)
    layers = dict(zip(BANDS, noisy, strict=True)) | {"types": truth}
    shutil.rmtree(folder, ignore_errors=True)
    with job_at(folder, runner) as job:
        variables = [Variable.of_classes("types", {kind: str(kind) for kind in range(CLASSES)}, static=True)]
        publish(job, layers, times=periods(years, date(1990, 1, 1), 12), variables=variables)
    return truth


def train(kind: str, runner: Runner) -> tuple[Path, object]:
    """The saved model's folder, and the library's own object for the same trees."""
    simulate(FOLDER / kind, runner, (384, 384), 1)
    fitted, trees = [None], forest.Trees

    class Spy(trees):
        @staticmethod
        def of(model: object) -> object:
            fitted.append(model)
            return trees.of(model)

    forest.Trees = boosting.Trees = Spy
    with job_at(FOLDER / kind, runner) as job:
        run(job, Classify(features=BANDS, labels={"from": "types"}, model=kind, **SETTINGS[kind]))
    forest.Trees = boosting.Trees = trees
    return FOLDER / kind / "models/classify", fitted[-1]


def ours(folder: Path, runner: Runner, model: Path) -> Cost:
    """The whole stage: it also copies the model, writes the map and its confidence, and tabulates the bands."""
    with job_at(folder, runner, overwrite=True) as job:
        return measure(lambda: run(job, Classify(features=BANDS, trained=model)).store.array("classes").read(0))


def read(folder: Path) -> np.ndarray:
    return xr.open_zarr(folder / "cube.zarr", chunks=None)[BANDS].isel(time=0).to_array().to_numpy()


def library(folder: Path, model: object, threads: int) -> np.ndarray:
    """`predict` on blocks of pixels, one thread a block, which is faster than either library's own threads."""
    values, is_forest = read(folder), hasattr(model, "estimators_")
    pixels = np.ascontiguousarray(values.reshape(len(values), -1).T)
    if is_forest:
        model.n_jobs = 1
    predict = model.predict if is_forest else lambda block: model.predict(block, num_threads=1).argmax(1)
    with ThreadPoolExecutor(threads) as pool:
        blocks = pool.map(predict, np.array_split(pixels, max(threads, len(pixels) >> 16)))
    return np.concatenate(list(blocks)).reshape(values.shape[1:])


def sliding_window(folder: Path, saved: Path, threads: int) -> np.ndarray:
    """The same weights in a plain smp.Unet: float32 windows that overlap by half, averaged."""
    import segmentation_models_pytorch as smp
    import torch

    from covercube.core.location import Location

    model = ModelFile.find(Location(str(saved)))
    design, depth = model.description["design"], model.description["design"]["depth"]
    channels = (256, 128, 64, 32, 16)[-depth:]
    network = smp.Unet("tu-resnet50", depth, None, decoder_channels=channels, in_channels=6, classes=CLASSES).eval()
    network.load_state_dict({name.removeprefix("unet."): torch.tensor(v) for name, v in model.weights.items()})
    torch.set_num_threads(threads)
    image, side = torch.from_numpy(scaled(read(folder), design)), design["window"]
    starts = ([*range(0, length - side, side // 2), length - side] for length in image.shape[1:])
    cuts = [np.s_[:, row : row + side, col : col + side] for row, col in product(*starts)]
    total = torch.zeros(CLASSES, *image.shape[1:])
    with torch.inference_mode():
        for batch in (cuts[first : first + 8] for first in range(0, len(cuts), 8)):
            for cut, chances in zip(batch, network(torch.stack([image[cut] for cut in batch])).softmax(1), strict=True):
                total[cut] += chances
    return total.argmax(0).numpy()


def compare(kind: str, runner: Runner, shapes: list[tuple[int, int]]) -> list[dict]:
    (saved, model), folder, rows = train(kind, runner), FOLDER / "map", []
    for seed, shape in enumerate(shapes, 2):
        truth = simulate(folder, runner, shape, seed)
        mine = ours(folder, runner, saved)
        arguments = folder, saved if kind == "unet" else model, runner.threads
        peer = measure(lambda arguments=arguments: (sliding_window if kind == "unet" else library)(*arguments))
        right, peer_right = (f"{(cost.result == truth).mean():.2%}" for cost in (mine, peer))
        row = {
            "model": kind,
            "pixels": f"{truth.size:,}",
            **mine.columns(),
            "peer s": peer.wall,
            "peer CPU s": peer.cpu,
        }
        rows.append({**row, "speed-up": peer.wall / mine.wall, "accuracy": right, "peer's": peer_right})
    return rows


def stage(folder: Path, plots: Path) -> None:
    with Runner() as runner, job_at(folder, runner) as job:
        given = {"labels": {"from": "types", "period": 1990}, "plots": {"path": plots, "crs": "EPSG:3577"}}
        run(job, Classify(features=BANDS, model="lightgbm", smooth=True, **given, **SETTINGS["lightgbm"]))


def growth(runner: Runner) -> Iterator[dict]:
    for shape, years, count in ((SMALL, 3, 1000), (LARGE, 3, 1000), (SMALL, 30, 1000), (SMALL, 3, 10_000)):
        truth = simulate(FOLDER / "map", runner, shape, 4, years)
        rows, cols = np.random.default_rng(5).integers(shape, size=(count, 2)).T
        x, y = albers(shape).transform @ (cols + 0.5, rows + 0.5)
        pd.DataFrame({"x": x, "y": y, "class": truth[rows, cols]}).to_csv(plots := FOLDER / "plots.csv")
        job = {"pixels": f"{truth.size:,}", "years": years, "plots": count}
        yield job | alone(partial(stage, FOLDER / "map", plots)).columns()


def main() -> None:
    with Runner() as runner:
        for kind in SETTINGS:
            table(f"Mapping with {kind}, simulated", compare(kind, runner, [SMALL, LARGE]))
        table("The whole stage, with LightGBM and smoothing", growth(runner))
