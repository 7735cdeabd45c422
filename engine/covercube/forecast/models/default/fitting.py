"""Fits the default model for each target: a blend of simple forecasts, then networks that adjust the blend.

Pixels share their weather, so a record holds only as many independent cases as it has periods. Every choice is
therefore made by cross-validation over whole years, and every gain must stand out across periods.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from covercube.core.errors import InputError
from covercube.forecast.baselines import least_absolute
from covercube.forecast.distribution import laplace_loss
from covercube.forecast.models import Course, Fitted
from covercube.forecast.models.default import features as feature
from covercube.forecast.models.default.blend import Blend
from covercube.forecast.models.default.features import MEMBERS
from covercube.forecast.record import Floats
from covercube.kernels.climatology import ANOMALY, SCORE

_CASES = 24_000
_PART = 128  # pixels whose neighbours' statistics are held at once
_NETWORK_CASES, _NETWORK_PERIODS = 1000, 16  # with fewer, a network's gain in cross-validation is too often luck
_SLOW_TERMS = "flatter cycle", "last year"  # these take a year, not a period, to give a new case
_LATER_PULL, _SLOW_PULL = 6, 8  # how many times harder the later leads' weights, and the slow terms', are drawn
_STANDARD_ERRORS = 1.5
_TRUSTS = np.array([0, 0.25, 0.5, 0.75], np.float32)


@dataclass(frozen=True)
class _Cases:
    """Past forecasts to learn from. `outcome` is the departure from the base that followed, as (lead, case).

    `fold` is the member that does not see the case.
    """

    inputs: feature.Features
    outcome: Floats
    futures: Floats
    issue: NDArray[np.intp]
    fold: NDArray[np.intp]
    unit: float

    def held_out(self, by_member: Floats) -> Floats:
        """From (lead, member, case) to the answer of the member that did not see the case."""
        return np.take_along_axis(by_member, self.fold[None, None], 1)[:, 0]


def fit(course: Course) -> Fitted:
    fitted = [_fit_target(course, index) for index in range(len(course.card.targets))]
    return Fitted(
        {f"{index}.{name}": array for index, each in enumerate(fitted) for name, array in each.weights.items()},
        [each.errors[0] for each in fitted],
        {target.name: each.training for target, each in zip(course.card.targets, fitted, strict=True)},
    )


def _fit_target(course: Course, index: int) -> Fitted:
    cases = _draw_cases(course, index)
    blend = np.stack([_fit_blend(cases, lead, damping) for lead, damping in enumerate(course.card.damping[index])])
    residuals = cases.outcome[:, None] - blend @ cases.inputs.terms
    error = cases.held_out(residuals)
    spread_weights = np.stack([_fit_spread(*lead) for lead in zip(cases.inputs.spreads, error, strict=True)])[:, None]
    spread = (spread_weights @ cases.inputs.spreads)[:, 0]

    trust, weights, training = np.zeros((2, len(blend), 1), np.float32), {}, {}
    issues = cases.issue[np.isfinite(error[0])]
    if len(issues) >= _NETWORK_CASES and len(set(issues)) >= max(_NETWORK_PERIODS, MEMBERS * course.card.per_year):
        from covercube.forecast.models.default.adjusting import adjustments, train_committee

        inputs, shares = cases.inputs.for_network(course.card.targets[index]), _TRUSTS[:, None, None]
        trained = train_committee(course, index, inputs, residuals, spread, cases.fold)
        correction, widening = map(cases.held_out, adjustments(trained.network, inputs))
        # Later leads' outcomes overlap the years that a member saw, which flatters its corrections to them.
        trust[0, 0] = _supported(abs(error - shares * correction), cases.issue)[0]
        error = error - trust[0] * correction
        trust[1] = _supported(laplace_loss(error / spread, shares * widening), cases.issue)
        spread, weights, training = spread * np.exp(trust[1] * widening), trained.weights, trained.summary

    response = np.stack([_fit_response(*lead) for lead in zip(cases.futures, error / spread, strict=True)])[:, None]
    fitted = Blend(blend, spread_weights, trust, response, np.array(cases.unit, np.float32))
    return Fitted(weights | fitted._asdict(), [error / spread], {**training, "trust": trust[0, :, 0]})


def _draw_cases(course: Course, index: int) -> _Cases:
    card, horizon, target = course.card, course.card.horizon, course.card.targets[index]
    observed, memory = course.sample[index, :, 1, 1::3], feature.memory(card)
    parts = np.split(course.sample, range(3 * _PART, course.sample.shape[-1], 3 * _PART), -1)
    summaries = (feature.summarise(card, part[index], part[len(card.targets) :], 1 - memory) for part in parts)
    summary = np.concatenate([each[:, :, 1, 1::3].copy() for each in summaries], -1)
    sizes = abs(summary[ANOMALY][np.isfinite(summary[SCORE])])
    unit = float(sizes.mean()) if sizes.any() else target.span / 100

    # The first years' climatology is too rough to learn from, unless they are all that there is.
    known = np.logical_or.accumulate(np.isfinite(observed))
    first = min(int(known.any(1).argmax()) + 2 * card.per_year, course.periods - horizon - MEMBERS + 1) - 1
    issue, pixel = np.nonzero(known[first:-1])
    chosen = np.random.default_rng(course.section.seed).permutation(len(issue))[:_CASES]
    issue, pixel = issue[chosen] + first, pixel[chosen]

    inputs = feature.Features(card, unit, summary[:, issue + np.arange(memory)[:, None], pixel], horizon)
    later = issue + np.arange(1, horizon + 1)[:, None]
    outcome = (np.pad(observed, ((0, horizon), (0, 0)), constant_values=np.nan)[later, pixel] - inputs.base) / unit
    if (lacking := np.flatnonzero(~np.isfinite(outcome).any(1))).size:
        raise InputError(
            f"forecast: '{target.name}' has too few values before the test periods to learn lead {lacking[0] + 1}. "
            "Start earlier, shorten `horizon`, or loosen that layer's mask."
        )
    scores = np.pad(feature.summarised_scores(summary)[:, memory - 1 :], ((0, 0), (0, horizon), (0, 0)))
    return _Cases(inputs, outcome, feature.futures(scores[:, later, pixel]), issue, _folds(issue, card.per_year), unit)


def _folds(issue: NDArray[np.intp], per_year: int) -> NDArray[np.intp]:
    """Whole years go to the members in turn; in a short record, shorter runs of periods do."""
    periods, rank = np.unique(issue, return_inverse=True)
    return rank // max(1, min(per_year, len(periods) // MEMBERS)) % MEMBERS


def _fit_blend(cases: _Cases, lead: int, damping: float) -> Floats:
    """Each member's weights as (member, term), drawn toward the damped anomaly and the mixture.

    Errors count in spreads, so that the most variable pixels and seasons do not decide for all.
    """
    known = np.isfinite(cases.outcome[lead])
    spread, fold = cases.inputs.spreads[lead, 0, known], cases.fold[known]
    weight = spread.mean() / spread
    terms, outcome = cases.inputs.terms[lead][:, known] * weight, cases.outcome[lead, known] * weight
    prior = np.zeros(len(terms), np.float32)
    prior[[feature.BLEND.index("anomaly"), feature.BLEND.index("mixture")]] = damping / (4 if lead else 2), 1 / 2
    periods, pull = len(np.unique(cases.issue[known])), np.full_like(prior, _LATER_PULL if lead else 1)
    pull[[feature.BLEND.index(name) for name in _SLOW_TERMS]] = _SLOW_PULL
    # The prior counts as 17 periods beside a record of 10, and 5 beside one of 50.
    pull *= (2 + 150 / periods) / periods
    return np.stack([least_absolute(terms[:, fold != k], outcome[fold != k], prior, pull) for k in range(MEMBERS)])


def _fit_spread(predictors: Floats, error: Floats) -> Floats:
    """Weights for the expected size of the error. The last predictor is constant, and keeps it above 0."""
    from scipy.optimize import nnls

    known = np.isfinite(error)
    scale = predictors[:, known].sum(0)
    weights = nnls((predictors[:, known] / scale).T, abs(error[known]) / scale)[0]
    weights[-1] = max(weights[-1], 0.01)
    return np.asarray(weights, np.float32)


def _fit_response(futures: Floats, error: Floats) -> Floats:
    known = np.isfinite(error)
    prior = np.zeros(len(futures), np.float32)
    return least_absolute(futures[:, known], error[known], prior, prior + 0.05)


def _supported(losses: Floats, issue: NDArray[np.intp]) -> Floats:
    """The best of the trusts for each lead, as (lead, 1), from losses as (trust, lead, case).

    It is 0 unless its gain over no trust is clear of that gain's standard error across periods.
    """
    trust = np.zeros((losses.shape[1], 1), np.float32)
    for lead, gains in enumerate(np.nan_to_num(losses[:1] - losses).swapaxes(0, 1)):
        best = int(gains.sum(1).argmax())
        by_period = np.bincount(issue, gains[best])[np.unique(issue)]
        if by_period.mean() > _STANDARD_ERRORS * by_period.std() / np.sqrt(len(by_period)):
            trust[lead] = _TRUSTS[best]
    return trust
