"""A random forest, with a search over its size and depth."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.matching import area_weights, weighted
from covercube.classify.models.base import Course, Fitted
from covercube.learn.files import ModelFile
from covercube.learn.trees import Trees, load_trees


def fit(course: Course) -> Fitted:
    """One forest is grown. A smaller one is its first trees, and a shallower one is those trees cut short."""
    from sklearn.ensemble import RandomForestClassifier

    settings = course.settings.forest
    forest = RandomForestClassifier(
        max(settings.trees),
        max_depth=max(settings.depth),
        class_weight="balanced" if settings.balanced else None,
        n_jobs=course.threads or -1,
        random_state=course.settings.seed,
    ).fit(course.training.values.T, course.training.classes)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    search = list(_search(trees, course))
    best = max(search, key=lambda trial: (trial["overall"], -trial["brier"]))
    forest.estimators_ = forest.estimators_[: best["trees"]]
    for tree in trees:
        tree.children_left[tree.compute_node_depths() > best["depth"]] = -1
    return Fitted(Trees.of(forest).arrays(), {"trees": best["trees"], "depth": best["depth"]}, {"search": search})


def predict(model: ModelFile, values: NDArray[np.float32]) -> NDArray[Any]:
    return load_trees(model).predict(values)


def _search(trees: Sequence[Any], course: Course) -> Iterator[dict[str, Any]]:
    settings, classes = course.settings.forest, course.validation.classes
    values, truth = np.ascontiguousarray(course.validation.values.T), np.eye(course.outputs)[:, classes]
    votes = {depth: np.zeros(truth.T.shape) for depth in sorted(settings.depth, reverse=True)}
    for size, tree in enumerate(trees, 1):
        nodes, levels, parents = tree.apply(values), tree.compute_node_depths() - 1, np.zeros(tree.node_count, np.intp)
        splits = np.flatnonzero(tree.children_left >= 0)
        parents[tree.children_left[splits]] = parents[tree.children_right[splits]] = splits
        for depth, total in votes.items():
            while (deeper := levels[nodes] > depth).any():
                nodes[deeper] = parents[nodes[deeper]]
            total += tree.value[nodes, 0]
            if size in settings.trees:
                chances = total.T / size
                chances = weighted(chances, area_weights(chances, classes)) if course.match_areas else chances
                overall, brier = np.mean(chances.argmax(0) == classes), np.square(chances - truth).sum(0).mean()
                yield {"trees": size, "depth": depth, "overall": float(overall), "brier": float(brier)}
