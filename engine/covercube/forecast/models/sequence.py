"""Trains and applies ConvLSTM and PredRNN, following the ground cover paper."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import huber_loss

from covercube.core.grid import Window
from covercube.forecast.card import Card
from covercube.forecast.models import Course, Fitted, Prediction, Request
from covercube.forecast.models.images import Lessons, held_out_errors, mosaic, nothing_to_validate, schedule
from covercube.forecast.networks.recurrent import ConvLSTM, PredRNN, Recurrent
from covercube.forecast.record import Floats
from covercube.forecast.scenarios import future
from covercube.forecast.section import Network, Scenario, Search
from covercube.kernels.similarity import structural_similarity
from covercube.learn.inference import load_network, predicting, to_array
from covercube.learn.tiling import Patches
from covercube.learn.training import Arrays, Lesson, Trained, feed, train

_PATIENCE = {"convlstm": 100, "predrnn": 10}
_SAMPLING_EPOCHS = 10


def fit(course: Course) -> Fitted:
    card, section = course.card, course.section
    size, trials = _search(course, section.search) if section.search else (section.network, [])
    min_valid, length = section.training.min_valid, card.context + card.horizon
    if card.split.validation:
        parts = ((card.split.train, 2 / 3), (card.split.validation, 1 / 3))
        lessons = Lessons(
            *(course.windows(sites, range(course.periods), length, min_valid, share) for sites, share in parts)
        )
    else:
        lessons = Lessons.in_time(course, card.split.train, card.horizon, min_valid)
    trained = _train(course, size, lessons, "network")
    errors = held_out_errors(_unforeseen(trained.network, course, lessons), section.seed)
    return Fitted(trained.weights, errors, {**trained.summary, "search": trials}, size)


def _unforeseen(network: Recurrent, course: Course, lessons: Lessons) -> Iterator[tuple[Floats, Floats]]:
    """Forecasts and truths of the validation windows, with drivers no better known than in a real forecast."""
    card, shape = course.card, lessons.validation.shape
    for batch in lessons.validation.batches(course.section.training.batch or 4):
        windows = batch["values"]
        for index, layer in enumerate(card.drivers, len(card.targets)):
            series = windows[:, :, index].swapaxes(0, 1)
            series[card.context :] = future(series, card.context - 1, card.horizon, card.per_year, layer, "median")
        yield _roll(network, card, shape, windows, ()), windows[:, card.context :, : len(card.targets)]


def _search(course: Course, search: Search) -> tuple[Network, list[dict[str, Any]]]:
    """The best of some random sizes, each trained on one site split in time. A finished trial is not run again."""
    sizes, card = list(product(search.layers, search.filters, search.kernel)), course.card
    site = max(card.split.train, key=lambda site: site.size)
    lessons, trials = Lessons.in_time(course, [site], card.horizon, course.section.training.min_valid), []
    for index in np.random.default_rng(course.section.seed).permutation(len(sizes))[: search.trials]:
        trial = dict(zip(("layers", "filters", "kernel"), sizes[index], strict=True))
        result = course.checkpoints / f"trial-{index}.json"
        if not result.exists():
            size = course.section.network.model_copy(update=trial)
            result.write(json.dumps(_train(course, size, lessons, f"trial-{index}").score).encode())
        trials.append((json.loads(result.read() or b""), trial))
    best = min(trials, key=lambda pair: pair[0])[1]
    return course.section.network.model_copy(update=best), [{**trial, "validation": score} for score, trial in trials]


def _network(card: Card, size: Network) -> Recurrent:
    network = {"convlstm": ConvLSTM, "predrnn": PredRNN}[card.model]
    built: Recurrent = network(
        len(card.targets), len(card.drivers), size.layers, size.filters, size.kernel, size.batch_norm
    )
    built.scaling, built.usual = torch.from_numpy(card.scaling()), torch.tensor([layer.mean for layer in card.drivers])
    return built


def _train(course: Course, size: Network, lessons: Lessons, name: str) -> Trained[Recurrent]:
    card, settings = course.card, course.section.training

    def batches(epoch: int, rng: np.random.Generator) -> Iterator[Arrays]:
        chances = sampling(card.context, card.horizon, epoch / _SAMPLING_EPOCHS if card.model == "predrnn" else 1)
        for batch in lessons.train.batches(settings.batch or 4, rng):
            yield {"values": batch["values"], "shown": rng.random((len(batch["values"]), len(chances))) < chances}

    lesson = Lesson(
        partial(_network, card, size),
        partial(torch.optim.AdamW, lr=settings.learning_rate or 1e-4, fused=True),
        batches,
        lambda network, batch: network.loss(batch["values"], batch["shown"]),
        lambda network: validation_loss(_rollouts(network, course, lessons)),
    )
    return train(lesson, schedule(course, 500, _PATIENCE[card.model]), course.checkpoints / name)


def sampling(context: int, horizon: int, progress: float) -> NDArray[np.float64]:
    """The chance that each period of a window is shown to the network, rather than its own prediction.

    This is reverse scheduled sampling. Both parts start at a half; by a `progress` of 1 the whole context is shown
    and none of the horizon, as in a real forecast.
    """
    hidden = max(0.0, 1 - progress) / 2
    return np.array([1] + [1 - hidden] * (context - 1) + [hidden] * horizon)


def _shown(windows: Tensor, context: int) -> Tensor:
    return (torch.arange(windows.shape[1], device=windows.device) < context).expand(windows.shape[:2])


def _rollouts(network: Recurrent, course: Course, lessons: Lessons) -> Iterator[tuple[Tensor, Tensor]]:
    """Scaled predictions and truths for periods 1 onward of the validation windows."""
    for batch in feed(lessons.validation.batches(course.section.training.batch or 4), network):
        window = network.scaled(batch["values"])
        yield network(window, _shown(window, course.card.context))[0], window[:, 1:, : network.targets]


def validation_loss(pairs: Iterator[tuple[Tensor, Tensor]]) -> float:
    """The harmonic mean of MSE, Huber loss and 1 - SSIM over the observed pixels. Tiny images have no SSIM."""
    square = huber = similarity = pixels = windows = 0.0
    for predicted, truth in pairs:
        seen = ~truth.isnan()
        square += float((predicted - truth)[seen].square().sum())
        huber += float(huber_loss(predicted[seen], truth[seen], reduction="sum"))
        pixels += int(seen.sum())
        for first, second in zip(
            *(to_array(part.flatten(0, 2).contiguous()) for part in (predicted, truth)), strict=True
        ):
            total, count = structural_similarity(first, second, 1.0)
            similarity, windows = similarity + total, windows + count
    if not pixels:
        raise nothing_to_validate()
    losses = [square / pixels, huber / pixels, *([1 - similarity / windows] if windows else [])]
    return len(losses) / sum(1 / max(loss, 1e-12) for loss in losses)


def _build(description: Mapping[str, Any]) -> Recurrent:
    card = Card.model_validate(description)
    return _network(card, card.network or Network())


def predict(request: Request) -> Iterator[Prediction]:
    """The forecast itself takes the drivers to stay at their medians."""
    card, network = Card.of(request.model), load_network(request.model, _build)
    patches = Patches(request.record.grid.shape, card.site_size, card.site_size // 2)
    reach, steps = patches.reach(request.window), range(request.issues[-1] + 1 + request.horizon)
    inside, known = reach & request.record.grid.window, request.issues[-1] + 1
    history = steps if "observed" in request.scenarios else steps[:known]
    drivers = [request.record.read(layer.name, history, inside) for layer in card.drivers]
    for issue in request.issues:
        context = range(issue + 1 - card.context, issue + 1)
        window = np.full((card.context + request.horizon, len(card.layers), *reach.shape), np.nan, np.float32)
        for index, layer in enumerate(card.layers):
            window[: card.context, index] = request.record.read(layer.name, context, reach)
        observed = np.asarray(np.isfinite(window[:, : len(card.targets)]).any((0, 1)))
        wanted = {patch for patch in patches.covering(request.window) if observed[patch.inside(reach)].any()}
        roll, mosaics = partial(_roll, network, card, inside.shape), {}
        for scenario in dict.fromkeys(("median", *request.scenarios)):
            for index, (layer, series) in enumerate(zip(card.drivers, drivers, strict=True), len(card.targets)):
                part = window[:, index][inside.inside(reach)]
                part[card.context :] = future(series, issue, request.horizon, card.per_year, layer, scenario)
            mosaics[scenario] = mosaic(request, patches, roll, window, wanted.__contains__, len(card.targets))
        scenarios: dict[Scenario, Floats] = {scenario: mosaics[scenario] for scenario in request.scenarios}
        yield Prediction(mosaics["median"], np.ones_like(mosaics["median"]), scenarios)


def _roll(network: Recurrent, card: Card, shape: tuple[int, int], windows: Floats, _: Sequence[Window]) -> Floats:
    """Only the part of a patch that lies on the grid goes through the network."""
    out = np.zeros((len(windows), windows.shape[1] - card.context, network.targets, *windows.shape[-2:]), np.float32)
    with predicting(network) as tensor:
        window = network.scaled(tensor(windows[..., : shape[0], : shape[1]]))
        predictions = network(window, _shown(window, card.context))[0][:, card.context - 1 :]
        out[..., : shape[0], : shape[1]] = to_array(network.unscaled(predictions))
    return out
