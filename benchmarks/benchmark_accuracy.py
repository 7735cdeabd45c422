"""How well the benchmarks are calibrated, and how well they tell poor management from good.

The method was developed on seeds 0 to 19. The real cubes need COVERCUBE_SAMPLES.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import covercube
from benchmarks.measure import table
from covercube.benchmark.repeated import repeated_measures
from covercube.benchmark.section import Benchmark
from covercube.benchmark.stage import run
from covercube.core.zones import Zones
from covercube.runner import Runner
from covercube.simulate import Landscape
from tests.stores import job_at, publish

SEEDS = range(3000, 3010)
PAPER_SEEDS = 5
NULL_SEEDS = range(4000, 4005)
# Twenty years to learn from and eleven to score, as in the paper. Calibration is also measured over forty.
TRAIN, FIRST, ELEVENTH, LAST = (1965, 1984), 1985, 1995, 2024
SECTION = {
    "target": "cover",
    "train": TRAIN,
    "predictors": ["rain", "tmax", "sand", "land_type"],
    "radius_km": 10,
    "land_types": "land_type",
    "fire": "burnt",
}


@dataclass(frozen=True)
class Result:
    """Each is (zone, year) or (year, y, x), over the scored years."""

    zones: dict[str, np.ndarray]
    images: dict[str, np.ndarray]
    start: np.ndarray


def landscape(seed: int, **settings: Any) -> Landscape:
    """144 paddocks of about 750 hectares, of which a third switch management in the first scored years."""
    return Landscape(seed, (132, 132), "1964-03", f"{LAST}-11", 250, 11, switch_years=(1987, 1993), **settings)


def benchmark(truth: Landscape, runner: Runner, **settings: Any) -> Result:
    layers = truth.arrays()
    with tempfile.TemporaryDirectory() as folder:
        truth.paddocks[["NAME", "geometry"]].to_file(fences := f"{folder}/paddocks.gpkg")
        with job_at(folder, runner, zones=Zones(path=fences, id="NAME")) as job:
            used = {name: layers[name] for name in ("cover", "burnt", *SECTION["predictors"])}
            publish(job, used, grid=truth.grid, times=truth.periods)
            store = run(job, Benchmark(**SECTION | settings)).store.dataset(chunks=None).load()
        means = pd.read_parquet(f"{folder}/tables/benchmark.parquet")
    zones = {
        name: means[name].to_numpy().reshape(len(truth.paddocks), -1) for name in ("value", "regional", "quantile")
    }
    start = layers["cover"][2::4][FIRST - 1965 :][: store.sizes["time"]]
    return Result(zones, {name: store[name].to_numpy() for name in store}, start)


def tails(quantile: np.ndarray, start: np.ndarray) -> np.ndarray:
    """(third of start cover, [under 10, over 90, all]) counts."""
    known = ~np.isnan(quantile)
    quantile, third = quantile[known], np.digitize(start[known], np.quantile(start[known], [1 / 3, 2 / 3]))
    return np.array([np.bincount(third, weights) for weights in (quantile < 10, quantile > 90, None)]).T


def shares(counts: np.ndarray) -> dict[str, str]:
    cells = (f"{100 * under / count:.1f}, {100 * over / count:.1f}" for under, over, count in counts)
    return dict(zip(("low third", "middle third", "high third"), cells, strict=True))


def aucs(truth: Landscape, scores: np.ndarray) -> dict[str, float]:
    """The chance that a well managed paddock outscores a poorly managed one, in the first eleven years."""
    years, switches = np.arange(FIRST, ELEVENTH + 1), truth.paddocks["switches"].to_numpy()[:, None]
    scores, good = pd.DataFrame(scores[:, : len(years)]), ~np.column_stack([truth.poor(year) for year in years])
    five, two = (scores.T.rolling(span, min_periods=1).mean().T.to_numpy() for span in (5, 2))
    steady = (years >= FIRST + 4) & ((switches > years) | (switches <= years - 4))

    def auc(values: np.ndarray, chosen: Any) -> float:
        chosen = chosen & ~np.isnan(values)
        return roc_auc_score(good[chosen], values[chosen])

    return {
        "single years": auc(scores.to_numpy(), True),
        "within one year": np.mean([auc(scores.to_numpy(), years == year) for year in years]),
        "five-year means": auc(five, steady),
        "two years after a switch": auc(two, years == switches + 1),
    }


def simulated(runner: Runner) -> None:
    counts, found = defaultdict(int), defaultdict(list)
    for index, seed in enumerate(SEEDS):
        truth = landscape(seed)
        result = benchmark(truth, runner)
        for name, layer in (("before", "quantile_unadjusted"), ("after", "quantile")):
            for years in (40, 11):
                row = f"default, {name} the swing is out; 10 landscapes, {years} years"
                counts[row] += tails(result.images[layer][:years], result.start[:years])
        if index < PAPER_SEEDS:
            paper = benchmark(truth, runner, method="paper", score=(FIRST, ELEVENTH))
            counts[f"paper; {PAPER_SEEDS} landscapes, 11 years"] += tails(paper.images["quantile"], paper.start)
            scores = {"raw cover": result.zones["value"], "regional comparison": result.zones["regional"]}
            for name, values in (
                scores | {"paper": paper.zones["quantile"], "default": result.zones["quantile"]}
            ).items():
                found[name].append(aucs(truth, values))
    table("Simulated: % of pixels under 10, over 90", ({"quantile": row, **shares(n)} for row, n in counts.items()))
    spans = {
        name: pd.DataFrame(rows).apply(lambda v: f"{v.mean():.3f} ({v.min():.2f}-{v.max():.2f})")
        for name, rows in found.items()
    }
    table("Simulated: AUC, mean (range) of five seeds", ({"benchmark": name, **row} for name, row in spans.items()))


def no_effect(runner: Runner) -> None:
    """The paper's design, twelve zones against twelve for five years, where management does nothing."""
    chances, trends, rng = defaultdict(list), [], np.random.default_rng(0)
    for seed in NULL_SEEDS:
        truth = landscape(seed, management=0)
        result, poor = benchmark(truth, runner), truth.poor(FIRST)
        trends.append(np.mean(result.images["trend_p"] < 0.05))
        for first in np.repeat(range(0, 40, 5), 25):
            chosen = np.concatenate([rng.choice(np.flatnonzero(group), 12, replace=False) for group in (poor, ~poor)])
            for row in repeated_measures(result.zones["quantile"][chosen, first : first + 5], poor[chosen]):
                chances[row["test"]].append(row["p"] < 0.05)
    rows = [{"test": name, "trials": len(found), "%": 100 * np.mean(found)} for name, found in chances.items()]
    trend = {"test": "trend", "trials": f"{len(trends)} landscapes", "%": 100 * np.mean(trends)}
    table("Simulated, with no effect planted: p under 0.05", [*rows, trend])


