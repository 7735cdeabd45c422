"""Fits the paper's model: a random forest on the predictors that VSURF keeps, tuned and tested."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.benchmark.forest import Forester
from covercube.benchmark.model import PaperModel, Values
from covercube.benchmark.samples import Samples
from covercube.benchmark.scores import importances, skill
from covercube.benchmark.selection import select
from covercube.benchmark.study import Study

_TEST_SHARE = 1 / 5
_TUNING_POINTS, _TUNING_TREES = 20_000, 30
_MORE_TREES, _MOST_TREES = 25, 500
_LEVELS = 256
_WORTHWHILE = 0.005  # the least share of the out-of-bag error that more trees must remove


def fit_paper(study: Study, samples: Samples, threads: int) -> tuple[PaperModel, dict[str, Any]]:
    """The model and its scores. The samples are in random order, so any slice of them is a random sample."""
    settings, rng = study.section.forest, np.random.default_rng(study.section.seed)
    names, cut = np.array([feature.name for feature in study.features]), round(len(samples) * _TEST_SHARE)
    test, train = samples[:cut], samples[cut:]
    train = replace(train, features=np.stack([_rounded(values) for values in train.features]))
    steps = select(Forester(train[: settings.selection_points], rng, threads)) if settings.select else {}
    used = np.sort(steps.get("prediction", np.arange(len(names))))
    mtry = (
        min(settings.mtry, len(used)) if settings.mtry else _tune(Forester(train[:_TUNING_POINTS], rng, threads), used)
    )
    grown = Forester(train, rng, threads).grow(used, settings.trees or _MORE_TREES, mtry)
    while not settings.trees and grown.size < _MOST_TREES:
        before = grown.error
        grown.add(_MORE_TREES)
        if grown.error >= before * (1 - _WORTHWHILE):
            break
    model = PaperModel(used, grown.trees, np.sort(grown.errors).astype(np.float32))
    scores = {
        "validation": [skill("random points", test.change, model.expect(test.features[used]))],
        "importance": dict(
            zip(names[used], importances(model.expect, test.features[used], test.change, rng), strict=True)
        ),
        "selection": {step: names[kept] for step, kept in steps.items()},
        "trees": grown.size,
        "mtry": mtry,
    }
    return model, scores


def _rounded(values: Values) -> Values:
    """To the nearest of some evenly spaced quantiles. A tree sorts at every split, twice as fast among ties."""
    if len(np.unique(values)) <= _LEVELS:
        return values
    levels = np.quantile(values, np.linspace(0, 1, _LEVELS), method="nearest")
    return np.asarray(levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)])


def _tune(forester: Forester, used: NDArray[np.int64]) -> int:
    """The number of features tried at a split: of a sixth, a third, two thirds and all, the best out of bag."""
    options = sorted({max(1, len(used) * sixths // 6) for sixths in (1, 2, 4, 6)})
    return min(options, key=lambda mtry: forester.grow(used, _TUNING_TREES, mtry).error)
