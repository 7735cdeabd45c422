"""The benchmark stage beside a plain xarray and scikit-learn script, and how its cost grows with the job."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import dask
import numpy as np
import xarray as xr
from sklearn.ensemble import RandomForestRegressor

from benchmarks.measure import SCRATCH, Cost, measure, table
from benchmarks.paddocks import fence
from covercube.benchmark.section import Benchmark
from covercube.benchmark.stage import run
from covercube.core.zones import Zones
from covercube.job import Outcome
from covercube.runner import Runner
from covercube.simulate import Landscape
from covercube.store import Layout, Piece, Variable
from tests.stores import job_at

SMALL, LARGE = (480, 540), (1500, 1730)
THREADS, TREES, POINTS = 2, 50, 125_000
TRAIN, SCORE = range(1991, 2011), range(2011, 2022)
STATIC = ("sand", "trees", "land_type")
SECTION = {"target": "cover", "train": (TRAIN[0], TRAIN[-1]), "predictors": ["rain", *STATIC], "points": POINTS}
PAPER = {"method": "paper", "forest": {"trees": TREES, "mtry": 4, "select": False}}
# Pixels, scored years, radius and zones.
GROWTH = [
    (SMALL, 11, 5, 0),
    (SMALL, 110, 5, 0),
    (SMALL, 11, 5, 500),
    (SMALL, 11, 5, 5000),
    *((LARGE, 11, radius, 0) for radius in (0.5, 20)),
]


def cube(shape: tuple[int, int], last: int = SCORE[-1]) -> Path:
    """A simulated cube of seasons. Cover is stored only for spring, which is all that either side reads."""
    folder = SCRATCH / f"benchmark-{shape[0]}-{last}"
    if (folder / "cube.zarr/zarr.json").exists():
        return folder
    truth = Landscape(300, shape, "1990-03", f"{last}-11", paddock_side=60)
    variables = (Variable("cover"), Variable("rain"), *(Variable(name, static=True) for name in STATIC))
    noise = np.random.default_rng(0)  # unmixing a scene errs by about three points
    with Runner() as runner, job_at(folder, runner) as job:
        draft = job.draft("cube", Layout(truth.grid, tuple(truth.grid.tiles), truth.periods, variables, simulated=True))

        def write(name: str, step: int, image: np.ndarray) -> None:
            parts = {tile: [(name, step, image[tile.inside(truth.grid.window)])] for tile in truth.grid.tiles}
            pieces = [Piece([name], [step], tile, "", partial(list, part)) for tile, part in parts.items()]
            draft.build(runner, lambda: pieces, name)

        for name, image in zip(STATIC, (truth.land.sand, truth.land.trees, truth.land.types), strict=True):
            write(name, 0, image)
        for step, season in enumerate(truth.seasons()):
            write("rain", step, season.rain)
            if season.period.season == "SON":
                write("cover", step, season.cover + 3 * noise.standard_normal(shape, np.float32))
        job.publish(draft)
    return folder


def script(folder: Path) -> xr.DataArray:
    """The paper's quantiles as an analyst would make them, with no selection or tuning."""
    data = xr.open_zarr(folder / "cube.zarr", chunks=None)
    normal = data.rain.sel(time=slice(f"{TRAIN[0] - 1}-12", f"{TRAIN[-1]}-09")).chunk(time=8).mean("time").compute()
    static, rng = [normal.values, *(data[name].values for name in STATIC)], np.random.default_rng(0)

    def year_table(year: int) -> tuple[np.ndarray, np.ndarray]:
        step = data.indexes["time"].get_loc(f"{year}-09-01")
        start, end = data.cover.isel(time=[step - 4, step]).values
        images = [start, *data.rain.isel(time=slice(step - 6, step + 1)).values, *static]
        return np.stack(images).reshape(len(images), -1).T, (end - start).ravel()

    points = rng.integers(normal.size, size=(len(TRAIN), POINTS // len(TRAIN)))
    drawn = [[column[chosen] for column in year_table(year)] for year, chosen in zip(TRAIN, points, strict=True)]
    features, change = (np.concatenate(parts) for parts in zip(*drawn, strict=True))
    train = rng.random(len(change)) < 0.8
    forest = RandomForestRegressor(TREES, min_samples_leaf=5, max_features=4, oob_score=True, n_jobs=THREADS)
    errors = np.sort(change[train] - forest.fit(features[train], change[train]).oob_prediction_)
    for year in SCORE:
        features, change = year_table(year)
        expected = forest.predict(features)
        quantile = np.round(100 * np.searchsorted(errors, change - expected) / len(errors))
        layers = {"change": change, "expected": expected, "quantile": quantile}
        images = {name: (("time", "y", "x"), v.reshape(1, *normal.shape).astype("f4")) for name, v in layers.items()}
        mode: dict[str, Any] = {"mode": "w"} if year == SCORE[0] else {"append_dim": "time"}
        xr.Dataset(images, {"time": [year]}).to_zarr(folder / "script.zarr", consolidated=False, **mode)
    return xr.open_zarr(folder / "script.zarr", consolidated=False)["quantile"]


def script_others(folder: Path) -> xr.Dataset:
    """What else the stage stores: deciles, five-year means and RESTREND, the last without its p-value."""
    data = xr.open_zarr(folder / "cube.zarr", chunks={"time": -1, "y": 512, "x": 512})
    springs = data.time.dt.month == 9

    def by_year(values: xr.DataArray) -> xr.DataArray:
        return values[springs].assign_coords(time=data.time.dt.year[springs].values)

    cover = by_year(data.cover)
    past, now = cover.sel(time=slice(TRAIN[0] - 1, TRAIN[-1])).rename(time="past"), cover.sel(time=list(SCORE))
    decile = 10 * ((past < now).sum("past") + 0.5) // (past.count("past") + 1) + 1
    total, cover = data.rain.cumsum("time"), cover[1:]
    spans = [(near, far) for near in (0, 1) for far in range(near + 1, 8)]
    runs = xr.concat([by_year(total.shift(time=n) - total.shift(time=f, fill_value=0))[1:] for n, f in spans], "run")
    correlation = xr.corr(cover, runs, "time")
    best = runs.where(correlation == correlation.max("run")).max("run")
    residual = cover - best * xr.cov(cover, best, "time") / best.var("time", ddof=1)
    trend = xr.cov(residual, residual.time, "time") / residual.time.var(ddof=1)
    means = xr.open_zarr(folder / "script.zarr", consolidated=False)["quantile"].rolling(time=5, min_periods=1).mean()
    others = xr.Dataset({"decile": decile.astype("u1"), "trend": trend, "quantile_mean": means}).drop_encoding()
    with dask.config.set(num_workers=THREADS):
        others.chunk(time=-1, y=512, x=512).to_zarr(folder / "others.zarr", mode="w", consolidated=False)
    return xr.open_zarr(folder / "others.zarr", consolidated=False)


def stage(folder: Path, zones: Zones | None = None, **settings: Any) -> Outcome:
    with Runner(workers=THREADS) as runner, job_at(folder, runner, zones=zones, overwrite=True) as job:
        return run(job, Benchmark(**SECTION | settings))


def alone(call: Callable[[], object]) -> Cost:
    """A call in a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_timed, call).result()


def afresh(folder: Path, zones: Zones | None = None, **settings: Any) -> Cost:
    """Neither side is charged for deleting an earlier run's store."""
    shutil.rmtree(folder / "benchmark.zarr", ignore_errors=True)
    return alone(partial(stage, folder, zones, **settings))


def _timed(call: Callable[[], object]) -> Cost:
    for library in ("distributed", "lightgbm", "covercube.benchmark.plan", "covercube.benchmark.tallies"):
        import_module(library)  # imports are not counted on either side
    return replace(measure(call), result=None)


def against_script(shape: tuple[int, int]) -> list[dict[str, object]]:
    folder = cube(shape)
    ours, theirs = afresh(folder, **PAPER), measure(partial(script, folder))
    store, others = xr.open_zarr(folder / "benchmark.zarr"), measure(partial(script_others, folder))
    assert np.mean(store.decile.values == others.result.decile.transpose(*store.decile.dims).values) > 0.9999
    assert np.mean(abs(store.trend.values - others.result.trend.values) < 1e-3) > 0.999
    quantiles = store["quantile"], theirs.result
    # Two forests grown from different points agree closely, but not exactly.
    agreement = np.corrcoef([values[:, ::7, ::7].values.ravel() for values in quantiles])[0, 1]
    assert agreement > 0.9
    for name in ("script", "others"):
        shutil.rmtree(folder / f"{name}.zarr")
    whole = Cost(theirs.wall + others.wall, theirs.cpu + others.cpu, max(theirs.megabytes, others.megabytes))
    size = {"pixels": f"{shape[0]} x {shape[1]}"}
    return [
        {**size, "run": "covercube, every layer", **ours.columns()},
        {**size, "run": "script, quantiles only", **theirs.columns(), "times covercube's": theirs.wall / ours.wall},
        {**size, "run": "script, every layer", **whole.columns(), "times covercube's": whole.wall / ours.wall},
    ]


def growth(runs: list[tuple[tuple[int, int], int, float, int]]) -> Iterator[dict[str, object]]:
    for shape, years, radius, zones in runs:
        folder, grid = cube(shape, TRAIN[-1] + years), Landscape(shape=shape).grid
        fences = Zones(path=fence(folder / "zones.gpkg", grid, zones, np.random.default_rng(0))) if zones else None
        job = {"pixels": f"{shape[0]} x {shape[1]}", "scored years": years, "radius km": radius, "zones": zones}
        yield job | afresh(folder, fences, radius_km=radius, land_types="land_type").columns()


def main() -> None:
    stage(cube(SMALL), radius_km=5, points=2000)  # compiles the kernels
    table(f"The paper's method, {TREES} trees, 11 scored years", [*against_script(SMALL), *against_script(LARGE)])
    table("The default method, with every benchmark", growth(GROWTH))
