"""Distributions of a model's errors, conditional on rain and on the cover that is expected."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from covercube.benchmark.model import Spread, Values
from covercube.benchmark.scores import mean_square

Floats = NDArray[np.float64]

_SHARES = ndtr(np.linspace(-3.3, 3.3, 67))
_LEVELS = (0.003, 0.015, 0.05, 0.12, 0.25, 0.4, 0.6, 0.75, 0.88, 0.95, 0.985, 0.997)
_RAINS = (1 / 6, 1 / 2, 5 / 6)
_FEWEST = 300  # errors behind each distribution
_TABLE = (9, 64, 512)


def fit_spreads(
    errors: Values, swing: Values, scatter: Values, start: Values, expected: Values, rain: Values, years: int
) -> tuple[Spread, Spread]:
    """The whole errors' spread and the local one, from errors in held-out years and their region's swing and scatter.

    A cube has many pixels but few years. So the whole errors are not tabulated as they fell, which would leave
    each distribution a year or two: they are the local ones under every swing that a new year may bring.
    """
    swung = start + expected + swing
    rains, levels = _axis(rain, _RAINS, _TABLE[0]), _axis(swung, _LEVELS, _TABLE[1])
    local, evened = (_local_quantiles((errors - swing) / by, swung, rain, rains, levels) for by in (1, scatter))
    # A region that starts low rebounds further than a pixel that starts lower than its neighbours.
    slope = np.cov(start, swing)[0, 1] / start.var() if np.ptp(start) else 0
    drift = np.array([slope, -slope * start.mean()], np.float32)
    scale = mean_square(swing - np.polyval(drift, start)) ** 0.5
    swings = scale * stdtrit(years - 1, (np.arange(50) + 0.5) / 50)
    whole = Spread(*_tabulate(local, rains, levels, swings), drift)
    return whole, Spread(*_tabulate(evened, rains, levels, np.zeros(1)), np.zeros_like(drift))


def _axis(values: Values, shares: tuple[float, ...], count: int) -> Floats:
    return np.linspace(float(np.quantile(values, shares[0])), float(np.quantile(values, shares[-1])), count)


def _local_quantiles(errors: Values, level: Values, rain: Values, rains: Floats, levels: Floats) -> Floats:
    """(rain, level, share): measured in dry, middling and wet years at some levels, and interpolated."""
    # Where there is no rain layer, all errors tie and form one group.
    thirds = [(rain >= low) & (rain <= high) for low, high in pairwise(np.quantile(rain, [0, 1 / 3, 2 / 3, 1]))]
    measured = [_along_level(errors[third], level[third], levels) for third in thirds]
    return _between(np.quantile(rain, _RAINS), np.stack(measured), rains)


def _along_level(errors: Values, level: Values, levels: Floats) -> Floats:
    order, count = np.argsort(level, kind="stable"), len(level)
    groups = []
    for share in _LEVELS:
        size = min(count, max(_FEWEST, int(count * min(share, 1 - share, 0.15))))
        first = int(np.clip(share * count - size / 2, 0, count - size))
        groups.append(order[first : first + size])
    # Weibull's positions are those at which a new error falls below a quantile as often as it should.
    quantiles = np.stack([np.quantile(errors[group], _SHARES, method="weibull") for group in groups])
    return _between(np.array([np.median(level[group]) for group in groups]), quantiles, levels)


def _between(places: Floats, values: Floats, wanted: Floats) -> Floats:
    """Interpolate along the first axis, and stay level beyond its ends."""
    distinct, firsts = np.unique(places, return_index=True)
    weights = np.stack([np.interp(wanted, distinct, unit) for unit in np.eye(len(distinct))], axis=-1)
    return np.tensordot(weights, values[firsts], 1)


def _tabulate(quantiles: Floats, rains: Floats, levels: Floats, swings: Floats) -> tuple[Values, Floats]:
    """The mixture of the local distributions under each of these equally likely swings."""
    errors = np.linspace(quantiles.min() + swings.min(), quantiles.max() + swings.max(), _TABLE[2])
    shares = np.zeros(_TABLE)
    for swing in swings:
        swung = _between(levels, quantiles.swapaxes(0, 1), levels + swing) + swing
        for level, rain in np.ndindex(swung.shape[:2]):
            shares[rain, level] += np.interp(errors, swung[level, rain], _SHARES, 0, 1)
    limits = np.array([axis[[0, -1]] for axis in (rains, levels, errors)], np.float64)
    return (100 * shares / len(swings)).astype(np.float32), limits
