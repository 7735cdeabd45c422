"""A fully connected network that classifies each pixel alone."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import cross_entropy

from covercube.classify.models.base import Course, Fitted, scaled, scaling
from covercube.learn.files import ModelFile
from covercube.learn.inference import load_network, predicting, to_array
from covercube.learn.training import Arrays, Lesson, Schedule, feed, train

_FEWEST_BATCHES = 100  # in an epoch: a small sample is gone through several times
_PIXELS_AT_ONCE = 4096
_TIE_BREAK = 1e-4


def build(design: Mapping[str, Any]) -> nn.Sequential:
    """(pixel, feature) to (pixel, class) logits."""
    widths = [len(design["mean"]), *design["layers"]]
    hidden = (
        layer
        for before, after in pairwise(widths)
        for layer in (nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU(inplace=True))
    )
    return nn.Sequential(*hidden, nn.Dropout(design["dropout"]), nn.Linear(widths[-1], design["outputs"]))


def fit(course: Course) -> Fitted:
    settings, classes = course.settings.dnn, course.training.classes
    design = {"layers": settings.layers, "dropout": settings.dropout, "outputs": course.outputs}
    design |= scaling(course.training.values)
    values, held = (np.ascontiguousarray(scaled(one.values, design).T) for one in (course.training, course.validation))
    size = min(settings.batch, len(classes))

    def batches(_: int, rng: np.random.Generator) -> Iterator[Arrays]:
        for _ in range(-(-_FEWEST_BATCHES * size // len(classes))):
            for chosen in np.array_split(rng.permutation(len(classes)), len(classes) // size):
                yield {"values": values[chosen], "classes": classes[chosen]}

    def validate(network: nn.Sequential) -> float:
        """The error rate. Of equal ones, the lower loss wins."""
        cuts = (slice(first, first + _PIXELS_AT_ONCE) for first in range(0, len(held), _PIXELS_AT_ONCE))
        logits = torch.cat(
            [network(b["values"]).float().cpu() for b in feed(({"values": held[c]} for c in cuts), network)]
        )
        truth = torch.from_numpy(course.validation.classes)
        return float((logits.argmax(1) != truth).float().mean() + _TIE_BREAK * cross_entropy(logits, truth))

    lesson = Lesson(
        partial(build, design),
        partial(torch.optim.Adam, lr=settings.rate, fused=True),
        batches,
        lambda network, batch: cross_entropy(network(batch["values"]), batch["classes"]),
        validate,
    )
    schedule = Schedule(
        settings.epochs, plateau=settings.plateau, plateau_factor=0.1, seed=course.settings.seed, threads=course.threads
    )
    trained = train(lesson, schedule, course.checkpoint)
    return Fitted(trained.weights, design, trained.summary)


def predict(model: ModelFile, values: NDArray[np.float32]) -> NDArray[Any]:
    network, rows = load_network(model, _saved), scaled(values, model.description["design"]).T
    with predicting(network, exact=True) as tensor:
        return to_array(torch.cat([network(part).softmax(1) for part in tensor(rows).split(_PIXELS_AT_ONCE)])).T


def _saved(description: Mapping[str, Any]) -> nn.Sequential:
    return build(description["design"])
