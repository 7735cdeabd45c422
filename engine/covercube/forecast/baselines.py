"""The simple forecasts that a model must beat, and the robust regression that weighs them."""

import numpy as np
from numpy.typing import NDArray

from covercube.forecast.record import Floats
from covercube.kernels.climatology import ANOMALY, LAST, LATEST, LEVEL, MEAN, STATISTICS, follow


def follow_target(series: Floats, per_year: int, first: int, extra: int = 0) -> Floats:
    """A target's running statistics from period `first`, which may be negative, and room for `extra` more.

    Its scores are held to 3, so that a missed cloud counts for little.
    """
    out = np.empty((STATISTICS + extra, len(series) - first, series.shape[1]), np.float32)
    follow(series, per_year, 3.0, 3.0, out[:STATISTICS])
    return out


def same_season(horizon: int, per_year: int) -> NDArray[np.intp]:
    """For each lead, the latest period seen at that time of year, counted back from -1 for the issue."""
    return -1 - -np.arange(1, horizon + 1) % per_year


def simple_terms(statistics: Floats, horizon: int, per_year: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Persistence, last year and climatology as (lead, pixel), and the last anomaly as (pixel,).

    `statistics` is from `follow`, and ends at the issue. Across a gap the first two reach back to the last value
    seen. A season that was never seen takes the pixel's mean, and a missing anomaly is 0.
    """
    now, seasons = statistics[:, -1], same_season(horizon, per_year)
    last_year, climatology = (filled(statistics[row, seasons], now[LEVEL]) for row in (LATEST, MEAN))
    return np.broadcast_to(now[LAST], climatology.shape), last_year, climatology, filled(now[ANOMALY], 0)


def baselines(statistics: Floats, per_year: int, damping: list[float]) -> dict[str, Floats]:
    """Each baseline as (lead, pixel), for as many leads as `damping` has."""
    last, last_year, climatology, anomaly = simple_terms(statistics, len(damping), per_year)
    damped = climatology + np.array(damping, np.float32)[:, None] * anomaly
    return {"persistence": last, "last year": last_year, "climatology": climatology, "damped anomaly": damped}


def fit_damping(series: Floats, horizon: int, per_year: int) -> list[float]:
    """The factor for each lead that gives the damped anomaly its least absolute error on (period, pixel) series."""
    statistics, factors = follow_target(series.copy(), per_year, 0), []
    for lead, season in enumerate(same_season(horizon, per_year), start=1):
        issues = np.arange(per_year - 1, len(series) - lead)
        anomaly, outcome = statistics[ANOMALY, issues], series[issues + lead] - statistics[MEAN, issues + season + 1]
        usable = np.isfinite(outcome) & (abs(anomaly) > 0)
        ratios, weights = outcome[usable] / anomaly[usable], abs(anomaly[usable]).astype(np.float64)
        factors.append(float(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf")) if usable.any() else 0)
    return factors


def least_absolute(terms: Floats, outcome: Floats, prior: Floats, pull: Floats) -> Floats:
    """Weights for (term, case) that minimise the mean absolute error, drawn toward `prior` each with its `pull`."""
    design, residual = terms.astype(np.float64), (outcome - prior @ terms).astype(np.float64)
    if not residual.any():
        return prior
    size, step = abs(residual).mean(), np.zeros(len(prior))
    for _ in range(6):
        weighted = design / np.maximum(abs(residual - step @ design), 0.1 * size) / len(residual)
        step = np.linalg.solve(weighted @ design.T + np.diag(size * pull), weighted @ residual)
    return (prior + step).astype(np.float32)


def filled(values: Floats, fallback: Floats | float) -> Floats:
    return np.where(np.isnan(values), fallback, values)
