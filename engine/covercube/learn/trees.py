"""Forests and boosted trees as plain arrays: fitted by scikit-learn or LightGBM, and predicted without either."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covercube.core.errors import ReadError
from covercube.kernels.trees import Nodes, sum_leaves
from covercube.learn.files import ModelFile

_LINKS = ("sum", "mean", "logistic", "softmax")
_OBJECTIVES = {"binary": "logistic", "multiclass": "softmax"} | dict.fromkeys(
    ("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "sum"
)
_LOADING = threading.Lock()


@dataclass(frozen=True)
class _Tree:
    """One tree as either library numbers it, from the root at 0. A leaf has -1 for its children."""

    left: NDArray[Any]
    right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]
    missing_left: NDArray[Any]
    values: NDArray[Any]


@dataclass(frozen=True)
class Trees:
    """The arrays that `sum_leaves` walks. `link` turns the sum of the leaves into the prediction."""

    nodes: Nodes
    trees: NDArray[np.int64]
    values: NDArray[np.float64]
    features: int
    link: str

    @staticmethod
    def of(model: Any) -> "Trees":
        """From a fitted scikit-learn forest, or a LightGBM booster or estimator."""
        if hasattr(model, "estimators_"):
            return _pack([_from_sklearn(tree.tree_) for tree in model.estimators_], model.n_features_in_, "mean")
        dump = getattr(model, "booster_", model).dump_model()
        objective, *options = dump.get("objective", "custom").split()
        scaled = any(option == "sqrt" or (option.startswith("sigmoid") and option != "sigmoid:1") for option in options)
        if objective not in _OBJECTIVES or scaled or dump["average_output"]:
            raise ValueError(f"only plain boosting for {', '.join(_OBJECTIVES)} is supported")
        trees = [_from_lightgbm(tree["tree_structure"]) for tree in dump["tree_info"]]
        return _pack(trees, dump["max_feature_idx"] + 1, _OBJECTIVES[objective], dump["num_tree_per_iteration"])

    @property
    def outputs(self) -> int:
        return int(self.trees[:, 2].max()) + int(self.values.shape[1])

    def predict(self, features: ArrayLike) -> NDArray[np.float64]:
        """From (feature, ...), with NaN where missing, to (output, ...).

        A regression has one output. A classifier has each class's probability, in the order of its `classes_`.
        """
        given = np.ascontiguousarray(features, np.float32)
        if len(given) != self.features:
            raise ValueError(f"the trees were fitted to {self.features} features, not {len(given)}")
        totals = sum_leaves(given.reshape(len(given), -1), self.nodes, self.trees, self.values, self.outputs)
        if self.link == "mean":
            totals /= len(self.trees)
        elif self.link != "sum":
            scores = totals if self.link == "softmax" else np.concatenate([np.zeros_like(totals), totals])
            totals = np.exp(scores - scores.max(axis=0))
            totals /= totals.sum(axis=0)
        return totals.reshape(len(totals), *given.shape[1:])

    def select(self, trees: slice) -> "Trees":
        """A smaller forest of these trees."""
        return replace(self, trees=self.trees[trees])

    def arrays(self, name: str = "trees") -> dict[str, NDArray[Any]]:
        """The weights for `ModelFile.save`. One file can hold several sets of trees, each under its name."""
        form = np.array([self.features, _LINKS.index(self.link)])
        parts = {**self.nodes._asdict(), "trees": self.trees, "values": self.values, "form": form}
        return {f"{name}.{part}": array for part, array in parts.items()}

    @staticmethod
    def from_arrays(arrays: Mapping[str, NDArray[Any]], name: str = "trees") -> "Trees":
        """Raises ValueError for arrays that the kernel, which checks no index, could not walk safely."""
        nodes = Nodes(*(arrays[f"{name}.{part}"] for part in Nodes._fields))
        trees, values, (features, link) = (arrays[f"{name}.{part}"] for part in ("trees", "values", "form"))
        places = np.arange(len(nodes.child))
        leaf = (nodes.child == places) & (nodes.threshold == np.inf) & (nodes.row < len(values))
        split = (nodes.child > places) & (nodes.child < places[-1])
        rooted = trees.min() >= 0 and trees[:, 0].max() < len(places)
        if not (rooted and ((leaf | split) & (nodes.slot < 2 * features)).all()):
            raise ValueError("the nodes do not form trees")
        return Trees(nodes, trees, values, int(features), _LINKS[link])


def load_trees(model: ModelFile, name: str = "trees") -> Trees:
    """The saved trees, loaded once a process."""
    with _LOADING:
        return _load(model, name)


@lru_cache(maxsize=8)
def _load(model: ModelFile, name: str) -> Trees:
    try:
        return Trees.from_arrays(model.weights, name)
    except (KeyError, IndexError, ValueError) as error:
        raise ReadError(f"{model.location} is damaged ({error}). Restore it, or train again.") from None


def _from_sklearn(tree: Any) -> _Tree:
    values = tree.value.reshape(tree.node_count, -1)
    return _Tree(tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.missing_go_to_left, values)


def _from_lightgbm(root: dict[str, Any]) -> _Tree:
    nodes, rows = [root], list[tuple[Any, ...]]()
    for node in nodes:
        if "leaf_coeff" in node or node.get("decision_type") == "==" or node.get("missing_type") == "Zero":
            raise ValueError("linear trees, categorical splits and zero_as_missing are not supported")
        if "leaf_value" in node:
            rows.append((-1, -1, 0, 0.0, True, [node["leaf_value"]]))
            continue
        # Where a feature had no missing value in training, LightGBM reads one as 0.
        missing_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
        rows.append((len(nodes), len(nodes) + 1, node["split_feature"], node["threshold"], missing_left, [0.0]))
        nodes += node["left_child"], node["right_child"]
    return _Tree(*map(np.array, zip(*rows, strict=True)))


def _pack(trees: Sequence[_Tree], features: int, link: str, columns: int = 1) -> Trees:
    """Lay each tree out level by level, which puts siblings side by side and the busiest nodes together."""
    if 2 * features > np.iinfo(np.uint16).max:
        raise ValueError(f"{features} features are more than the 32,767 that trees can use")
    nodes, roots, values, first, leaves = [], [], [], 0, 0
    for index, tree in enumerate(trees):
        order = _by_level(tree)
        leaf = tree.left[order] < 0
        distinct, rows = _distinct(tree.values[order[leaf]])
        packed = Nodes(
            np.where(leaf, np.float32(np.inf), _at_or_below(tree.threshold[order])),
            np.where(leaf, 0, 2 * tree.feature[order] + (tree.missing_left[order] == 0)).astype(np.uint16),
            (first + np.where(leaf, np.arange(len(order)), 2 * np.cumsum(~leaf) - 1)).astype(np.uint32),
            np.where(leaf, leaves + rows[np.cumsum(leaf) - 1], 0).astype(np.uint32),
        )
        nodes.append(packed)
        values.append(distinct)
        roots.append((first, len(order) // 2, index % columns))
        first, leaves = first + len(order), leaves + len(distinct)
    joined = Nodes(*map(np.concatenate, zip(*nodes, strict=True)))
    return Trees(joined, np.array(roots, np.int64), np.concatenate(values), features, link)


def _distinct(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """A classifier's leaves are mostly pure, so its distinct values are few enough to stay in cache."""
    if values.shape[1] == 1:
        return values, np.arange(len(values))
    whole_rows = values.view(f"V{values[0].nbytes}").ravel()
    _, firsts, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    return values[firsts], places


def _by_level(tree: _Tree) -> NDArray[np.intp]:
    levels = [np.zeros(1, np.intp)]
    while (splits := levels[-1][tree.left[levels[-1]] >= 0]).size:
        levels.append(np.column_stack([tree.left[splits], tree.right[splits]]).ravel())
    return np.concatenate(levels)


def _at_or_below(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """The finite float32 that divides float32 values just as each threshold does."""
    largest = np.finfo(np.float32).max
    nearest = thresholds.clip(-largest, largest).astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -largest), nearest)
