"""Trains and runs the networks that correct the blend, and widen or narrow its spread."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from covercube.forecast.card import Card
from covercube.forecast.distribution import laplace_loss
from covercube.forecast.models import Course
from covercube.forecast.models.default.features import MEMBERS, sizes
from covercube.forecast.networks.committee import Committee
from covercube.forecast.record import Floats
from covercube.learn.files import ModelFile
from covercube.learn.inference import load_network, predicting, to_array
from covercube.learn.training import Arrays, Batch, Lesson, Schedule, Trained, feed, train

_STEPS = 60  # an epoch
_VALIDATION_CASES = 8192


def adjustments(committee: Committee, inputs: Sequence[Floats]) -> list[Floats]:
    """Each member's correction and widening, as (lead, member, pixel)."""
    with predicting(committee, exact=True) as tensor:
        return [to_array(output) for output in committee(*map(tensor, inputs))]


def load_committee(model: ModelFile, index: int) -> Committee:
    return load_network(model, _build, prefix=f"{index}.", cpu=True)


def train_committee(
    course: Course, index: int, inputs: Sequence[Floats], residuals: Floats, spread: Floats, fold: NDArray[np.intp]
) -> Trained[Committee]:
    """`residuals` are each member's, as (lead, member, case), and `fold` is the member that must not see each case."""
    settings, unseen = course.section.training, fold == np.arange(MEMBERS)[:, None]
    weight = np.isfinite(residuals) / np.arange(1, len(residuals) + 1, dtype=np.float32)[:, None, None] ** 2
    arrays = dict(zip(("series", "traits", "terms"), inputs, strict=True))
    arrays |= {"residual": np.nan_to_num(residuals), "spread": spread[:, None]}
    learning, held_out = ({**arrays, "weight": weight * part} for part in (~unseen, unseen))
    held_out = {name: values[..., :_VALIDATION_CASES].copy() for name, values in held_out.items()}

    def batches(_: int, rng: np.random.Generator) -> Iterator[Arrays]:
        for chosen in rng.integers(len(fold), size=(_STEPS, settings.batch or 512)):
            yield {name: values.take(chosen, -1) for name, values in learning.items()}

    def validate(network: Committee) -> float:
        return sum(float(_loss(network, batch, trust=0.5)) for batch in feed([held_out], network))

    lesson = Lesson(
        lambda: _committee(course.card).drawn(),
        partial(torch.optim.AdamW, lr=settings.learning_rate or 0.005, weight_decay=0.1, fused=True),
        batches,
        _loss,
        validate,
    )
    schedule = Schedule(settings.epochs or 8, settings.patience or 2, seed=course.section.seed, threads=1)
    return train(lesson, schedule, course.checkpoints / f"target-{index}")


def _committee(card: Card) -> Committee:
    return Committee(card.horizon, **sizes(card), members=MEMBERS)


def _build(description: Mapping[str, Any]) -> Committee:
    return _committee(Card.model_validate(description))


def _loss(network: Committee, batch: Batch, trust: float = 1) -> Tensor:
    with torch.autocast(batch["terms"].device.type, enabled=False):  # too small to gain from bfloat16
        correction, widening = network(batch["series"], batch["traits"], batch["terms"])
    error = batch["residual"] - trust * correction
    losses: Tensor = error.abs() + 0.3 * laplace_loss(error.detach() / batch["spread"], trust * widening)
    return (losses * batch["weight"]).mean()
