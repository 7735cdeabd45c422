"""Fits the default model for one target: a blend of simple forecasts, then a network that adjusts the blend.

Pixels share their weather, so a record holds only as many independent cases as it has periods. Every choice is
therefore made by cross-validation over whole years, and every gain must stand out across periods.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import nnls
from torch import Tensor

from covercube.core.errors import InputError
from covercube.forecast.baselines import Floats, least_absolute
from covercube.forecast.models import Course
from covercube.forecast.models import features as feature
from covercube.forecast.networks.committee import MEMBERS, Committee
from covercube.kernels.climatology import ANOMALY, SCORE
from covercube.learn.inference import predicting, to_array
from covercube.learn.training import Arrays, Batch, Lesson, Schedule, Trained, feed, train

_CASES = 24_000
_STEPS = 60  # an epoch
_PULL, _LATER_PULL = 5, 30  # in periods' worth of evidence, for the first lead and the others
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


def fit_target(course: Course, index: int) -> tuple[Trained[Committee], Floats]:
    """The committee, and its held-out errors in spreads as (lead, case)."""
    cases = _draw_cases(course, index)
    terms, spreads = cases.inputs.terms, cases.inputs.spreads
    blend = np.stack([_fit_blend(cases, lead, damping) for lead, damping in enumerate(course.card.damping[index])])
    residuals = cases.outcome[:, None] - blend @ terms
    error = cases.held_out(residuals)
    spread_weights = np.stack([_fit_spread(*lead) for lead in zip(spreads, error, strict=True)])[:, None]
    spread = (spread_weights @ spreads)[:, 0]

    trained = _train(course, index, cases, residuals, spread)
    with predicting(trained.network, exact=True) as tensor:
        outputs = trained.network(*map(tensor, cases.inputs[:3]))
        correction, widening = (cases.held_out(to_array(output)) for output in outputs)
    shares = _TRUSTS[:, None, None]
    trust = _supported(abs(error - shares * correction), cases.issue)
    error = error - trust * correction
    spread_trust = _supported(_laplace(error / spread, shares * widening), cases.issue)
    spread = spread * np.exp(spread_trust * widening)

    response = np.stack([_fit_response(*lead) for lead in zip(cases.futures, error / spread, strict=True)])[:, None]
    fitted = {"blend": blend, "trust": [trust, spread_trust], "spread": spread_weights, "response": response}
    for name, values in {**fitted, "unit": cases.unit}.items():
        trained.network.get_buffer(name).copy_(torch.from_numpy(np.array(values, np.float32)))
    return trained, error / spread


def _draw_cases(course: Course, index: int) -> _Cases:
    card, horizon, target = course.card, course.card.horizon, course.card.targets[index]
    observed, memory = course.sample[index, :, 1, 1::3], feature.memory(card)
    drivers = list(course.sample[len(card.targets) :])
    summary = feature.summarise(card, course.sample[index], drivers, 1 - memory)[:, :, 1, 1::3]
    sizes = abs(summary[ANOMALY][np.isfinite(summary[SCORE])])
    unit = float(sizes.mean()) if sizes.any() else target.span / 100

    # The first years' climatology is too rough to learn from, unless they are all that there is.
    known = np.logical_or.accumulate(np.isfinite(observed))
    first = min(int(known.any(1).argmax()) + 2 * card.per_year, course.periods - horizon - MEMBERS + 1) - 1
    issue, pixel = np.nonzero(known[first:-1])
    chosen = np.random.default_rng(course.section.seed).permutation(len(issue))[:_CASES]
    issue, pixel = issue[chosen] + first, pixel[chosen]

    inputs = feature.features(card, target, unit, summary[:, issue + np.arange(memory)[:, None], pixel], horizon)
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
    """Each member's weights as (member, term), drawn toward the mean of the damped anomaly and the mixture.

    Errors count in spreads, so that the most variable pixels and seasons do not decide for all.
    """
    known = np.isfinite(cases.outcome[lead])
    spread, fold = cases.inputs.spreads[lead, 0, known], cases.fold[known]
    weight = spread.mean() / spread
    terms, outcome = cases.inputs.terms[lead][:, known] * weight, cases.outcome[lead, known] * weight
    prior = np.zeros(len(terms), np.float32)
    prior[[feature.BLEND.index("anomaly"), feature.BLEND.index("mixture")]] = damping / 2, 1 / 2
    pull = (_LATER_PULL if lead else _PULL) / len(np.unique(cases.issue[known]))
    return np.stack([least_absolute(terms[:, fold != k], outcome[fold != k], prior, pull) for k in range(MEMBERS)])


def _fit_spread(predictors: Floats, error: Floats) -> Floats:
    """Weights for the expected size of the error. The last predictor is constant, and keeps it above 0."""
    known = np.isfinite(error)
    scale = predictors[:, known].sum(0)
    weights = nnls((predictors[:, known] / scale).T, abs(error[known]) / scale)[0]
    weights[-1] = max(weights[-1], 0.01)
    return np.asarray(weights, np.float32)


def _fit_response(futures: Floats, error: Floats) -> Floats:
    known = np.isfinite(error)
    return least_absolute(futures[:, known], error[known], np.zeros(len(futures), np.float32), 0.05)


def _laplace(error: Any, widening: Any) -> Any:
    """The negative log-likelihood of errors in spreads, once the spread is multiplied by exp(widening)."""
    return abs(error) * np.e**-widening + widening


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


def _train(course: Course, index: int, cases: _Cases, residuals: Floats, spread: Floats) -> Trained[Committee]:
    settings, leads = course.section.training, course.card.horizon
    unseen = cases.fold == np.arange(MEMBERS)[:, None]
    weight = np.isfinite(residuals) / np.arange(1, leads + 1, dtype=np.float32)[:, None, None] ** 2
    series, traits, terms, *_ = cases.inputs
    arrays = {"series": series, "traits": traits, "terms": terms, "residual": np.nan_to_num(residuals)}
    arrays["spread"] = spread[:, None]
    learning = {**arrays, "weight": weight * ~unseen}
    held_out = {name: values[..., :8192].copy() for name, values in {**arrays, "weight": weight * unseen}.items()}

    def batches(_: int, rng: np.random.Generator) -> Iterator[Arrays]:
        for chosen in rng.integers(len(cases.issue), size=(_STEPS, settings.batch or 512)):
            yield {name: values.take(chosen, -1) for name, values in learning.items()}

    def validate(network: Committee) -> float:
        return sum(float(_loss(network, batch, trust=0.5)) for batch in feed([held_out], network))

    lesson = Lesson(
        partial(Committee, leads, **feature.sizes(course.card)),
        partial(torch.optim.AdamW, lr=settings.learning_rate or 0.005, weight_decay=0.1, fused=True),
        batches,
        _loss,
        validate,
    )
    schedule = Schedule(settings.epochs or 8, settings.patience or 2, seed=course.section.seed, threads=1)
    return train(lesson, schedule, course.checkpoints / f"target-{index}")


def _loss(network: Committee, batch: Batch, trust: float = 1) -> Tensor:
    with torch.autocast(batch["terms"].device.type, enabled=False):  # too small to gain from bfloat16
        correction, widening = network(batch["series"], batch["traits"], batch["terms"])
    error = batch["residual"] - trust * correction
    losses: Tensor = error.abs() + 0.3 * _laplace(error.detach() / batch["spread"], trust * widening)
    return (losses * batch["weight"]).mean()