def real(samples: Path) -> Iterator[dict[str, Any]]:
    modis = {
        "files": f"{samples}/mohinora-modis-ndvi/*/MOD13Q1.A{{time:%Y%j}}.*.{{asset}}.tif",
        "bands": {"ndvi": {"asset": "250m_16_days_NDVI", "scale": 0.0001, "nodata": -32768}},
        "mask": {"asset": "250m_16_days_pixel_reliability", "keep": [0, 1]},
    }
    gimms = {"grids": f"{samples}/australia-gimms-gpcp/gimms_ndvi_regular.nc", "bands": {"ndvi": {}}}
    gpcp = {"grids": f"{samples}/australia-gimms-gpcp/gpcp*.nc", "bands": {"rain": "precip"}}
    recipes = {
        "Mohinora": {
            "sources": {"modis": modis},
            "layers": {"ndvi": {"from": "modis.ndvi", "reduce": "median"}},
            "benchmark": {"target": "ndvi", "radius_km": 5},
        },
        "Australia": {
            "sources": {"gimms": gimms, "gpcp": gpcp},
            "layers": {"ndvi": {"from": "gimms.ndvi"}, "rain": {"from": "gpcp.rain", "reduce": "sum"}},
            "benchmark": {"target": "ndvi", "predictors": ["rain"], "radius_km": 1000},
        },
    }
    for place, recipe in recipes.items():
        with tempfile.TemporaryDirectory() as folder:
            cube = covercube.cube(recipe | {"output": folder}).store.dataset(chunks=None)
            for method in ("default", "paper"):
                outcome = covercube.benchmark(
                    recipe | {"output": folder}, set={"benchmark.method": method}, overwrite=True
                )
                store = outcome.store.dataset(chunks=None)
                start, years = cube.ndvi.shift(time=4).sel(time=store.time).to_numpy(), store.time.dt.year.to_numpy()
                scored = outcome.tables["Expected change"][-1]
                errors = {"RMSE (no change)": f"{scored['rmse']:.4f} ({scored['rmse of no change']:.4f})"}
                for layer in (name for name in ("quantile_unadjusted", "quantile") if name in store):
                    row = {"cube": f"{place}, {years[0]}-{years[-1]}", "method": method, "layer": layer}
                    yield row | shares(tails(store[layer].to_numpy(), start)) | errors


def main() -> None:
    with Runner() as runner:
        simulated(runner)
        no_effect(runner)
    if samples := os.environ.get("COVERCUBE_SAMPLES"):
        table("Real: % of pixels under 10, over 90", real(Path(samples).resolve()))
