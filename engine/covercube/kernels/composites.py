"""Reductions through time, band by band. Stacks are float32, with NaN for what was not observed.

Pixels are the innermost loop everywhere, so that the compiler works on many at once.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

Floats = NDArray[np.float32]
_LANES = 256


@kernel
def settle(stack: Floats, repeats: NDArray[np.bool_], count: NDArray[np.uint32]) -> None:
    """Leave each pixel of `stack` (band, observation, pixel) at most one whole observation from each pass.

    An observation that lacks a band loses them all. `repeats` marks those of the same pass as the one
    before, which only fill its gaps. The observations that remain are added to `count` (pixel).
    """
    bands, observations, pixels = stack.shape
    whole, taken = np.empty(pixels, np.bool_), np.empty(pixels, np.bool_)
    for observation in range(observations):
        if not repeats[observation]:
            taken.fill(False)
        for pixel in range(pixels):
            whole[pixel] = not taken[pixel]
        present = 0
        for band in range(bands):
            line = stack[band, observation]
            for pixel in range(pixels):
                seen = line[pixel] == line[pixel]
                whole[pixel] &= seen
                present += seen
        kept = 0
        for pixel in range(pixels):
            taken[pixel] |= whole[pixel]
            count[pixel] += whole[pixel]
            kept += whole[pixel]
        if present > kept * bands:
            for band in range(bands):
                line = stack[band, observation]
                for pixel in range(pixels):
                    line[pixel] = line[pixel] if whole[pixel] else np.float32(np.nan)


@kernel
def merge_passes(stack: Floats, repeats: NDArray[np.bool_]) -> Floats:
    """A settled `stack` with one observation for each pass."""
    merged = np.empty((stack.shape[0], len(repeats) - repeats.sum(), stack.shape[2]), np.float32)
    for band in range(len(stack)):
        place = -1
        for observation in range(len(repeats)):
            fills = repeats[observation]
            place += not fills
            line, out = stack[band, observation], merged[band, place]
            for pixel in range(len(line)):
                out[pixel] = out[pixel] if fills and line[pixel] != line[pixel] else line[pixel]
    return merged


@kernel
def add_weighted(stack: Floats, weights: NDArray[np.float64], floor: float, total: NDArray[np.float64]) -> None:
    """Add each observation of `stack` (observation, pixel), raised to `floor` and weighted, to `total`."""
    for observation in range(stack.shape[0]):
        line, weight = stack[observation], weights[observation]
        for pixel in range(len(line)):
            total[pixel] += max(line[pixel], floor) * weight if line[pixel] == line[pixel] else 0.0


@kernel
def add_observed(stack: Floats, days: NDArray[np.float64], total: NDArray[np.float64]) -> None:
    """Add the duration of each observation that a pixel has to `total`."""
    for observation in range(stack.shape[0]):
        line = stack[observation]
        for pixel in range(len(line)):
            total[pixel] += days[observation] if line[pixel] == line[pixel] else 0.0


@kernel
def keep_extreme(stack: Floats, sign: float, extreme: NDArray[np.float64]) -> None:
    """Raise `extreme` to the highest value of `sign` times each observation."""
    for line in stack:
        for pixel in range(len(line)):
            value = sign * line[pixel]
            extreme[pixel] = value if value > extreme[pixel] else extreme[pixel]


def quantile(stack: Floats, share: float) -> Floats:
    """(observation, pixel) to (pixel), interpolating between ranks as NumPy does. 0.5 is the median."""
    return _quantile(stack, _network(len(stack)), share)


def mode(stack: Floats) -> Floats:
    """(observation, pixel) to each pixel's commonest value, and the lowest of those that tie."""
    return _mode(stack, _network(len(stack)))


@lru_cache(maxsize=256)
def _network(size: int) -> NDArray[np.int32]:
    """The pairs to compare in Batcher's merge exchange (Knuth, algorithm 5.2.2M), which sorts any input."""
    pairs, places = [np.empty((0, 2), int)], np.arange(size)
    top = stride = 1 << max(size - 1, 1).bit_length() - 1
    while stride:
        span, parity, distance = top, 0, stride
        while True:
            lower = places[(places & stride == parity) & (places + distance < size)]
            pairs.append(np.stack([lower, lower + distance], axis=1))
            if span == stride:
                break
            span, parity, distance = span // 2, stride, span - stride
        stride //= 2
    return np.concatenate(pairs).astype(np.int32)


@kernel
def _sort(stack: Floats, first: int, network: NDArray[np.int32], ranked: Floats, count: NDArray[np.int32]) -> int:
    """Sort the next pixels into `ranked` (observation, lane), with gaps last. Returns how many."""
    lanes = min(_LANES, stack.shape[1] - first)
    count.fill(0)
    for observation in range(stack.shape[0]):
        line, row = stack[observation, first:], ranked[observation]
        for lane in range(lanes):
            seen = line[lane] == line[lane]
            row[lane] = line[lane] if seen else np.float32(np.inf)
            count[lane] += seen
    for pair in range(len(network)):
        low, high = ranked[network[pair, 0]], ranked[network[pair, 1]]
        for lane in range(lanes):
            a, b = low[lane], high[lane]
            low[lane] = a if a < b else b
            high[lane] = b if a < b else a
    return lanes


@kernel
def _quantile(stack: Floats, network: NDArray[np.int32], share: float) -> Floats:
    out = np.empty(stack.shape[1], np.float32)
    ranked, count = np.empty((max(1, len(stack)), _LANES), np.float32), np.empty(_LANES, np.int32)
    ranks = share * np.maximum(np.arange(len(stack) + 1) - 1, 0)  # by the number of observations
    below, above = np.floor(ranks).astype(np.uint32), np.ceil(ranks).astype(np.uint32)
    part = (ranks - below).astype(np.float32)
    part[0] = np.nan
    for first in range(0, len(out), _LANES):
        line = out[first:]
        for lane in range(_sort(stack, first, network, ranked, count)):
            seen = np.uint32(count[lane])
            low = ranked[below[seen], lane]
            line[lane] = low + part[seen] * (ranked[above[seen], lane] - low)
    return out


@kernel
def _mode(stack: Floats, network: NDArray[np.int32]) -> Floats:
    out = np.full(stack.shape[1], np.nan, np.float32)
    ranked, count = np.empty((len(stack), _LANES), np.float32), np.empty(_LANES, np.int32)
    for first in range(0, len(out), _LANES):
        lanes, line = _sort(stack, first, network, ranked, count), out[first:]
        run, longest = np.zeros(lanes, np.int32), np.zeros(lanes, np.int32)
        for rank in range(len(stack)):
            row, before = ranked[rank], ranked[max(rank - 1, 0)]
            for lane in range(lanes):
                run[lane] = run[lane] + 1 if row[lane] == before[lane] else 1
                better = (run[lane] > longest[lane]) & (rank < count[lane])
                line[lane] = row[lane] if better else line[lane]
                longest[lane] = run[lane] if better else longest[lane]
    return out
