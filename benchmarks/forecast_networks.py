"""ConvLSTM, PredRNN and the twin on the five real records (set COVERCUBE_SAMPLES), beside the default model.

It takes about half an hour on one core. Finished models are kept under out/bench/forecast; delete them to start again.
"""

import os
import shutil
from pathlib import Path
from typing import Any

import covercube
from benchmarks.forecast_accuracy import NAMES, points, recipe, scores, training
from benchmarks.measure import SCRATCH, table


def settings(name: str, model: str) -> dict[str, Any]:
    """The paper's size on the three small records. The two images get a network that a CPU can train."""
    if model == "twin":
        return {"drivers": [], "context": 4, "site_size": 32, "network": {"filters": 16}}
    if name in ("Mohinora", "Tura"):
        sizes = {"site_size": 30, "network": {"layers": 2, "filters": 16}}
        return {**sizes, "training": {"epochs": 12 if name == "Mohinora" else 6, "learning_rate": 0.003}}
    return {"training": {"epochs": 40, "patience": 10, "learning_rate": 0.001}}


def run(name: str, model: str) -> tuple[float, dict[str, Any]]:
    """The MAE one season ahead, and how the training went."""
    output, samples = SCRATCH / "forecast" / name / model, Path(os.environ["COVERCUBE_SAMPLES"]).resolve()
    if model == "default":
        shutil.rmtree(output, ignore_errors=True)
    forecast = {} if model == "default" else {"model": model, "horizon": 1, **settings(name, model)}
    covercube.forecast(recipe(name, samples, output, **forecast))
    return points(name) * scores(output).mae[1, "model"], training(output)


def main() -> None:
    if not os.environ.get("COVERCUBE_SAMPLES"):
        print("Skipped: set COVERCUBE_SAMPLES.")
        return
    run(NAMES[-2], "default")  # so that no timing counts imports or compilation
    errors, times = [], []
    for name in NAMES:
        results = {model: run(name, model) for model in ("default", "convlstm", "predrnn", "twin")}
        errors.append({"set": name, **{model: error for model, (error, _) in results.items()}})
        default, predrnn = results["default"][1], results["predrnn"][1]
        best = predrnn["history"][predrnn["best_epoch"]]
        times.append(
            {
                "set": name,
                **{f"{model} s": trained["seconds"] for model, (_, trained) in results.items()},
                "PredRNN's best epoch": f"{best['epoch']} of {len(predrnn['history']) - 1}",
                "reached at s": best["seconds"],
                "PredRNN / default": predrnn["seconds"] / default["seconds"],
            }
        )
    table("MAE one season ahead", errors)
    table("Training time", times)
