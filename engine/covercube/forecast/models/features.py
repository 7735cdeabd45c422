"""What the default model sees of a pixel: its recent anomalies, and simple forecasts made from its own past."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from covercube.forecast.baselines import Floats, filled, follow_target, same_season, simple_terms
from covercube.forecast.card import Card, Layer
from covercube.kernels import climatology as stats
from covercube.kernels.climatology import follow, neighbourhood, sensitivity

BLEND = ("anomaly", "drift", "persistence", "last year", "mixture", "score", "neighbours", "score drift")
"""The terms of the blend, each a departure from climatology. Each driver adds three."""

FUTURE_LAGS = 3
_NEIGHBOURS = stats.STATISTICS
_DRIVERS = _NEIGHBOURS + 1  # then a score and a sensitivity for each
_DRIVER_POOLING = 30.0  # dry-season rain is near 0, so its own spread would make a shower look like a flood
_LARGEST_DRIVER = 8.0


class Features(NamedTuple):
    """`series` is (period, feature, pixel), `climatology` is (lead, pixel), and the rest are (lead, feature, pixel).

    All but the climatology are in units of the usual anomaly, or have none.
    """

    series: Floats
    traits: Floats
    terms: Floats
    spreads: Floats
    climatology: Floats


def sizes(card: Card) -> dict[str, int]:
    """How many features of each kind there are."""
    drivers = len(card.drivers)
    terms = len(BLEND) + 3 * drivers
    return {"series": 3 + drivers, "traits": terms + 6, "terms": terms, "spreads": 3, "futures": FUTURE_LAGS * drivers}


def memory(card: Card) -> int:
    """How many periods of a summary, up to the issue, the features need."""
    return max(card.context, card.per_year)


def summarise(card: Card, target: Floats, drivers: Iterable[Floats], first: int) -> Floats:
    """Running statistics as (statistic, period, y, x) from `first` on, from (period, y, x) series."""
    periods, *shape = target.shape
    scores, per_year = target.copy().reshape(periods, -1), card.per_year
    summary = follow_target(scores, per_year, first, extra=1 + 2 * len(card.drivers))
    summary[_NEIGHBOURS] = neighbourhood(summary[stats.SCORE].reshape(-1, *shape)).reshape(periods - first, -1)
    for index, series in enumerate(drivers):
        causes, row = driver_scores(series.copy().reshape(periods, -1), per_year), _DRIVERS + 2 * index
        summary[row, : max(0, -first)] = 0
        summary[row, max(0, -first) :] = filled(causes[max(0, first) :], 0)
        summary[row + 1] = sensitivity(causes, scores, per_year, first)
    return summary.reshape(len(summary), -1, *shape)


def driver_scores(series: Floats, per_year: int) -> Floats:
    """Overwrite a driver's (period, pixel) series with its anomalies in spreads."""
    follow(series, per_year, _DRIVER_POOLING, _LARGEST_DRIVER, np.empty((0, 0, 0), np.float32))
    return series


def summarised_scores(summary: Floats) -> Floats:
    """The drivers' scores in a summary, with 0 for gaps."""
    return summary[_DRIVERS::2]


def features(card: Card, target: Layer, unit: float, summary: Floats, horizon: int) -> Features:
    """From a (statistic, period, pixel) summary that ends at the issue."""
    now, seasons, recent = summary[:, -1], same_season(horizon, card.per_year), summary[:, -card.context :]
    last, last_year, climatology, anomaly = simple_terms(summary, horizon, card.per_year)
    noise = filled(now[stats.NOISE] / unit, 1) + 0.05
    spread = filled(summary[stats.SPREAD, seasons] / unit + 0.05, noise)
    scores = filled(recent[stats.SCORE], 0)
    series = [scores, recent[_NEIGHBOURS], np.isnan(recent[stats.SCORE]), *summarised_scores(recent)]

    terms = [term / unit for term in (anomaly, now[stats.DRIFT], last - climatology, last_year - climatology)]
    terms += [_mixture(now[stats.MISSES : stats.STATISTICS] / unit, *terms)]
    terms += [spread * term for term in (scores[-1], now[_NEIGHBOURS], now[stats.SCORE_DRIFT])]
    for score, slope in zip(now[_DRIVERS::2], now[_DRIVERS + 1 :: 2], strict=True):
        terms += [spread * (2 * np.tanh(score / 2)), noise * score, spread * (score * slope)]
    blended = _stacked(terms, climatology.shape)

    levels = (climatology - target.mean, now[stats.LAST] - target.mean, climatology - now[stats.LEVEL])
    traits = [*(blended / (2 * spread[:, None])).swapaxes(0, 1), *(level / target.deviation for level in levels)]
    traits += [np.log(spread), np.log(filled(now[stats.SPREAD] / unit + 0.05, noise) / spread)]
    traits += [3 / (summary[stats.COUNT, seasons] + 2)]
    return Features(
        _stacked(series, scores.shape) / np.float32(2),
        np.clip(_stacked(traits, climatology.shape), -2.5, 2.5),
        blended,
        _stacked([spread, noise, np.ones_like(noise)], climatology.shape),
        climatology,
    )


def _mixture(misses: Floats, anomaly: Floats, drift: Floats, persistence: Floats, last_year: Floats) -> Floats:
    """The six simple forecasts of `MISSES`, weighted by how well each has lately done at this pixel."""
    weights = np.square(np.square((misses.min(0) + 1e-3) / (misses + 1e-3)))
    _, half, whole, drifting, persisting, repeating = weights / weights.sum(0)
    return np.asarray(
        (half / 2 + whole) * anomaly + drifting * drift + persisting * persistence + repeating * last_year
    )


def futures(scores: Floats) -> Floats:
    """For each lead, the drivers' scores in that period and the ones just before it that follow the issue.

    From (driver, lead, pixel) to (lead, feature, pixel).
    """
    leads = scores.shape[1]
    padded = np.pad(filled(scores, 0), ((0, 0), (FUTURE_LAGS - 1, 0), (0, 0)))
    return np.concatenate([padded[:, lag : lag + leads] for lag in range(FUTURE_LAGS)]).swapaxes(0, 1)


def _stacked(rows: list[Floats], shape: tuple[int, ...]) -> Floats:
    """Rows that broadcast to (step, pixel), as (step, row, pixel)."""
    out = np.empty((shape[0], len(rows), shape[1]), np.float32)
    for index, row in enumerate(rows):
        out[:, index] = row
    return out
