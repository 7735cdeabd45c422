"""Decision trees, descended by a block of pixels in lockstep.

One pixel's descent is a chain of loads and unpredictable branches. Here no branch depends on the data. Near the
root, where a level has few nodes, each node is tested on the whole block in vector instructions. Below that,
every pixel takes one step at a time, and the processor overlaps the steps of different pixels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

_LARGEST = np.finfo(np.float32).max
_BLOCK_VALUES = 65_536  # a block's features and one tree should fit the second-level cache together
_PADDING = 16  # rows that are a power of two apart would compete for the same cache lines
_TOP_SPLITS, _SMALL_TREE = 31, 95  # how many splits are swept in a large tree, and the largest that is swept whole


class Nodes(NamedTuple):
    """The nodes of some trees, each tree level by level.

    A pixel goes to `child` if its value is at most `threshold`, and otherwise to the node after that. `slot` is
    twice the feature, plus one if missing values go right. A leaf is its own child, under an infinite threshold,
    and `row` is its place among the leaves' values.
    """

    threshold: NDArray[np.float32]
    slot: NDArray[np.uint16]
    child: NDArray[np.uint32]
    row: NDArray[np.uint32]


@kernel
def sum_leaves(
    features: NDArray[np.float32], nodes: Nodes, trees: NDArray[np.int64], values: NDArray[np.float64], outputs: int
) -> NDArray[np.float64]:
    """Add up, tree by tree, the values of the leaf that each pixel reaches. Returns (output, pixel).

    features is (feature, pixel), with NaN where missing. A row of `trees` is the root, the number of splits, and
    the first output that the tree adds to. values is (leaf, output), or (leaf, 1) for trees that each add to one.
    """
    count = features.shape[1]
    block = min(4096, max(256, _BLOCK_VALUES // len(features) // 64 * 64))
    slots = np.empty((2 * len(features), block + _PADDING), np.float32)
    scratch, totals = np.empty((3, block), np.uint32), np.empty((outputs, count))
    for first in range(0, count, block):
        size = min(block, count - first)
        reached, sums = scratch[0, :size], np.zeros((outputs, size))
        for feature in range(len(features)):
            _fill(features[feature, first : first + size], slots[2 * feature], slots[2 * feature + 1])
        for root, splits, output in trees:
            _sweep(slots, nodes, root, splits if splits <= _SMALL_TREE else _TOP_SPLITS, reached)
            if splits > _SMALL_TREE:
                _walk(slots, nodes, reached, scratch[1], scratch[2])
            _add(sums, output, values, nodes.row, reached)
        totals[:, first : first + size] = sums
    return totals


@kernel
def _fill(values: NDArray[np.float32], low: NDArray[np.float32], high: NDArray[np.float32]) -> None:
    """Each value twice, with NaN as minus and as plus infinity, so that missing values need no test of their own."""
    for pixel in range(len(values)):
        missing, finite = np.isnan(values[pixel]), min(max(values[pixel], -_LARGEST), _LARGEST)
        low[pixel] = np.float32(-np.inf) if missing else finite
        high[pixel] = np.float32(np.inf) if missing else finite


@kernel
def _sweep(slots: NDArray[np.float32], nodes: Nodes, root: int, splits: int, reached: NDArray[np.uint32]) -> None:
    """Take the pixels from the root past the tree's first splits."""
    reached[:] = root
    node = np.uint32(root)
    while splits:
        left = nodes.child[node]
        if left != node:
            values, threshold, right = slots[nodes.slot[node]], nodes.threshold[node], np.uint32(left + 1)
            for pixel in range(len(reached)):
                at, onward = reached[pixel], right if values[pixel] > threshold else left
                reached[pixel] = onward if at == node else at
            splits -= 1
        node = np.uint32(node + 1)


@kernel
def _walk(
    slots: NDArray[np.float32],
    nodes: Nodes,
    reached: NDArray[np.uint32],
    pixels: NDArray[np.uint32],
    at: NDArray[np.uint32],
) -> None:
    """Take every pixel three steps, drop those that have reached a leaf, and repeat."""
    threshold, slot, child, _ = nodes
    walking = np.uint64(len(reached))
    for pixel in range(walking):
        pixels[pixel], at[pixel] = pixel, reached[pixel]
    while walking:
        for _step in range(3):
            for place in range(walking):
                node = at[place]
                at[place] = child[node] + np.uint32(slots[slot[node], pixels[place]] > threshold[node])
        kept = np.uint64(0)
        for place in range(walking):
            node, pixel = at[place], pixels[place]
            at[kept], pixels[kept], reached[pixel] = node, pixel, node
            kept += np.uint64(child[node] != node)
        walking = kept


@kernel
def _add(
    sums: NDArray[np.float64],
    first: int,
    values: NDArray[np.float64],
    rows: NDArray[np.uint32],
    reached: NDArray[np.uint32],
) -> None:
    for pixel in range(len(reached)):
        reached[pixel] = rows[reached[pixel]]
    for output in range(values.shape[1]):
        total = sums[first + output]
        for pixel in range(len(reached)):
            total[pixel] += values[reached[pixel], output]
