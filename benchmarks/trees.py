"""The tree kernel beside scikit-learn's and LightGBM's own predictions, on one thread, with 2% of values missing."""

from functools import partial

import lightgbm
import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.measure import measure, table
from covercube.learn.trees import Trees

BOOSTED = {"n_jobs": 1, "verbose": -1}
# Each model, with its training rows, features and classes.
MODELS = {
    "forest, regression": (RandomForestRegressor(10, min_samples_leaf=5, max_features=1 / 3), 100_000, 12, 0),
    "forest, 8 classes, full depth": (RandomForestClassifier(20), 30_000, 24, 8),
    "forest, 8 classes, depth 10": (RandomForestClassifier(40, max_depth=10), 10_000, 6, 8),
    "LightGBM, regression": (lightgbm.LGBMRegressor(**BOOSTED), 50_000, 12, 0),
    "LightGBM, 8 classes": (lightgbm.LGBMClassifier(n_estimators=20, **BOOSTED), 20_000, 60, 8),
    "LightGBM, 255 leaves": (lightgbm.LGBMRegressor(n_estimators=40, num_leaves=255, **BOOSTED), 50_000, 12, 0),
}


def rows(count: int, features: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((count, features), np.float32)
    answer = values[:, 0] + np.sin(2 * values[:, 1:4]).sum(axis=1) + values[:, 4] * values[:, 5]
    values[rng.random(values.shape) < 0.02] = np.nan
    return values, answer + 0.5 * rng.standard_normal(count)


def compare(name: str) -> dict[str, object]:
    """On a map, half of the features vary only slowly, as climate does. That helps the libraries' branches too."""
    model, count, features, classes = MODELS[name]
    values, answer = rows(count, features, 71)
    model.fit(values, np.digitize(answer, np.linspace(-2, 2, classes - 1)) if classes else answer)
    trees, predict, row = Trees.of(model), model.predict_proba if classes else model.predict, {"model": name}
    for kind, pixels in (("a map", 130_000), ("13,000 points", 13_000), ("130,000 points", 130_000)):
        unseen = rows(pixels, features, 72)[0]
        if kind == "a map":
            unseen[:, 1::2] = np.sin(np.linspace(0, 3, pixels)[:, None] + np.arange(features // 2))
        bands = np.ascontiguousarray(unseen.T)  # each side gets the layout that it wants
        theirs, ours = measure(partial(predict, unseen), 3), measure(partial(trees.predict, bands), 3)
        np.testing.assert_allclose(ours.result.T.squeeze(), theirs.result, rtol=1e-12, atol=1e-15)
        row[f"speed-up, {kind}"] = theirs.cpu / ours.cpu
    steps = pixels * len(trees.trees) / 1e9
    return row | {"library, ns a tree and pixel": theirs.cpu / steps, "covercube": ours.cpu / steps}


def main() -> None:
    table("Tree prediction", map(compare, MODELS))
