"""ConvLSTM, PredRNN and the twin on the five real records (set COVERCUBE_SAMPLES), beside the default model.

All are trained for one lead, which takes about twenty minutes on one core.
Finished models are kept under out/bench/forecast; delete them to start again.
"""

import os
import shutil
from pathlib import Path
from typing import Any

import covercube
from benchmarks.forecast_accuracy import NAMES, points, recipe, scores, training
from benchmarks.measure import SCRATCH, table

MODELS = ("default", "convlstm", "predrnn", "twin")


def settings(name: str, model: str) -> dict[str, Any]:
    """The paper's size on the three small records. The two images get a network that a CPU can train."""
    chosen = {"model": model, "horizon": 1}
    if model == "default":
        return chosen
    if model == "twin":
        size = {"context": 4, "site_size": 32, "network": {"filters": 16}}
        return {**chosen, **size, "drivers": [], "training": {"epochs": 40, "patience": 10}}
    if name in ("Mohinora", "Tura"):
        schedule = {"epochs": 30 if name == "Mohinora" else 8, "patience": 10, "learning_rate": 0.003}
        return {**chosen, "site_size": 30, "network": {"layers": 2, "filters": 16}, "training": schedule}
    return {**chosen, "training": {"epochs": 20 if name == "Australia" else 40, "patience": 10, "learning_rate": 0.001}}


def run(name: str, model: str) -> tuple[float, dict[str, Any]]:
    """The MAE one season ahead, and how the training went on one thread."""
    output, samples = SCRATCH / "forecast" / name / model, Path(os.environ["COVERCUBE_SAMPLES"]).resolve()
    if model == "default":
        shutil.rmtree(output, ignore_errors=True)
    covercube.forecast(recipe(name, samples, output, **settings(name, model)), workers=1)
    return points(name) * scores(output).mae[1, "model"], training(output)


def main() -> None:
    if not os.environ.get("COVERCUBE_SAMPLES"):
        print("Skipped: set COVERCUBE_SAMPLES.")
        return
    samples = Path(os.environ["COVERCUBE_SAMPLES"]).resolve()
    covercube.train(recipe("Australia", samples, SCRATCH / "forecast/warm-up"))  # so that no timing counts imports
    errors, times = [], []
    for name in NAMES:
        results = {model: run(name, model) for model in MODELS}
        errors.append({"set": name, **{model: error for model, (error, _) in results.items()}})
        seconds = {model: trained["cpu_seconds"] for model, (_, trained) in results.items()}
        predrnn = results["predrnn"][1]
        best = f"{predrnn['best_epoch']} of {len(predrnn['history']) - 1}"
        ratio = seconds["predrnn"] / seconds["default"]
        times.append({"set": name, **seconds, "PredRNN's best epoch": best, "PredRNN / default": ratio})
    table("MAE one season ahead", errors)
    table("Training time, CPU seconds", times)
