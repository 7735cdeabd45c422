"""How often the default model loses to a baseline on a short record, with its last quarter as the test.

The real records (set COVERCUBE_SAMPLES) are stretches from before the test periods of `forecast_accuracy`, like those
on which the model's settings were chosen. The simulated landscapes have seeds that played no part in that choice.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import covercube
from benchmarks.forecast_accuracy import BASELINES, NAMES, recipe, scores
from benchmarks.measure import SCRATCH, table
from covercube.forecast import stage
from covercube.forecast.section import Forecast
from covercube.runner import Runner
from covercube.simulate.landscape import Landscape
from tests.stores import job_at, publish

LENGTHS, SIDE = (24, 40), 40

Record = dict[str, np.ndarray]


def real() -> Iterator[Record]:
    for name in NAMES if os.environ.get("COVERCUBE_SAMPLES") else ():
        given = recipe(name, Path(os.environ["COVERCUBE_SAMPLES"]).resolve(), SCRATCH / "forecast" / name / "default")
        cube = covercube.cube(given).store.dataset(chunks=None)
        count = cube.sizes["time"] - cube.sizes["time"] // 4
        layers = {layer: cube[layer].to_numpy()[:count, :SIDE, :SIDE] for layer in given["layers"]}
        for length in LENGTHS:
            for first in sorted({0, (count - length) // 2, count - length}):
                yield {layer: values[first : first + length] for layer, values in layers.items()}


def simulated() -> Iterator[Record]:
    for seed in range(100, 130):
        arrays, length = Landscape(seed=seed, shape=(SIDE, SIDE)).arrays(), LENGTHS[seed % 2]
        yield {"value": arrays["cover"][-length:], "rain": arrays["rain"][-length:]}


def errors(record: Record, runner: Runner) -> pd.DataFrame:
    """MAE by lead and method."""
    with TemporaryDirectory() as output, job_at(output, runner) as job:
        publish(job, record)
        stage.run(job, Forecast(target="value", drivers=list(record)[1:]))
        return scores(Path(output)).mae.unstack()


def main() -> None:
    rows = []
    for data, records in (("real", list(real())), ("simulated", list(simulated()))):
        with Runner() as runner:
            runs = [errors(record, runner) for record in records]
        for lead in (1, 2, 4) if runs else ():
            mae = pd.DataFrame([run.loc[lead] for run in runs])
            rivals = {name: mae[name] for name in BASELINES} | {
                "the best in hindsight": mae[list(BASELINES)].min(axis=1)
            }
            row = {"data": data, "records": len(runs), "lead": lead}
            for name, error in rivals.items():
                gain = 100 * (1 - mae.model / error)
                row[name] = f"{gain.median():.1f} ({(gain < -2).sum()})"
            rows.append(row | {"damped anomaly loses to that": (mae["damped anomaly"] > 1.02 * error).sum()})
    table("Median % under each baseline (and records on which the model is over 2% worse)", rows)
