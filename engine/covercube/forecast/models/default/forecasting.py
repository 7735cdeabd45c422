"""Applies the default model to a window, a strip of pixels at a time."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from covercube.forecast.card import Card
from covercube.forecast.models import Prediction, Request
from covercube.forecast.models.default import features as feature
from covercube.forecast.models.default.blend import Blend
from covercube.forecast.record import Floats
from covercube.forecast.scenarios import future
from covercube.forecast.section import Scenario
from covercube.learn.files import ModelFile

_BATCH = 4096  # every batch is this wide, so that a pixel's rounding does not depend on its tile
_STRIP = 4 * _BATCH  # pixels whose statistics are held at once
_CELL = 512  # a pixel's neighbours stop at these squares of the grid; across them, a task would decode nine chunks
_HISTORY_BYTES = 1_000_000_000  # a longer history is read in bands of rows, each of which decodes it again


def predict(request: Request) -> Iterator[Prediction]:
    card, window = Card.of(request.model), request.window
    shape = len(request.issues), 2 + len(request.scenarios), len(card.targets), request.horizon
    outputs = np.full((*shape, *window.shape), np.nan, np.float32)
    steps = range(request.issues[-1] + 1 + request.horizon * ("observed" in request.scenarios))
    recent = slice(max(0, request.issues[0] + 1 - card.context), request.issues[-1] + 1)
    rows = _HISTORY_BYTES // (4 * len(steps) * len(card.layers) * min(window.width, _CELL))
    for cell, band in product(window.cells(_CELL, _CELL), window.cells(min(rows, _CELL), _CELL)):
        if not (part := window & cell & band).size:
            continue
        reach = part.pad(1) & cell & request.record.grid.window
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
    issues, horizon, memory, drivers = (
        request.issues,
        request.horizon,
        feature.memory(card),
        series[len(card.targets) :],
    )
    first, known, pixels = issues[0] + 1 - memory, issues[-1] + 1, series[0][0][inner].size
    out = np.empty((len(issues), 2 + len(request.scenarios), len(card.targets), horizon, pixels), np.float32)
    for index in range(len(card.targets)):
        summary = feature.summarise(card, series[index][:known], [driver[:known] for driver in drivers], first)[inner]
        summary = summary.reshape(*summary.shape[:2], pixels)
        for issue, forecast in zip(issues, out[:, :, index], strict=True):
            futures = [_futures(card, [d[inner] for d in drivers], issue, horizon, s) for s in request.scenarios]
            recent = summary[:, issue + 1 - first - memory : issue + 1 - first]
            _forecast(request.model, card, index, recent, futures, forecast)
    return out


def _futures(card: Card, drivers: list[Floats], issue: int, horizon: int, scenario: Scenario) -> Floats:
    scores = []
    for layer, series in zip(card.drivers, drivers, strict=True):
        extended = np.concatenate([series[: issue + 1], future(series, issue, horizon, card.per_year, layer, scenario)])
        scores.append(feature.driver_scores(extended.reshape(len(extended), -1), card.per_year)[-horizon:])
    return feature.futures(np.stack(scores))


def _forecast(model: ModelFile, card: Card, index: int, summary: Floats, futures: list[Floats], out: Floats) -> None:
    """Fill `out`, which is (output, lead, pixel), with a target's centre, its spread and each scenario's centre."""
    (_, horizon, pixels), fitted = out.shape, _blend(model, index)
    unit, blend, trust = float(fitted.unit), fitted.blend[:horizon].mean(1, keepdims=True), fitted.trust[:, :horizon]
    batch = np.zeros((*summary.shape[:2], _BATCH), np.float32)
    for start in range(0, pixels, _BATCH):
        part, count = slice(start, start + _BATCH), min(_BATCH, pixels - start)
        batch[..., :count] = summary[..., part]
        inputs = feature.Features(card, unit, batch, horizon)
        departure, spread = (blend @ inputs.terms)[:, 0], (fitted.spread[:horizon] @ inputs.spreads)[:, 0]
        if trust.any():
            from covercube.forecast.models.default.adjusting import adjustments, load_committee

            correction, widening = adjustments(load_committee(model, index), inputs.for_network(card.targets[index]))
            departure, spread = departure + trust[0] * correction.mean(1), spread * np.exp(trust[1] * widening.mean(1))
        out[0, :, part] = (inputs.base + unit * departure)[:, :count]
        out[1, :, part] = unit * spread[:, :count]
    for scenario, scores in zip(out[2:], futures, strict=True):
        scenario[:] = out[0] + out[1] * (fitted.response[:horizon, 0, :, None] * scores).sum(1)


@lru_cache(maxsize=32)
def _blend(model: ModelFile, index: int) -> Blend:
    weights = model.weights
    return Blend(*(weights[f"{index}.{name}"] for name in Blend._fields))
