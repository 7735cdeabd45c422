"""Random points, each in a random training year, with all their predictors.

Every pixel of every year has a key that depends only on where and when it is. The sample is the usable ones with
the lowest keys, so it is the same for any tiling and any order of tasks.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.benchmark.reader import Mean, Reader
from covercube.benchmark.study import FEWEST_YEARS, Study
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.learn.splits import block_ids, chance
from covercube.runner import Runner

_FEWEST_POINTS = 200


@dataclass(frozen=True)
class Samples:
    """One entry a point, in random order. `features` is (feature, point), and its first row is the start cover."""

    key: NDArray[np.float64]
    row: NDArray[np.int32]
    col: NDArray[np.int32]
    year: NDArray[np.int32]
    change: NDArray[np.float32]
    features: NDArray[np.float32]

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        return Samples(*(np.concatenate([getattr(p, field.name) for p in parts], axis=-1) for field in fields(Samples)))

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, chosen: Any) -> "Samples":
        places = np.arange(len(self))[chosen]  # `take` keeps each feature's points together, and indexing does not
        return Samples(*(getattr(self, field.name).take(places, -1) for field in fields(self)))


def draw_samples(study: Study, tiles: Sequence[Window], runner: Runner) -> Samples:
    """Reads each chunk once. A task returns only points that can still be among the lowest, so memory is flat."""
    lowest = _Lowest(study.section.points)

    def tasks() -> Iterator["partial[Samples]"]:
        return (partial(_sample, study, tile, lowest.cutoff) for tile in tiles)

    for _, found in runner.run(tasks(), "sampling", len(tiles)):
        lowest.add(found)
    return _complete(study, lowest.samples())


class _Lowest:
    """The samples with the lowest keys so far. One whose key is above `cutoff` cannot be among them."""

    def __init__(self, count: int) -> None:
        self.cutoff = 1.0
        self._count = count
        self._parts: list[Samples] = []

    def add(self, samples: Samples) -> None:
        self._parts.append(samples)
        if sum(map(len, self._parts)) > 1.5 * self._count:
            self._parts = [self.samples()]
            self.cutoff = float(self._parts[0].key[-1])

    def samples(self) -> Samples:
        joined = Samples.join(self._parts)
        return joined[np.argsort(joined.key)[: self._count]]


def _sample(study: Study, tile: Window, cutoff: float) -> Samples:
    reader, lowest = Reader(study, tile), _Lowest(study.section.points)
    rows, cols = np.ogrid[tile.row : tile.row + tile.height, tile.col : tile.col + tile.width]
    pixels = block_ids(rows, cols, 1)
    for year in study.train:
        change, keys = reader.change(year), chance(pixels, study.section.seed * 10_000 + year)
        usable = (keys <= min(cutoff, lowest.cutoff)) & ~np.isnan(change) & (reader.flags(year) == 0)
        row, col = np.array(np.nonzero(usable), np.int32)
        start = reader.cover(year - 1)[None, usable]
        lowest.add(
            Samples(keys[usable], row + tile.row, col + tile.col, np.full_like(row, year), change[usable], start)
        )
    points = lowest.samples()
    features = np.empty((len(study.features), len(points)), np.float32)
    features[0] = points.features[0]
    if len(points):
        for layer in dict.fromkeys(feature.layer for feature in study.features[1:]):
            _gather(
                study,
                reader,
                layer,
                (points.row - tile.row) * tile.width + points.col - tile.col,
                points.year,
                features,
            )
    return replace(points, features=features)


def _gather(
    study: Study, reader: Reader, layer: str, pixels: NDArray[Any], years: NDArray[Any], features: NDArray[np.float32]
) -> None:
    """Fill in the features that come from one layer, reading each of its periods once."""
    own = [
        (features[index], feature) for index, feature in enumerate(study.features) if index and feature.layer == layer
    ]
    if own[0][1].kind == "static":
        own[0][0][:] = reader.image(layer, study.period(study.train[0])).take(pixels)
        return
    wanted = defaultdict(list)
    for year in study.train:
        points = np.flatnonzero(years == year)
        for values, feature in own:
            if feature.kind == "lag":
                wanted[study.period(year).shift(-feature.lag)].append((values, points))
    mean, averaged = Mean(pixels.shape), study.periods(study.train) if own[-1][1].kind == "mean" else []
    for period in sorted({*wanted, *averaged}):
        found = reader.read(layer, period).take(pixels)
        for values, points in wanted[period]:
            values[points] = found[points]
        if period in averaged:
            mean.add(found)
    if averaged:
        own[-1][0][:] = mean.value


def _complete(study: Study, samples: Samples) -> Samples:
    """The points that have every predictor, if they are enough to learn from."""
    section, years = study.section, f"{study.train[0]} to {study.train[-1]}"
    if len(samples) < _FEWEST_POINTS:
        raise InputError(
            f"benchmark: in {years}, '{section.target}' has only {len(samples)} year-on-year changes that are neither "
            f"missing, burnt nor woody, and a model needs {_FEWEST_POINTS}. Check that layer and the masks, or widen "
            "`area` or `train`."
        )
    missing = np.isnan(samples.features)
    complete, worst = samples[~missing.any(axis=0)], int(missing.mean(axis=1).argmax())
    feature = study.features[worst]
    if len(complete) < max(_FEWEST_POINTS, len(samples) / 4):
        raise InputError(
            f"benchmark.predictors: '{feature.layer}' is empty at {missing[worst].mean():.0%} of the points in "
            f"{years} ({feature.name}). Check that its source covers the area and those years, or leave it out."
        )
    if (observed := len(np.unique(complete.year))) < FEWEST_YEARS:
        raise InputError(
            f"benchmark.train: too few years. Only {observed} of {years} have '{section.target}' at both ends and "
            f"every predictor, and a model needs {FEWEST_YEARS}. Choose other years."
        )
    return complete
