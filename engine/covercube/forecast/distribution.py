"""Turns a median and a spread into quantiles and probabilities, by the errors made on held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covercube.forecast.record import Floats

QUANTILES = {"q05": 0.05, "q25": 0.25, "q75": 0.75, "q95": 0.95}

LEVELS = np.array([0.001, 0.005, 0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99, 0.995, 0.999])
"""The levels at which a model's card holds its errors."""


def calibrate(errors: Floats) -> list[float]:
    """The quantiles of held-out errors at LEVELS, moved so that the forecast stays the median."""
    errors = errors[np.isfinite(errors)].astype(np.float64)
    quantiles = np.quantile(errors, LEVELS, method="weibull") - np.median(errors)
    return list((quantiles + 1e-6 * (LEVELS - 0.5)).tolist())  # strictly rising, so that it can be inverted


def laplace_loss(error: Any, widening: Any) -> Any:
    """The negative log-likelihood of errors in spreads, once the spread is multiplied by exp(widening)."""
    return abs(error) * np.e**-widening + widening


@dataclass(frozen=True)
class Distribution:
    """A forecast over (lead, y, x). Whatever would fall outside `limits` is held at them."""

    centre: Floats
    spread: Floats
    errors: Sequence[Sequence[float]]
    limits: tuple[Any, Any]

    def quantile(self, level: float) -> Floats:
        steps = np.array([np.interp(level, LEVELS, errors) for errors in self.errors], np.float32)
        values = self.spread * steps[:, None, None]
        values += self.centre
        return np.clip(values, *self.limits, out=values)

    def below(self, threshold: float) -> Floats:
        """The probability of a value under the threshold."""
        distances = (np.float32(threshold) - self.centre) / self.spread
        chances = [np.interp(lead, errors, LEVELS) for lead, errors in zip(distances, self.errors, strict=True)]
        return np.array(chances, np.float32)
