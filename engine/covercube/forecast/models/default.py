"""The default model: a blend of simple forecasts, adjusted by a small recurrent network. It works pixel by pixel."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import nn

from covercube.forecast.baselines import Floats
from covercube.forecast.card import Card, Layer
from covercube.forecast.models import Course, Fitted, Prediction, Request
from covercube.forecast.models import features as feature
from covercube.forecast.networks.committee import Committee
from covercube.forecast.scenarios import future
from covercube.forecast.section import Scenario
from covercube.learn.inference import load_network, predicting, to_array

_BATCH = 4096  # every batch is this wide, so that a pixel's rounding does not depend on its tile
_STRIP = 4 * _BATCH  # pixels whose statistics are held at once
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
    shape = len(request.issues), 2 + len(request.scenarios), len(card.targets), request.horizon
    outputs = np.full((*shape, *window.shape), np.nan, np.float32)
    steps = range(request.issues[-1] + 1 + request.horizon * ("observed" in request.scenarios))
    recent = slice(max(0, request.issues[0] + 1 - card.context), request.issues[-1] + 1)
    for cell in window.cells(_CELL, _CELL):
        reach, part = window.pad(1) & cell & request.record.grid.window, window & cell
        series = [request.record.read(layer.name, steps, reach) for layer in card.layers]
        for strip in (rows & part for rows in part.cells(max(1, _STRIP // part.width), _CELL)):
            if all(np.isnan(target[recent][strip.inside(reach)]).all() for target in series[: len(card.targets)]):
                continue
            halo = strip.pad(1) & reach
            forecasts = _forecast_strip(
                request, card, [each[halo.inside(reach)] for each in series], strip.inside(halo)
            )
            outputs[strip.inside(window)] = forecasts.reshape(*shape, *strip.shape)
    for centre, spread, *scenarios in outputs:
        yield Prediction(centre, spread, dict(zip(request.scenarios, scenarios, strict=True)))


def _forecast_strip(request: Request, card: Card, series: list[Floats], inner: Any) -> Floats:
    """From each layer's (period, y, x) series to (issue, output, target, lead, pixel) for the `inner` pixels."""
    committees: Any = load_network(request.model, _build, cpu=True)
    issues, horizon, memory, drivers = (
        request.issues,
        request.horizon,
        feature.memory(card),
        series[len(card.targets) :],
    )
    first, known, pixels = issues[0] + 1 - memory, issues[-1] + 1, series[0][0][inner].size
    out = np.empty((len(issues), 2 + len(request.scenarios), len(card.targets), horizon, pixels), np.float32)
    for index, target in enumerate(card.targets):
        summary = feature.summarise(card, series[index][:known], [driver[:known] for driver in drivers], first)[inner]
        summary = summary.reshape(*summary.shape[:2], pixels)
        for issue, forecast in zip(issues, out[:, :, index], strict=True):
            futures = [_futures(card, [d[inner] for d in drivers], issue, horizon, s) for s in request.scenarios]
            recent = summary[:, issue + 1 - first - memory : issue + 1 - first]
            _forecast(card, target, committees[index], recent, futures, forecast)
    return out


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
            out[0, :, part] = (inputs.base + unit * departure)[:, :count]
            out[1, :, part] = unit * spread[:, :count]
        response = to_array(committee.response[:horizon, 0, :, None])
    for scenario, scores in zip(out[2:], futures, strict=True):
        scenario[:] = out[0] + out[1] * (response * scores).sum(1)
