"""Decision trees, descended by a block of pixels in lockstep.

One pixel's descent is a chain of loads and unpredictable branches. Here no pixel takes a branch. A split on which
the whole block agrees, as neighbours do on climate, is passed by comparing the block's range alone. A split that
many pixels reach is tested on the whole block in vector instructions. Below those, every pixel takes one step at
a time, and the processor overlaps the steps of different pixels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

_LARGEST = np.finfo(np.float32).max
_BLOCK_VALUES = 65_536  # a block's features and one tree should fit the second-level cache together
_PADDING = 16  # rows that are a power of two apart would compete for the same cache lines
_BUSY = 12  # testing the whole block costs less than walking one pixel in so many
_SMALL_TREE = 95  # splits; a tree with no more is swept whole, without counting who goes where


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
    block = min(4096, max(1024, _BLOCK_VALUES // len(features) // 64 * 64))
    slots, ranges = (
        np.empty((2 * len(features), block + _PADDING), np.float32),
        np.empty((2 * len(features), 2), np.float32),
    )
    scratch, totals = np.empty((3, block), np.uint32), np.zeros((outputs, count))
    for first in range(0, count, block):
        reached = scratch[0, : min(block, count - first)]
        for slot in range(len(slots)):
            missing = np.float32(np.inf if slot % 2 else -np.inf)
            ranges[slot, 0], ranges[slot, 1] = _fill(
                slots[slot], features[slot // 2, first : first + len(reached)], missing
            )
        for root, splits, output in trees:
            busy = 0 if splits <= _SMALL_TREE else len(reached) // _BUSY + 1
            if not _sweep(slots, ranges, nodes, root, busy, reached, scratch[1], scratch[2]):
                _walk(slots, nodes, reached, scratch[1], scratch[2])
            _add(totals, first, output, values, nodes.row, reached)
    return totals


@kernel
def _fill(slot: NDArray[np.float32], values: NDArray[np.float32], missing: np.float32) -> tuple[np.float32, np.float32]:
    """Put an infinity for NaN, so that missing values need no test of their own. Returns the range."""
    for pixel in range(len(values)):
        slot[pixel] = missing if np.isnan(values[pixel]) else min(max(values[pixel], -_LARGEST), _LARGEST)
    # The least and greatest of integers are found in vector instructions, and those of floats are not.
    bits, low, high = slot.view(np.int32), np.int32(2**31 - 1), np.int32(-(2**31))
    for pixel in range(len(values)):
        low, high = min(low, _ordered(bits[pixel])), max(high, _ordered(bits[pixel]))
    return np.int32(_ordered(low)).view(np.float32), np.int32(_ordered(high)).view(np.float32)


@kernel
def _ordered(bits: np.int32) -> np.int32:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@kernel
def _sweep(
    slots: NDArray[np.float32],
    ranges: NDArray[np.float32],
    nodes: Nodes,
    root: int,
    busy: int,
    reached: NDArray[np.uint32],
    pending: NDArray[np.uint32],
    counts: NDArray[np.uint32],
) -> bool:
    """Take the pixels past each split that at least `busy` of them reach. True if all are then at leaves."""
    threshold, slot, child, _ = nodes
    pending[0], counts[0] = _undecided(ranges, nodes, np.uint32(root)), len(reached)
    reached[:] = pending[0]
    waiting, finished = 1, True
    while waiting:
        waiting -= 1
        node, count = pending[waiting], counts[waiting]
        if child[node] == node or (busy and not count):
            continue
        if count < busy or waiting + 2 > len(pending):
            finished = False
            continue
        left, right = _undecided(ranges, nodes, child[node]), _undecided(ranges, nodes, np.uint32(child[node] + 1))
        values, limit = slots[slot[node]], threshold[node]
        for pixel in range(len(reached)):
            at, onward = reached[pixel], right if values[pixel] > limit else left
            reached[pixel] = onward if at == node else at
        went_right = _count(reached, right) if busy else np.uint32(0)
        pending[waiting], counts[waiting] = left, count - went_right
        pending[waiting + 1], counts[waiting + 1] = right, went_right
        waiting += 2
    return finished


@kernel
def _count(reached: NDArray[np.uint32], node: np.uint32) -> np.uint32:
    count = np.uint32(0)
    for pixel in range(len(reached)):
        count = np.uint32(count + np.uint32(reached[pixel] == node))
    return count


@kernel
def _undecided(ranges: NDArray[np.float32], nodes: Nodes, node: np.uint32) -> np.uint32:
    """The first node from this one down that is a leaf, or that the block does not agree on."""
    while nodes.child[node] != node:
        low, high, limit = ranges[nodes.slot[node], 0], ranges[nodes.slot[node], 1], nodes.threshold[node]
        if low <= limit < high:
            break
        node = np.uint32(nodes.child[node] + (low > limit))
    return node


@kernel
def _walk(
    slots: NDArray[np.float32],
    nodes: Nodes,
    reached: NDArray[np.uint32],
    pixels: NDArray[np.uint32],
    at: NDArray[np.uint32],
) -> None:
    """Drop the pixels that have reached a leaf, take the others three steps, and repeat."""
    threshold, slot, child, _ = nodes
    walking = np.uint64(len(reached))
    for pixel in range(walking):
        pixels[pixel], at[pixel] = pixel, reached[pixel]
    while walking:
        kept = np.uint64(0)
        for place in range(walking):
            node, pixel = at[place], pixels[place]
            at[kept], pixels[kept], reached[pixel] = node, pixel, node
            kept += np.uint64(child[node] != node)
        walking = kept
        for _step in range(3):
            for place in range(walking):
                node = at[place]
                at[place] = child[node] + np.uint32(slots[slot[node], pixels[place]] > threshold[node])


@kernel
def _add(
    totals: NDArray[np.float64],
    first: int,
    output: int,
    values: NDArray[np.float64],
    rows: NDArray[np.uint32],
    reached: NDArray[np.uint32],
) -> None:
    for pixel in range(len(reached)):
        reached[pixel] = rows[reached[pixel]]
    for column in range(values.shape[1]):
        total = totals[output + column, first:]
        for pixel in range(len(reached)):
            total[pixel] += values[reached[pixel], column]
