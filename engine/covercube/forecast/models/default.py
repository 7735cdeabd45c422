"""The default model: a blend of simple forecasts, adjusted by a small recurrent network. It works pixel by pixel."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import nn

from covercube.core.grid import Window
from covercube.forecast.baselines import Floats
from covercube.forecast.card import Card, Layer
from covercube.forecast.models import Course, Fitted, Prediction, Request
from covercube.forecast.models import features as feature
from covercube.forecast.networks.committee import Committee
from covercube.forecast.scenarios import future
from covercube.forecast.section import Scenario
from covercube.learn.inference import load_network, predicting, to_array

_BATCH = 2048  # every batch is this wide, so that a pixel's rounding does not depend on its tile
_CELL = 512  # a pixel's neighbours stop at these squares of the grid; across them, a task would decode nine chunks


def fit(course: Course) -> Fitted:
    from covercube.forecast.models.default_fit import fit_target

    weights, errors, training = {}, [], {}
    for index, target in enumerate(course.card.targets):
        trained, held_out = fit_target(course, index)
        weights.update({f"{index}.{name}": array for name, array in trained.weights.items()})
        errors.append(held_out)
        training[target.name] = {**trained.summary, "trust": trained.weights["trust"][0, :, 0]}
    return Fitted(weights, errors, training)


def _build(description: Mapping[str, Any]) -> nn.ModuleList:
    card = Card.model_validate(description)
    return nn.ModuleList(Committee(card.horizon, **feature.sizes(card)) for _ in card.targets)


def predict(request: Request) -> Iterator[Prediction]:
    card, window = Card.of(request.model), request.window
    committees: Any = load_network(request.model, _build)
    memory = feature.memory(card)
    first = request.issues[0] + 1 - memory
    summaries = [_summary(request, card, target, first) for target in card.targets]
    steps = range(request.issues[-1] + 1 + request.horizon * ("observed" in request.scenarios))
    drivers = [request.record.read(layer.name, steps, window) for layer in card.drivers if request.scenarios]
    for issue in request.issues:
        recent = slice(issue + 1 - first - memory, issue + 1 - first)
        futures = [_futures(card, drivers, issue, request.horizon, scenario) for scenario in request.scenarios]
        outputs = np.empty((2 + len(futures), len(card.targets), request.horizon, window.size), np.float32)
        for index, target in enumerate(card.targets):
            _forecast(card, target, committees[index], summaries[index][:, recent], futures, outputs[:, index])
        centre, spread, *scenarios = outputs.reshape(*outputs.shape[:3], *window.shape)
        yield Prediction(centre, spread, dict(zip(request.scenarios, scenarios, strict=True)))


def _summary(request: Request, card: Card, target: Layer, first: int) -> Floats:
    """A target's summary over the window, as (statistic, period, pixel)."""
    window, steps, parts = request.window, range(request.issues[-1] + 1), []
    for cell in window.cells(_CELL, _CELL):
        reach = window.pad(1) & cell & request.record.grid.window
        drivers = (request.record.read(layer.name, steps, reach) for layer in card.drivers)
        summary = feature.summarise(card, request.record.read(target.name, steps, reach), drivers, first)
        parts.append((cell & window, summary[(cell & window).inside(reach)]))
    return _joined(parts, window).reshape(*summary.shape[:2], window.size)


def _joined(parts: list[tuple[Window, Floats]], window: Window) -> Floats:
    if len(parts) == 1:
        return parts[0][1]
    whole = np.empty((*parts[0][1].shape[:2], *window.shape), np.float32)
    for part, values in parts:
        whole[part.inside(window)] = values
    return whole


def _futures(card: Card, drivers: list[Floats], issue: int, horizon: int, scenario: Scenario) -> Floats:
    scores = []
    for layer, series in zip(card.drivers, drivers, strict=True):
        extended = np.concatenate([series[: issue + 1], future(series, issue, horizon, card.per_year, layer, scenario)])
        scores.append(feature.driver_scores(extended.reshape(len(extended), -1), card.per_year)[-horizon:])
    return feature.futures(np.stack(scores))


def _forecast(
    card: Card, target: Layer, committee: Committee, summary: Floats, futures: list[Floats], out: Floats
) -> None:
    """Fill `out`, which is (output, lead, pixel), with the centre, the spread and each scenario's centre."""
    (_, horizon, pixels), unit = out.shape, float(committee.unit)
    batch = np.zeros((*summary.shape[:2], _BATCH), np.float32)
    with predicting(committee, exact=True) as tensor:
        for start in range(0, pixels, _BATCH):
            part, count = slice(start, start + _BATCH), min(_BATCH, pixels - start)
            batch[..., :count] = summary[..., part]
            inputs = feature.features(card, target, unit, batch, horizon)
            departure, spread = map(to_array, committee.consensus(*map(tensor, inputs[:4])))
            out[0, :, part] = (inputs.climatology + unit * departure)[:, :count]
            out[1, :, part] = unit * spread[:, :count]
        response = to_array(committee.response[:horizon, 0, :, None])
    for scenario, scores in zip(out[2:], futures, strict=True):
        scenario[:] = out[0] + out[1] * (response * scores).sum(1)
