"""What the default model sees of a pixel: its recent anomalies, and simple forecasts made from its own past."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from covercube.forecast.baselines import Floats, filled, follow_target, same_season, simple_terms
from covercube.forecast.card import Card, Layer
from covercube.kernels import climatology as stats
from covercube.kernels.climatology import follow, neighbourhood, sensitivity

BLEND = ("anomaly", "drift", "flatter cycle", "last year", "mixture", "score", "neighbours", "score drift")
"""The terms of the blend, each a departure from climatology. Each driver adds four."""

FUTURE_LAGS = 3
_NEIGHBOURS = stats.STATISTICS
_DRIVERS = _NEIGHBOURS + 1  # then a score and a sensitivity for each
_DRIVER_POOLING = 30.0  # dry-season rain is near 0, so its own spread would make a shower look like a flood
_LARGEST_DRIVER = 8.0
_BREAK_BEGINS, _BREAK_WHOLE = 1.2, 2.0  # how many times worse than a rule that follows the level climatology has done


class Features(NamedTuple):
    """`series` is (period, feature, pixel), `base` is (lead, pixel), and the rest are (lead, feature, pixel).

    A forecast is the base plus a weighted sum of the terms. All but the base are in units of the usual anomaly,
    or have none.
    """

    series: Floats
    traits: Floats
    terms: Floats
    spreads: Floats
    base: Floats


def sizes(card: Card) -> dict[str, int]:
    """How many features of each kind there are."""
    drivers = len(card.drivers)
    terms = len(BLEND) + 4 * drivers
    return {"series": 3 + drivers, "traits": terms + 6, "terms": terms, "spreads": 4, "futures": FUTURE_LAGS * drivers}


def memory(card: Card) -> int:
    """How many periods of a summary, up to the issue, the features need."""
    return max(card.context, card.per_year, 2)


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

    departures = anomaly, now[stats.DRIFT], last - climatology, last_year - climatology, now[stats.LEVEL] - climatology
    anomaly, drift, persistence, last_year, flat = (departure / unit for departure in departures)
    misses, years = now[stats.MISSES : stats.STATISTICS] / unit, summary[stats.COUNT, seasons]
    mixture, broken = _mixture(misses, anomaly, drift, persistence, last_year), _broken(misses)
    terms = [anomaly, drift, 4 * noise * np.tanh(flat / noise) / (years + 1), last_year, mixture]
    terms += [spread * term for term in (scores[-1], now[_NEIGHBOURS], now[stats.SCORE_DRIFT])]
    for (before, score), slope in zip(summarised_scores(summary[:, -2:]), now[_DRIVERS + 1 :: 2], strict=True):
        terms += [spread * (2 * np.tanh(each / 2)) for each in (score, before)]
        terms += [noise * score, spread * (score * slope)]
    blended = _stacked(terms, climatology.shape)

    levels = (climatology - target.mean, now[stats.LAST] - target.mean, climatology - now[stats.LEVEL])
    traits = [*(blended / (2 * spread[:, None])).swapaxes(0, 1), *(level / target.deviation for level in levels)]
    traits += [np.log(spread), np.log(filled(now[stats.SPREAD] / unit + 0.05, noise) / spread)]
    traits += [3 / (years + 2)]
    return Features(
        _stacked(series, scores.shape) / np.float32(2),
        np.clip(_stacked(traits, climatology.shape), -2.5, 2.5),
        blended * (1 - broken),
        _stacked([spread, noise, misses.min(0) / 8, np.ones_like(noise)], climatology.shape),
        climatology + unit * broken * mixture,
    )


def _broken(misses: Floats) -> Floats:
    """From 0 to 1, how far clearing, fire or dieback has made the pixel's climatology useless.

    The training years may hold no such break to learn from, so the mixture then takes over from the fitted blend.
    """
    ratio = (misses[:2].min(0) + 0.1) / (misses[2:].min(0) + 0.1)
    return np.asarray(np.clip((ratio - _BREAK_BEGINS) / (_BREAK_WHOLE - _BREAK_BEGINS), 0, 1))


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
