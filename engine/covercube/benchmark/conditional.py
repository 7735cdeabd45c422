"""Fits the default model, and measures its errors in years and places that it has not seen.

Weather is nearly the same over a region, so a cube of a million pixels holds only twenty lessons about it. Trees
would learn each year by heart. A shrunken line carries the weather instead, and trees correct it only for what
differs between neighbours in the same year.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from covercube.benchmark.circle import Circle
from covercube.benchmark.model import ConditionalModel, Line, Values, corrected, swing_and_scatter, with_level
from covercube.benchmark.samples import Samples
from covercube.benchmark.scores import importances, mean_square, skill
from covercube.benchmark.spreads import fit_spreads
from covercube.benchmark.study import Study
from covercube.core.areas import pixel_metres
from covercube.learn.splits import block_ids
from covercube.learn.trees import Trees

_FOLDS = 5
_BLOCKS = 50
_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_ROUNDS = (1, 10, 20, 40, 60, 80)
_NEIGHBOURS = 50  # points of the same year that a point's swing is the mean of, at least


def fit_conditional(
    study: Study, samples: Samples, area: float, threads: int | None
) -> tuple[ConditionalModel, dict[str, Any]]:
    """The model and its scores. `area` is the ground that the points lie on, in square metres."""
    years = np.array_split(np.unique(samples.year), _FOLDS)
    new_years = [np.isin(samples.year, group) for group in years]
    new_places = _blocks(study, samples, area)
    fitter = _Fitter(study, _sample_circle(study, samples, area))
    penalty = fitter.best_penalty(samples, new_years)
    # A thread a fold: LightGBM's own threads wait for each other at every split, and crawl on a busy machine.
    with ThreadPoolExecutor(threads) as pool:
        whole = pool.submit(fitter.fit, samples, penalty)
        folds = list(pool.map(partial(fitter.fold, samples, penalty), new_years, new_places))
    rounds = min(_ROUNDS, key=lambda rounds: sum(fold.local_error(rounds, fitter.swing) for fold in folds))
    held, away = Samples.join([fold.held for fold in folds]), np.concatenate([fold.away for fold in folds])
    expected = np.concatenate([fold.expect(rounds, fold.held.features) for fold in folds])
    errors, rain = held.change - expected, held.features[study.year_of_rain].sum(axis=0)
    others = fitter.others(held, errors)
    variance = mean_square(errors - swing_and_scatter(others, 0)[0])
    swing, scatter = swing_and_scatter(others, variance)
    spreads = fit_spreads(errors, swing, scatter, held.features[0], expected, rain, sum(map(len, years)))
    rng = np.random.default_rng(study.section.seed)
    leaning = [importances(partial(fold.expect, rounds), fold.held.features, fold.held.change, rng) for fold in folds]
    scores = {
        "validation": [
            skill("years", held.change, expected),
            skill("years and blocks", held.change[away], expected[away]),
            skill("years and blocks, swing out", (held.change - swing)[away], expected[away]),
        ],
        "importance": dict(zip((feature.name for feature in study.features), np.mean(leaning, axis=0), strict=True)),
        "penalty": penalty,
        "trees": rounds,
    }
    line, trees = whole.result()
    return ConditionalModel(line, trees.select(slice(rounds)), *spreads, variance), scores


@dataclass(frozen=True)
class _Fold:
    """A model, the points of the years that it has not seen, and which of them lie in blocks it has not seen."""

    line: Line
    trees: Trees
    held: Samples
    away: NDArray[np.bool_]

    def expect(self, rounds: int, features: Values) -> Values:
        return corrected(self.line, self.trees.select(slice(rounds)), features)

    def local_error(self, rounds: int, swing: Callable[[Samples, Values], Values]) -> float:
        errors = self.held.change - self.expect(rounds, self.held.features)
        return float(np.square(errors - swing(self.held, errors))[self.away].sum())


@dataclass(frozen=True)
class _Fitter:
    study: Study
    circle: Circle

    def fold(self, samples: Samples, penalty: float, later: NDArray[np.bool_], away: NDArray[np.bool_]) -> _Fold:
        return _Fold(*self.fit(samples[~later & ~away], penalty), samples[later], away[later])

    def fit(self, samples: Samples, penalty: float) -> tuple[Line, Trees]:
        (line,) = self.lines(samples, [penalty])
        straight = line(samples.features)
        errors = samples.change - straight
        table = lightgbm.Dataset(with_level(samples.features, straight).T, errors - self.swing(samples, errors))
        settings = {"num_leaves": 15, "min_data_in_leaf": max(20, len(samples) // 200), "max_bin": 63}
        repeatable = {"deterministic": True, "force_col_wise": True, "seed": self.study.section.seed}
        booster = lightgbm.train(settings | repeatable | {"num_threads": 1, "verbose": -1}, table, _ROUNDS[-1])
        return line, Trees.of(booster)

    def lines(self, samples: Samples, penalties: Sequence[float]) -> Iterator[Line]:
        """Ridge regression that shrinks the weather's weights. The others rest on many places, not on a few years."""
        weather = np.array([feature.kind == "lag" for feature in self.study.features])
        low, high = samples.features.min(axis=1), samples.features.max(axis=1)
        root = weather & (low >= 0) & [feature.layer == self.study.rain for feature in self.study.features]
        limits = np.column_stack([np.where(root, 0, low - (high - low) / 2), high + (high - low) / 2])
        values = samples.features.astype(np.float64)
        values[root] **= 0.5
        centre, covariance = values.mean(axis=1), np.cov(values, samples.change)
        # A feature that never varied gets no weight.
        scale = np.where(high > low, np.sqrt(covariance.diagonal()[:-1]), np.inf)
        correlation = covariance[:-1, :-1] / scale / scale[:, None]
        for penalty in penalties:
            ridge = np.diag(np.where(weather, penalty, 1e-3))
            weights = np.linalg.solve(correlation + ridge, covariance[:-1, -1] / scale) / scale
            intercept = samples.change.mean(dtype=np.float64) - weights @ centre
            yield Line(weights, np.array(intercept), limits.astype(np.float32), root)

    def best_penalty(self, samples: Samples, folds: list[NDArray[np.bool_]]) -> float:
        squares = np.zeros(len(_PENALTIES))
        for held, rest in ((samples[fold], samples[~fold]) for fold in folds):
            errors = (held.change - line(held.features) for line in self.lines(rest, _PENALTIES))
            squares += [len(held) * mean_square(some) for some in errors]
        return _PENALTIES[int(squares.argmin())]

    def swing(self, samples: Samples, errors: Values) -> Values:
        return np.asarray(swing_and_scatter(self.others(samples, errors), 0)[0])

    def others(self, samples: Samples, errors: Values) -> NDArray[np.float64]:
        """The count, the sum and the sum of squares of the errors of the other points in each one's circle and year."""
        cells, powers = self.circle.cells(self.circle.grid.window), np.vander(errors.astype(np.float64), 3, True).T
        around, sums = self.circle.around(cells), np.empty_like(powers)
        for year in np.unique(samples.year):
            own = np.flatnonzero(samples.year == year)
            row, col = samples.row[own] // self.circle.side, samples.col[own] // self.circle.side
            places = (row - around.row) * around.width + col - around.col
            counted = np.stack([np.bincount(places, weights, around.size) for weights in powers[:, own]])
            sums[:, own] = self.circle.sums(counted.reshape(3, *around.shape), cells)[:, row, col]
        return np.asarray(sums - powers)


def _sample_circle(study: Study, samples: Samples, area: float) -> Circle:
    """The study's circle, widened where it would hold too few points for their mean to be the swing."""
    circle = Circle.of(study.grid, study.radius)
    return replace(
        circle, radius=max(circle.radius, (_NEIGHBOURS * area * len(study.train) / len(samples) / np.pi) ** 0.5)
    )


def _blocks(study: Study, samples: Samples, area: float) -> list[NDArray[np.bool_]]:
    """Which points each fold holds out, in square blocks."""
    side = max(1, round((area / _BLOCKS) ** 0.5 / pixel_metres(study.grid)))
    blocks = np.unique(block_ids(samples.row, samples.col, side), return_inverse=True)[1]
    folds = np.random.default_rng(study.section.seed).permutation(blocks.max() + 1)[blocks] % _FOLDS
    return [folds == fold for fold in range(_FOLDS)]
