"""What is fitted for one target, other than the network."""

from typing import NamedTuple

from covercube.forecast.record import Floats


class Blend(NamedTuple):
    """A model file holds each field as `<the target's number>.<field>`."""

    blend: Floats
    """Each member's weights for the terms, as (lead, member, term)."""
    spread: Floats
    """The weights of the spread's predictors, as (lead, 1, predictor)."""
    trust: Floats
    """How much of the network's correction, and of its widening, validation supports, as (2, lead, 1)."""
    response: Floats
    """The effect of future drivers, as (lead, 1, feature)."""
    unit: Floats
    """The usual size of an anomaly."""
