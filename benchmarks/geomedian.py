"""The geomedian kernel beside geomad, on one core, with each one's error against a converged answer."""

import os
from functools import partial
from pathlib import Path

import geomad
import numpy as np
import pandas as pd

from benchmarks.measure import measure, table
from covercube.kernels.geomedian import geomedian
from covercube.simulate import Ground

PIXELS = 100_000
CHECKED = 2000


def simulated(dates: int) -> np.ndarray:
    """(band, date, pixel): cover that varies through time, sensor noise, 2% unmasked cloud and 30% gaps."""
    rng = np.random.default_rng(dates)
    cover = (rng.uniform(20, 90, PIXELS) + rng.normal(0, 6, (dates, PIXELS))).clip(0, 100).astype(np.float32)
    ground = Ground(cover, cover * rng.uniform(0.1, 0.7, (dates, 1)).astype(np.float32))
    stack = np.stack([ground.reflectance(band) for band in range(6)])
    stack += rng.normal(0, 0.004, stack.shape) + 0.3 * (rng.random(cover.shape) < 0.02)
    stack[:, rng.random(cover.shape) < 0.3] = np.nan
    return stack


def observed(dates: int) -> np.ndarray:
    """Runs of clear Landsat 5 and 7 observations at six real points, with 30% more gaps."""
    series = pd.read_csv(Path(os.environ["COVERCUBE_SAMPLES"]) / "landsat-c2l2-pixel-series/lsat_example.csv")
    series = series[(series.QA_PIXEL.fillna(1).astype(int) & 0b111111 == 0) & (series.SPACECRAFT_ID != "LANDSAT_8")]
    values = series[[f"SR_B{band}" for band in (1, 2, 3, 4, 5, 7)]].dropna().to_numpy(np.float32) * 2.75e-5 - 0.2
    rng = np.random.default_rng(dates)
    stack = np.ascontiguousarray(
        values.T[:, rng.integers(len(values) - dates, size=PIXELS) + np.arange(dates)[:, None]]
    )
    stack[:, rng.random(stack.shape[1:]) < 0.3] = np.nan
    return stack


def converged(stack: np.ndarray) -> np.ndarray:
    """Plain Weiszfeld steps in double precision, far past where either contender stops."""
    seen, points = ~np.isnan(stack[0]), np.nan_to_num(stack.astype(np.float64))
    guess = points.sum(axis=1) / seen.sum(axis=0)
    for _ in range(3000):
        weights = seen / np.sqrt(((points - guess[:, None]) ** 2).sum(axis=0) + 1e-24)
        guess = (points * weights).sum(axis=1) / weights.sum(axis=0)
    return guess


def main() -> None:
    rows = []
    for make in (simulated, observed) if os.environ.get("COVERCUBE_SAMPLES") else (simulated,):
        for dates in (12, 46):
            stack = make(dates)
            truth, theirs = converged(stack[..., :CHECKED]), np.ascontiguousarray(stack.transpose(2, 0, 1))[None]
            ours = measure(partial(geomedian, stack), repeats=4)
            peer = measure(partial(geomad.nangeomedian_pcm, theirs, num_threads=1, nocheck=True), repeats=2)
            row = {"data": make.__name__, "dates": dates, "times faster": peer.wall / ours.wall}
            for name, cost, result in (("covercube", ours, ours.result), ("geomad", peer, peer.result[0].T)):
                errors = np.linalg.norm(result[:, :CHECKED] - truth, axis=0)
                row |= {
                    f"{name} Mpx/s": PIXELS / 1e6 / cost.wall,
                    f"{name} error": f"{np.nanmean(errors):.1e}, {np.nanmax(errors):.1e}",
                }
            rows.append(row)
    table("Six bands. Errors are the mean and the largest distance in reflectance.", rows)
