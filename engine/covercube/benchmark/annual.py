"""The tile task that sets one year's change beside the change that the model expects."""

from collections.abc import Mapping

import numpy as np

from covercube.benchmark.model import load_model
from covercube.benchmark.reader import Image, Reader
from covercube.benchmark.study import Study
from covercube.core.grid import Window
from covercube.learn.files import ModelFile
from covercube.store import Array, Slices


def outputs(study: Study) -> list[str]:
    return ["change", "expected", "flags", "quantile" if study.section.method == "paper" else "quantile_unadjusted"]


def assess(study: Study, file: ModelFile, means: Mapping[str, Array], year: int, tile: Window) -> Slices:
    """A gap in either year, or in a predictor, is a gap. A flagged pixel keeps its change, but has no quantile."""
    model, reader, period = load_model(file), Reader(study, tile), study.period(year)
    start, change, flags = reader.cover(year - 1), reader.change(year), reader.flags(year)
    observed = ~np.isnan(change)
    features = np.empty((len(model.used), observed.sum()), np.float32)
    for values, feature in zip(features, (study.features[index] for index in model.used), strict=True):
        mean = means.get(feature.name) if feature.kind == "mean" else None
        values[:] = (mean.read(0, tile) if mean else reader.image(feature.layer, period.shift(-feature.lag)))[observed]
    expected: Image = np.full(tile.shape, np.nan, np.float32)
    expected[observed] = np.where(np.isnan(features).any(axis=0), np.nan, model.expect(features))
    quantile = model.rank(*(image.ravel() for image in (change, expected, start, reader.rain(year))))
    results = change, expected, np.where(observed, flags, np.nan), np.where(flags, np.nan, quantile.reshape(tile.shape))
    for name, result in zip(outputs(study), results, strict=True):
        yield name, study.scored.index(year), result
