"""Holding out whole places. Neighbouring pixels are alike, so a split of single pixels flatters a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def block_ids(rows: ArrayLike, cols: ArrayLike, side: int) -> NDArray[np.int64]:
    """A number for the square block of pixels that holds each pixel. Rows and columns broadcast."""
    return (np.asarray(rows, np.int64) // side << 32) + np.asarray(cols, np.int64) // side


def chance(ids: NDArray[np.int64], seed: int = 0) -> NDArray[np.float64]:
    """A draw from 0 to 1 that depends only on the id and the seed, so that any tiling gives the same (SplitMix64)."""
    bits = ids.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((bits >> np.uint64(11)) / 2**53, np.float64)


def deal(counts: NDArray[Any], shares: Sequence[float], seed: int = 0) -> NDArray[np.intp]:
    """Deal groups to parts at random, so that each part gets about its share of every class.

    `counts` is (group, class); the result is each group's part. Rare classes are dealt first. Earlier parts
    are the first to get one group of a class, so a class in two groups reaches parts 0 and 1.
    """
    weights, wanted = counts / np.maximum(counts.sum(0), 1), np.asarray(shares, np.float64)
    held, parts = np.zeros((len(wanted), counts.shape[1])), np.full(len(counts), -1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    for kind in np.argsort((counts > 0).sum(0), kind="stable"):
        waiting = shuffled[(counts[shuffled, kind] > 0) & (parts[shuffled] < 0)]
        largest_first = np.roll(waiting, -np.argmax(counts[waiting, kind])) if waiting.size else waiting
        for group in largest_first:
            lacking = (held[:, kind] == 0) & (wanted > 0)
            with np.errstate(divide="ignore"):
                fullness = (held + weights[group] / 2) @ weights[group] / wanted
            parts[group] = np.argmax(lacking) if lacking.any() else np.argmin(fullness)
            held[parts[group]] += weights[group]
    return parts.clip(min=0)


def split_groups(groups: ArrayLike, classes: ArrayLike, shares: Sequence[float], seed: int = 0) -> NDArray[np.intp]:
    """Each sample's part, with the samples of a group kept together. Equal shares give folds."""
    group, kind = (np.unique(np.asarray(values), return_inverse=True)[1] for values in (groups, classes))
    counts = np.zeros((group.max() + 1, kind.max() + 1))
    np.add.at(counts, (group, kind), 1)
    return deal(counts, shares, seed)[group]
