"""What each pixel's own past says about it, period by period, with nothing taken from a later period."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import fast_kernel, kernel

Floats = NDArray[np.float32]

MEAN, LATEST, SPREAD, COUNT = range(4)
"""Of one place in the annual cycle: its mean, its latest value, its anomalies' usual size, and its count."""

LAST, LEVEL, NOISE, ANOMALY, SCORE, DRIFT, SCORE_DRIFT = range(4, 11)
"""Of the whole series: the last value seen, the mean, the usual size of an anomaly, this period's anomaly in
units and in spreads, and the recent means of those two."""

MISSES = 11
"""The first of the recent absolute errors of six simple forecasts, one period ahead: climatology alone, with half
the last anomaly, with all of it and with the drift; then persistence and last year."""

STATISTICS = MISSES + 6

_LANES = 128  # pixels that step through time together, with their sums in the first-level cache
_DRIFT_MEMORY, _MISS_MEMORY = np.float32(0.5 ** (1 / 2)), np.float32(0.5 ** (1 / 6))  # half-lives of 2 and 6 periods
_ZERO, _HALF, _ONE, _NAN, _TINY = map(np.float32, (0, 0.5, 1, np.nan, 1e-30))
_INFINITY = np.float32(np.inf)  # to compare with: Numba tests np.isfinite by x - x, which fast arithmetic folds to 0

# Offsets into flat arrays. With constant offsets the compiler sees that rows cannot overlap, and vectorises.
_SUM, _N, _LATEST, _SIZE = range(0, 4 * _LANES, _LANES)
_VALUE, _TOTAL, _SEEN, _LAST, _SIZES, _PAIRS, _ANOMALY, _SPREAD, _DRIFT, _SCORES, _WEIGHT, _MISSES = range(
    0, 12 * _LANES, _LANES
)


@kernel
def follow(series: Floats, per_year: int, pooling: float, largest: float, out: Floats) -> None:
    """Running statistics of (period, pixel) series, in which NaN is a gap.

    `out` is (statistic, period, pixel), for as many of the last periods as it has room for. Each is as it stood
    at the end of that period, and NaN where there is none yet. An anomaly is the departure from the mean of
    earlier years. A season's spread counts the spread of all seasons as `pooling` years of its own.
    `series` is overwritten with the scores, which are held within `largest` either way.
    """
    periods, pixels = series.shape
    first = periods - out.shape[1]
    out[:, : max(0, -first)] = np.nan
    for start in range(0, pixels, _LANES):
        stop = min(start + _LANES, pixels)
        seasons, whole = np.zeros((per_year, 4 * _LANES), np.float32), np.zeros(_MISSES + 6 * _LANES, np.float32)
        for period in range(periods):
            values, season = series[period, start:stop], seasons[period % per_year]
            for lane in range(len(values)):
                whole[_VALUE + lane] = values[lane]
            _judge(season, whole)
            _observe(season, whole, np.float32(pooling), np.float32(largest))
            for lane in range(len(values)):
                values[lane] = whole[_VALUE + lane]
            if period >= first:
                _report(season, whole, out[:, period - first, start:stop])


@fast_kernel
def _judge(season: Floats, whole: Floats) -> None:
    for i in range(_LANES):
        value, before = whole[_VALUE + i], whole[_ANOMALY + i]
        anomaly, before = value - season[_SUM + i] / season[_N + i], _ZERO if np.isnan(before) else before
        misses = (
            anomaly,
            anomaly - _HALF * before,
            anomaly - before,
            anomaly - whole[_DRIFT + i] / (whole[_WEIGHT + i] + _HALF),
            value - whole[_LAST + i],
            value - season[_LATEST + i],
        )
        for rule in range(6):
            place = _MISSES + rule * _LANES + i
            whole[place] = whole[place] * _MISS_MEMORY + (abs(misses[rule]) if abs(anomaly) < _INFINITY else _ZERO)


