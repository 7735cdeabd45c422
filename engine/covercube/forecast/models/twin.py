"""Trains and applies the forest twin of Jiang et al."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from covercube.core.grid import Window
from covercube.forecast.card import Card
from covercube.forecast.models import Course, Fitted, Prediction, Request
from covercube.forecast.models.images import Lessons, held_out_errors, mosaic, schedule
from covercube.forecast.networks.twin import Twin
from covercube.forecast.record import Floats
from covercube.forecast.section import Network
from covercube.forecast.split import twin_blocks
from covercube.learn.inference import load_network, predicting, to_array
from covercube.learn.training import Arrays, Lesson, feed, train
from covercube.learn.windows import Windows


def fit(course: Course) -> Fitted:
    card, section, context = course.card, course.section, course.card.context
    size = section.network.model_copy(update={} if "layers" in section.network.model_fields_set else {"layers": 1})
    lessons, scaling = Lessons.in_time(course, card.split.train, 1, min_valid=0), _block_scaling(course)

    def batches(windows: Windows, rng: np.random.Generator | None = None) -> Iterator[Arrays]:
        for batch in windows.batches(section.training.batch or 16, rng):
            short = [(0, card.site_size - length) for length in windows.shape]  # on a grid smaller than a block
            yield {
                "values": np.pad(batch["values"], [(0, 0)] * 3 + short, constant_values=np.nan),
                "block": batch["place"],
            }

    def network() -> Twin:
        twin = _network(card, size)
        twin.scaling = torch.from_numpy(scaling)
        return twin

    def validate(twin: Twin) -> float:
        held_out = feed(batches(lessons.validation), twin)
        return sum(float(twin.loss(batch["values"][:, : context + 1], batch["block"])) for batch in held_out)

    lesson = Lesson(
        network,
        partial(torch.optim.AdamW, lr=section.training.learning_rate or 1e-3, fused=True),
        lambda _, rng: batches(lessons.train, rng),
        lambda twin, batch: twin.loss(batch["values"], batch["block"]),
        validate,
    )
    trained = train(lesson, schedule(course, 300, 20), course.checkpoints / f"layers-{size.layers}")
    pairs = (
        (
            _forecast(trained.network, card.horizon, batch["values"][:, :context], batch["block"]),
            batch["values"][:, context:],
        )
        for batch in batches(lessons.validation)
    )
    return Fitted(trained.weights, held_out_errors(pairs, section.seed), trained.summary, size)


def _block_scaling(course: Course) -> Floats:
    """Each block's minimum and span for each band over the training periods, as (block, 2, band)."""
    blocks, whole = course.card.split.train, course.card.scaling()
    scaling = np.tile(whole, (len(blocks), 1, 1))
    for batch in course.windows(blocks, range(course.periods), course.periods, 0, 1).batches(1):
        minimum, maximum = (extreme.reduce(batch["values"][0], (0, 2, 3)) for extreme in (np.fmin, np.fmax))
        scaling[batch["place"][0]] = np.where(maximum > minimum, [minimum, maximum - minimum], whole)
    return scaling


def _network(card: Card, size: Network) -> Twin:
    return Twin(len(card.targets), len(card.split.train), card.site_size, size.layers, size.filters, size.kernel)


def _build(description: Mapping[str, Any]) -> Twin:
    card = Card.model_validate(description)
    return _network(card, card.network or Network())


def _forecast(twin: Twin, horizon: int, windows: Floats, blocks: Any) -> Floats:
    with predicting(twin) as tensor:
        return to_array(twin.forecast(tensor(windows), tensor(np.array(blocks)), horizon))


def predict(request: Request) -> Iterator[Prediction]:
    card, twin = Card.of(request.model), load_network(request.model, _build)
    blocks = twin_blocks(request.record.grid.shape, card.site_size)
    numbers, reach = {block: number for number, block in enumerate(card.split.train)}, blocks.reach(request.window)

    def forecast(windows: Floats, places: Sequence[Window]) -> Floats:
        return _forecast(twin, request.horizon, windows, [numbers[place] for place in places])

    for issue in request.issues:
        context = range(issue + 1 - card.context, issue + 1)
        window = np.stack([request.record.read(target.name, context, reach) for target in card.targets], 1)
        centre = mosaic(request, blocks, forecast, window, numbers.__contains__, len(card.targets))
        yield Prediction(centre, np.ones_like(centre))
