"""RESTREND (Evans and Geerken 2004): the trend in what rain does not explain."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

_BLOCK = 128


@kernel
def residual_trend(
    cover: NDArray[np.float32], rain: NDArray[np.float32], ends: NDArray[np.int64], span: int, delays: int, fewest: int
) -> NDArray[np.float32]:
    """Regress each pixel's cover on the run of rain that correlates best with it, and the residuals on the year.

    cover is (year, pixel) for consecutive years, and rain is (period, pixel); `ends` holds each year's period.
    Runs lie within the `span` periods up to that one, and end fewer than `delays` before it. A year counts if
    nothing in them is NaN. Returns (4, pixel): the slope a year, its t and degrees of freedom, and the correlation
    with rain. All are NaN with fewer than `fewest` years.
    """
    found = np.full((4, cover.shape[1]), np.nan, np.float32)
    for first in range(0, cover.shape[1], _BLOCK):
        last = min(first + _BLOCK, cover.shape[1])
        values = cover[:, first:last].astype(np.float64)
        for lag in range(span):
            _add(values, rain, ends - lag, first, 0.0)  # adds nothing but the gaps
        valid = ~np.isnan(values)
        best, residuals = np.full(last - first, -np.inf), np.zeros_like(values)
        _centre(values, valid)
        for delay in range(delays):
            run = np.zeros_like(values)
            for lag in range(delay, span):
                _add(run, rain, ends - lag, first, 1.0)
                _centre(run, valid)
                _keep_if_better(values, run, best, residuals)
        for pixel in range(last - first):
            years = np.flatnonzero(valid[:, pixel])
            if len(years) >= fewest:
                found[0, first + pixel], found[1, first + pixel], found[2, first + pixel] = _trend(
                    years, residuals[:, pixel]
                )
                found[3, first + pixel] = best[pixel]
    return found


@kernel
def _add(
    totals: NDArray[np.float64], rain: NDArray[np.float32], periods: NDArray[np.int64], first: int, weight: float
) -> None:
    for year in range(len(totals)):
        fallen = rain[periods[year], first:]
        for pixel in range(totals.shape[1]):
            totals[year, pixel] += weight * fallen[pixel]


@kernel
def _centre(values: NDArray[np.float64], valid: NDArray[np.bool_]) -> None:
    """Take each pixel's mean from its valid years, and put 0 in the others, so that sums ignore them."""
    total, count = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for year in range(len(values)):
        for pixel in range(values.shape[1]):
            total[pixel] += values[year, pixel] if valid[year, pixel] else 0.0
            count[pixel] += valid[year, pixel]
    mean = total / count
    for year in range(len(values)):
        for pixel in range(values.shape[1]):
            values[year, pixel] = values[year, pixel] - mean[pixel] if valid[year, pixel] else 0.0


@kernel
def _keep_if_better(
    cover: NDArray[np.float64], rain: NDArray[np.float64], best: NDArray[np.float64], residuals: NDArray[np.float64]
) -> None:
    joint, of_rain, of_cover = np.zeros(len(best)), np.zeros(len(best)), np.zeros(len(best))
    for year in range(len(cover)):
        for pixel in range(len(best)):
            joint[pixel] += cover[year, pixel] * rain[year, pixel]
            of_rain[pixel] += rain[year, pixel] ** 2
            of_cover[pixel] += cover[year, pixel] ** 2
    correlation, slope = joint / np.maximum(np.sqrt(of_rain * of_cover), 1e-300), joint / np.maximum(of_rain, 1e-300)
    for year in range(len(cover)):
        for pixel in range(len(best)):
            left = cover[year, pixel] - slope[pixel] * rain[year, pixel]
            residuals[year, pixel] = left if correlation[pixel] > best[pixel] else residuals[year, pixel]
    for pixel in range(len(best)):
        best[pixel] = max(best[pixel], correlation[pixel])


@kernel
def _trend(years: NDArray[np.intp], residuals: NDArray[np.float64]) -> tuple[float, float, float]:
    """Years that resemble the one before count for less than a whole (Santer et al. 2000)."""
    middle, joint, of_years = years.mean(), 0.0, 0.0
    for year in years:
        joint += (year - middle) * residuals[year]
        of_years += (year - middle) ** 2
    slope, squares, lagged, before = joint / of_years, 0.0, 0.0, 0.0
    for year in years:
        left = residuals[year] - slope * (year - middle)
        squares, lagged, before = squares + left**2, lagged + left * before, left
    memory = max(lagged / squares, 0.0) if squares else 0.0
    freedom = max(len(years) * (1 - memory) / (1 + memory) - 3, 1.0)
    return slope, slope / np.sqrt(squares / freedom / of_years) if slope else 0.0, freedom
