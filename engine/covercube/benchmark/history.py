"""Tile tasks that need only a pixel's own past: long-term means, deciles and the rain-adjusted trend."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from covercube.benchmark.reader import Mean, Reader
from covercube.benchmark.study import FEWEST_YEARS, RAIN_MONTHS, Feature, Study, lags
from covercube.core.grid import CHUNK, Window
from covercube.kernels.trends import residual_trend
from covercube.store import Array, Slices

TRENDS = ("trend", "trend_p", "trend_rain_r")

_DELAY_MONTHS = 3  # the longest that cover is taken to lag behind rain


def long_term_mean(study: Study, feature: Feature, tile: Window) -> Slices:
    reader, mean = Reader(study, tile), Mean(tile.shape)
    for period in study.periods(study.train):
        mean.add(reader.read(feature.layer, period))
    yield feature.name, 0, mean.value


def recent_mean(quantile: Array, steps: Sequence[int], tile: Window) -> Slices:
    mean = Mean(tile.shape)
    for step in steps:
        mean.add(quantile.read(step, tile))
    yield "quantile_mean", steps[-1], mean.value


def decile(study: Study, year: int, tile: Window) -> Slices:
    """From 1 to 10, by the year's rank among itself and the baseline's other years. Ties count half."""
    reader = Reader(study, tile)
    cover = reader.cover(year)
    halves, count = np.zeros((2, *cover.shape), np.uint16)
    for other in set(study.baseline) - {year}:
        past = reader.read(study.section.target, study.period(other))
        halves += past < cover
        halves += past <= cover
        count += ~np.isnan(past)
    known = (count >= FEWEST_YEARS) & ~np.isnan(cover)
    yield "decile", study.scored.index(year), np.where(known, 5 * (halves + 1) // (count + 1) + 1, np.float32(np.nan))


def trend(study: Study, rain: str, tile: Window) -> Slices:
    """Over every year of the cube, a chunk at a time, since the whole history of rain is held at once."""
    years, some = range(min(study.assessed), max(study.assessed) + 1), study.period(study.train[0])
    span, delays = lags(RAIN_MONTHS, some), _DELAY_MONTHS // some.months + 1
    ends = span - 1 + study.per_year * np.arange(len(years))
    found = np.empty((4, *tile.shape), np.float32)
    for part in tile.split(CHUNK):
        reader = Reader(study, part)
        cover = np.stack([np.where(reader.flags(year), np.nan, reader.cover(year)).ravel() for year in years])
        fallen = np.empty((ends[-1] + 1, part.size), np.float32)
        for index, values in enumerate(fallen):
            values[:] = reader.read(rain, study.period(years[0]).shift(index - span + 1)).ravel()
        found[part.inside(tile)] = residual_trend(cover, fallen, ends, span, delays, FEWEST_YEARS).reshape(
            4, *part.shape
        )
    slope, t, freedom, correlation = found
    return zip(TRENDS, (0, 0, 0), (slope, 2 * stdtr(freedom, -abs(t)), correlation), strict=True)
