"""Applies the default model to a window, a strip of pixels at a time."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from covercube.core.grid import Window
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
    recent = slice(max(0, request.issues[0] + 1 - card.context), request.issues[-1] + 1)
    for strip, series, inner in _strips(request, card):
        if not all(np.isnan(target[recent][inner]).all() for target in series[: len(card.targets)]):
            outputs[strip.inside(window)] = _forecast_strip(request, card, series, inner).reshape(*shape, *strip.shape)
    for centre, spread, *scenarios in outputs:
        yield Prediction(centre, spread, dict(zip(request.scenarios, scenarios, strict=True)))


def _strips(request: Request, card: Card) -> Iterator[tuple[Window, list[Floats], Any]]:
    """Each strip, every layer's (period, y, x) series over it and its neighbours, and its index among those."""
    window, steps = request.window, range(request.issues[-1] + 1 + request.horizon * ("observed" in request.scenarios))
    height = min(_CELL, _HISTORY_BYTES // (4 * len(steps) * len(card.layers) * min(window.width, _CELL)))
    for cell in window.cells(_CELL, _CELL):
        for band in (rows & window & cell for rows in (window & cell).cells(height, _CELL)):
            reach = band.pad(1) & cell & request.record.grid.window
            series = [request.record.read(layer.name, steps, reach) for layer in card.layers]
            for strip in (rows & band for rows in band.cells(_STRIP // band.width, _CELL)):
                halo = strip.pad(1) & reach
                yield strip, [each[halo.inside(reach)] for each in series], strip.inside(halo)


def _forecast_strip(request: Request, card: Card, series: list[Floats], inner: Any) -> Floats:
    """From each layer's series to (issue, output, target, lead, pixel) for the `inner` pixels."""
    issues, horizon = request.issues, request.horizon
    memory, drivers = feature.memory(card), series[len(card.targets) :]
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
    leads = len(np.trim_zeros(trust.sum((0, 2)), "b"))  # up to the last that the network adjusts
    batch = np.zeros((*summary.shape[:2], _BATCH), np.float32)
    for start in range(0, pixels, _BATCH):
        part, count = slice(start, start + _BATCH), min(_BATCH, pixels - start)
        batch[..., :count] = summary[..., part]
        inputs = feature.Features(card, unit, batch, horizon)
        departure, spread = (blend @ inputs.terms)[:, 0], (fitted.spread[:horizon] @ inputs.spreads)[:, 0]
        if leads:
            from covercube.forecast.models.default.adjusting import adjustments, load_committee

            series, traits, terms = inputs.for_network(card.targets[index])
            correction, widening = adjustments(load_committee(model, index), (series, traits[:leads], terms[:leads]))
            departure[:leads] += trust[0, :leads] * correction.mean(1)
            spread[:leads] *= np.exp(trust[1, :leads] * widening.mean(1))
        out[0, :, part] = (inputs.base + unit * departure)[:, :count]
        out[1, :, part] = unit * spread[:, :count]
    for scenario, scores in zip(out[2:], futures, strict=True):
        scenario[:] = out[0] + out[1] * (fitted.response[:horizon, 0, :, None] * scores).sum(1)


@lru_cache(maxsize=32)
def _blend(model: ModelFile, index: int) -> Blend:
    weights = model.weights
    return Blend(*(weights[f"{index}.{name}"] for name in Blend._fields))