@fast_kernel
def _observe(season: Floats, whole: Floats, pooling: np.float32, largest: np.float32) -> None:
    for i in range(_LANES):
        raw, years = whole[_VALUE + i], season[_N + i]
        seen = _ONE if abs(raw) < _INFINITY else _ZERO
        value, paired = (raw if seen else _ZERO), seen * min(years, _ONE)
        anomaly = paired * (value - season[_SUM + i] / max(years, _ONE))
        fair = anomaly * np.sqrt(years / (years + _ONE))  # a mean of few years adds noise of its own
        season[_SUM + i] += value
        season[_N + i] += seen
        season[_LATEST + i] = value if seen else season[_LATEST + i]
        season[_SIZE + i] += abs(fair)
        whole[_TOTAL + i] += value
        whole[_SEEN + i] += seen
        whole[_LAST + i] = value if seen else whole[_LAST + i]
        whole[_SIZES + i] += abs(fair)
        whole[_PAIRS + i] += paired
        noise = whole[_SIZES + i] / max(whole[_PAIRS + i], _ONE)
        spread = (season[_SIZE + i] + pooling * noise) / (max(season[_N + i] - _ONE, _ZERO) + pooling)
        score = min(max(fair / (spread + _TINY), -largest), largest)
        whole[_DRIFT + i] = whole[_DRIFT + i] * _DRIFT_MEMORY + fair
        whole[_SCORES + i] = whole[_SCORES + i] * _DRIFT_MEMORY + score
        whole[_WEIGHT + i] = whole[_WEIGHT + i] * _DRIFT_MEMORY + paired
        whole[_SPREAD + i] = spread
        whole[_ANOMALY + i] = anomaly if paired else _NAN
        whole[_VALUE + i] = score if paired else _NAN


@kernel
def _report(season: Floats, whole: Floats, out: Floats) -> None:
    for i in range(out.shape[1]):
        years, weight = season[_N + i], whole[_WEIGHT + i] + _HALF
        out[MEAN, i] = season[_SUM + i] / years
        out[LATEST, i] = season[_LATEST + i] if years else _NAN
        out[SPREAD, i] = whole[_SPREAD + i] if whole[_PAIRS + i] else _NAN
        out[COUNT, i] = years
        out[LAST, i] = whole[_LAST + i] if whole[_SEEN + i] else _NAN
        out[LEVEL, i] = whole[_TOTAL + i] / whole[_SEEN + i]
        out[NOISE, i] = whole[_SIZES + i] / whole[_PAIRS + i]
        out[ANOMALY, i] = whole[_ANOMALY + i]
        out[SCORE, i] = whole[_VALUE + i]
        out[DRIFT, i] = whole[_DRIFT + i] / weight
        out[SCORE_DRIFT, i] = whole[_SCORES + i] / weight
    for rule in range(6):
        for i in range(out.shape[1]):
            out[MISSES + rule, i] = whole[_MISSES + rule * _LANES + i]


@kernel
def sensitivity(cause: Floats, effect: Floats, per_year: int, first: int) -> Floats:
    """How strongly `effect` has followed `cause` one period later, at this time of year.

    Both are (period, pixel) scores with NaN for gaps. Returns the running slope for the periods from `first`:
    the season's own, drawn toward that of all seasons, which is drawn toward 0.
    """
    periods, pixels = cause.shape
    out = np.zeros((periods - first, pixels), np.float32)
    for start in range(0, pixels, 4 * _LANES):
        stop = min(start + 4 * _LANES, pixels)
        products, squares = np.zeros((2, per_year, stop - start), np.float32)
        for period in range(1, periods):
            before, after = cause[period - 1, start:stop], effect[period, start:stop]
            product, square = products[period % per_year], squares[period % per_year]
            for i in range(len(before)):
                both = before[i] * after[i]
                product[i] += _ZERO if np.isnan(both) else both
                square[i] += _ZERO if np.isnan(both) else before[i] * before[i]
            if period >= first:
                overall, coming = products.sum(0) / (squares.sum(0) + np.float32(8)), (period + 1) % per_year
                own = (products[coming] + np.float32(4) * overall) / (squares[coming] + np.float32(4))
                out[period - first, start:stop] = own
    return out


@kernel
def neighbourhood(images: Floats) -> Floats:
    """The mean of what is not NaN in the 3 x 3 pixels round each pixel of (image, y, x); 0 if nothing is."""
    count, height, width = images.shape
    out = np.empty_like(images)
    for image in range(count):
        for y in range(height):
            total, seen = np.zeros(width + 2, np.float32), np.zeros(width + 2, np.float32)
            for row in images[image, max(0, y - 1) : y + 2]:
                for x in range(width):
                    total[x + 1] += _ZERO if np.isnan(row[x]) else row[x]
                    seen[x + 1] += _ZERO if np.isnan(row[x]) else _ONE
            for x in range(width):
                out[image, y, x] = (total[x] + total[x + 1] + total[x + 2]) / max(
                    seen[x] + seen[x + 1] + seen[x + 2], _ONE
                )
    return out
