"""What the drivers are taken to do after the issue date."""

import numpy as np

from covercube.forecast.baselines import same_season
from covercube.forecast.card import Layer
from covercube.forecast.record import Floats
from covercube.forecast.section import Scenario

_WETNESS = {"dry": 0.2, "median": 0.5, "wet": 0.8}


def future(series: Floats, issue: int, horizon: int, per_year: int, driver: Layer, scenario: Scenario) -> Floats:
    """A driver over the periods after `issue`, as (lead, ...), from its (period, ...) series.

    A scenario holds each pixel at one percentile of its own past for the time of year. A driver that falls as
    the first one rises, such as temperature against rain, takes the opposite percentile. Only `observed` looks
    past the issue, and it is NaN where the series ends.
    """
    out = np.full((horizon, *series.shape[1:]), np.nan, np.float32)
    if scenario == "observed":
        observed = series[issue + 1 : issue + 1 + horizon]
        out[: len(observed)] = observed
        return out
    level = _WETNESS[scenario] if driver.wet else 1 - _WETNESS[scenario]
    for lead, latest in enumerate(issue + 1 + same_season(horizon, per_year)):
        if lead >= per_year:
            out[lead] = out[lead - per_year]
        elif latest >= 0:
            out[lead] = _quantile(series[latest % per_year : latest + 1 : per_year], level)
    return out


def _quantile(years: Floats, level: float) -> Floats:
    """As np.nanquantile along the first axis, which would loop over pixels in Python."""
    ranked, place = np.sort(years, 0), level * np.maximum(np.isfinite(years).sum(0, keepdims=True) - 1, 0)
    below, above = (np.take_along_axis(ranked, edge(place).astype(np.intp), 0) for edge in (np.floor, np.ceil))
    return np.asarray((below + (above - below) * (place % 1))[0], np.float32)
