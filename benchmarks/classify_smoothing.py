"""False changes removed and true ones kept by `smooth: true`, on simulated maps."""

import shutil
from dataclasses import replace
from datetime import date

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter1d

from benchmarks.measure import SCRATCH, table
from covercube.classify.section import Classify
from covercube.classify.stage import run
from covercube.runner import Runner
from covercube.store import Variable
from tests.stores import job_at, periods, publish

YEARS, CLASSES, SHAPE = 20, 5, (160, 160)


def simulate(seed: int, noise: float, memory: float) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Patches of which a third change class once, in any year. `memory` correlates one year's noise with the next's."""
    rng = np.random.default_rng(seed)
    before, after = gaussian_filter(rng.normal(size=(2, CLASSES, *SHAPE)), (0, 0, 4, 4)).argmax(1)
    year = rng.integers(1, 3 * YEARS, np.array(SHAPE) // 8).repeat(8, 0).repeat(8, 1)
    truth = np.where(np.arange(YEARS)[:, None, None] < year, before, after)
    errors = rng.normal(0, noise, (YEARS, CLASSES, *SHAPE))
    for step in range(1, YEARS):
        errors[step] = memory * errors[step - 1] + np.sqrt(1 - memory**2) * errors[step]
    return truth, {f"band{kind}": (truth == kind) + errors[:, kind] for kind in range(CLASSES)}


def changes(mapped: np.ndarray, truth: np.ndarray) -> tuple[int, float]:
    """The mapped changes that are false, and the share of true ones that the map shows within a year."""
    moved, real = np.diff(mapped, axis=0) != 0, np.diff(truth, axis=0) != 0
    kept = real & maximum_filter1d(moved & (mapped[1:] == truth[-1]), 3, axis=0)
    return int(moved.sum() - kept.sum()), kept.sum() / real.sum()


def trial(runner: Runner, seed: int, noise: float, memory: float, smooth: object = True) -> dict:
    truth, bands = simulate(seed, noise, memory)
    shutil.rmtree(folder := SCRATCH / "smoothing", ignore_errors=True)
    with job_at(folder, runner) as job:
        variables = [Variable.of_classes("types", {kind: str(kind) for kind in range(CLASSES)})]
        publish(job, {**bands, "types": truth}, times=periods(YEARS, date(2000, 1, 1), 12), variables=variables)
        section = Classify(features=list(bands), labels={"from": "types", "period": 2010}, forest={"trees": 50})
        rough = run(job, section).store.array("classes").read(range(YEARS))
        smoothed = run(replace(job, overwrite=True), section.model_copy(update={"smooth": smooth}))
    smoothed = smoothed.store.array("classes").read(range(YEARS))
    (false, _), (left, kept) = changes(rough, truth), changes(smoothed, truth)
    shares = {
        "accuracy before": (rough == truth).mean(),
        "after": (smoothed == truth).mean(),
        "false changes left": left / false,
        "true changes kept": kept,
    }
    return {"noise": noise, "year-to-year correlation": memory, **{key: f"{v:.1%}" for key, v in shares.items()}}


def main() -> None:
    with Runner() as runner:
        cases = [(0.3, 0.0), (0.3, 0.5), (0.4, 0.0), (0.4, 0.5)]
        table("Smoothing, simulated", [trial(runner, 101 + number, *case) for number, case in enumerate(cases)])
