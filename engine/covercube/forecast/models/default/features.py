"""What the default model sees of a pixel: its recent anomalies, and simple forecasts made from its own past."""

from collections.abc import Iterable

import numpy as np

from covercube.forecast.baselines import filled, follow_target, same_season, simple_terms
from covercube.forecast.card import Card, Layer
from covercube.forecast.record import Floats
from covercube.kernels import climatology as stats
from covercube.kernels.climatology import follow, neighbourhood, sensitivity

BLEND = ("anomaly", "drift", "flatter cycle", "last year", "mixture", "score", "neighbours", "score drift")
"""The terms of the blend, each a departure from climatology. Each driver adds four."""

MEMBERS = 4
"""How many blends and networks there are. Each is fitted without a quarter of the years."""

FUTURE_LAGS = 3
_NEIGHBOURS = stats.STATISTICS
_DRIVERS = _NEIGHBOURS + 1  # then a score and a sensitivity for each
_DRIVER_POOLING = 30.0  # dry-season rain is near 0, so its own spread would make a shower look like a flood
_LARGEST_DRIVER = 8.0
_BREAK_BEGINS, _BREAK_WHOLE = 1.2, 2.0  # how many times worse than a rule that follows the level climatology has done


def sizes(card: Card) -> dict[str, int]:
    """How many features of each kind the network reads."""
    terms = len(BLEND) + 4 * len(card.drivers)
    return {"series": 3 + len(card.drivers), "traits": terms + 6, "terms": terms}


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


class Features:
    """From a (statistic, period, pixel) summary that ends at the issue.

    A forecast is the `base`, which is (lead, pixel), plus a weighted sum of the `terms`, and its spread is a weighted
    sum of the `spreads`. Those two are (lead, feature, pixel), in units of the usual anomaly.
    """

    def __init__(self, card: Card, unit: float, summary: Floats, horizon: int) -> None:
        now, seasons = summary[:, -1], same_season(horizon, card.per_year)
        last, last_year, climatology, anomaly = simple_terms(summary, horizon, card.per_year)
        noise = filled(now[stats.NOISE] / unit, 1) + 0.05
        spread = filled(summary[stats.SPREAD, seasons] / unit + 0.05, noise)

        departures = anomaly, now[stats.DRIFT], *(each - climatology for each in (last, last_year, now[stats.LEVEL]))
        anomaly, drift, persistence, last_year, flat = (departure / unit for departure in departures)
        misses, years = now[stats.MISSES : stats.STATISTICS] / unit, summary[stats.COUNT, seasons]
        mixture, broken = _mixture(misses, anomaly, drift, persistence, last_year), _broken(misses)
        terms = [anomaly, drift, 4 * noise * np.tanh(flat / noise) / (years + 1), last_year, mixture]
        terms += [spread * term for term in (filled(now[stats.SCORE], 0), now[_NEIGHBOURS], now[stats.SCORE_DRIFT])]
        for (before, score), slope in zip(summarised_scores(summary[:, -2:]), now[_DRIVERS + 1 :: 2], strict=True):
            terms += [spread * (2 * np.tanh(each / 2)) for each in (score, before)]
            terms += [noise * score, spread * (score * slope)]

        self._recent, self._unit, self._blended = summary[:, -card.context :], unit, _stacked(terms, climatology.shape)
        self._climatology, self._noise, self._spread, self._years = climatology, noise, spread, years
        self.terms: Floats = self._blended * (1 - broken)
        self.spreads = _stacked([spread, noise, misses.min(0) / 8, np.ones_like(noise)], climatology.shape)
        self.base = climatology + unit * broken * mixture

    def for_network(self, target: Layer) -> tuple[Floats, Floats, Floats]:
        """The recent series as (period, feature, pixel), the traits as (lead, feature, pixel), and the terms."""
        recent, now, climatology, spread = self._recent, self._recent[:, -1], self._climatology, self._spread
        scores = recent[stats.SCORE]
        series = [filled(scores, 0), recent[_NEIGHBOURS], np.isnan(scores), *summarised_scores(recent)]
        levels = (climatology - target.mean, now[stats.LAST] - target.mean, climatology - now[stats.LEVEL])
        traits = [
            *(self._blended / (2 * spread[:, None])).swapaxes(0, 1),
            *(each / target.deviation for each in levels),
        ]
        traits += [np.log(spread), np.log(filled(now[stats.SPREAD] / self._unit + 0.05, self._noise) / spread)]
        traits += [3 / (self._years + 2)]
        halved = _stacked(series, scores.shape) / np.float32(2)
        return halved, _stacked(traits, climatology.shape).clip(-2.5, 2.5), self.terms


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
