"""The geometric median of each pixel's observations, for many pixels in lockstep.

Working arrays end in a lane axis, one lane a pixel. A tuple's length is part of its type, so passing
`unrolled`, which has one item a band, compiles the loops over bands away.
"""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import fast_kernel

Floats = NDArray[np.float32]
Unrolled = tuple[int, ...]

_LANES = 64
_TOLERANCE = 1e-3
_MOST_STEPS = 300
_ZERO, _ONE, _TINY, _FAR = np.float32(0), np.float32(1), np.float32(1e-30), np.float32(1e30)
_GAP = np.float32(1e15)
_ROUNDING = np.float32(1 + 1e-6)


def geomedian(stack: Floats) -> Floats:
    """The point with the least summed distance to each pixel's observations (Roberts et al. 2017).

    `stack` is (band, observation, pixel), with NaN in all bands of what was not observed. Returns
    (band, pixel), NaN where nothing was.

    Each step is Weiszfeld's, except that the nearest observation is treated exactly, which removes the
    slow creep toward it. A secant extrapolation follows, and is undone if it makes things worse. A pixel
    is finished when it moves under a thousandth of its mean distance, and the next takes its lane.
    """
    out, counts = _means(stack)
    # Between two observations every place is as good as the middle, so only longer series are refined.
    _refine(stack, np.flatnonzero(counts > 2), counts, out, (0,) * len(stack))
    return out


@fast_kernel
def _means(stack: Floats) -> tuple[Floats, Floats]:
    bands, observations, pixels = stack.shape
    means, counts = np.zeros((bands, pixels), np.float32), np.zeros(pixels, np.float32)
    for observation in range(observations):
        for pixel in range(pixels):
            counts[pixel] += _ONE if stack[0, observation, pixel] == stack[0, observation, pixel] else _ZERO
    for band in range(bands):
        total = means[band]
        for line in stack[band]:
            for pixel in range(pixels):
                total[pixel] += line[pixel] if line[pixel] == line[pixel] else _ZERO
        for pixel in range(pixels):
            total[pixel] /= counts[pixel]
    return means, counts


@fast_kernel
def _refine(stack: Floats, pixels: NDArray[np.intp], counts: Floats, out: Floats, unrolled: Unrolled) -> None:
    """Move these pixels of `out` from their means to their geomedians."""
    bands, observations = len(unrolled), stack.shape[1]
    points = np.zeros((observations, bands, _LANES), np.float32)  # a gap is a point far away
    weights = np.zeros((observations, _LANES), np.float32)
    vectors, scalars = np.zeros((5, bands, _LANES), np.float32), np.zeros((8, _LANES), np.float32)
    guess, target, nearest, last_target, last_step = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    cost, last_cost, moved, limit, work = scalars[0], scalars[1], scalars[2], scalars[3], scalars[4:]
    owner, steps = np.full(_LANES, -1), np.zeros(_LANES, np.int32)
    following, busy = 0, len(pixels)
    while busy:
        busy = 0
        for lane in range(_LANES):
            steps[lane] += 1
            if owner[lane] >= 0 and (moved[lane] <= (limit[lane] * cost[lane]) ** 2 or steps[lane] > _MOST_STEPS):
                for band in range(bands):
                    out[band, owner[lane]] = guess[band, lane]
                owner[lane] = -1
            if owner[lane] < 0 and following < len(pixels):
                pixel = np.uint64(pixels[following])
                for band in range(bands):
                    guess[band, lane] = out[band, pixel]
                for observation in range(observations):
                    for band in range(bands):
                        value = stack[band, observation, pixel]
                        points[observation, band, lane] = value if value < _GAP else _GAP
                owner[lane], steps[lane], last_cost[lane], limit[lane] = pixel, 0, _FAR, _TOLERANCE / counts[pixel]
                following += 1
            busy += owner[lane] >= 0
        _measure(points, guess, weights, cost, work, unrolled)
        _aim(points, weights, target, nearest, work, unrolled)
        _extrapolate(guess, target, last_target, last_step, cost, last_cost, moved, work, unrolled)


@fast_kernel
def _measure(points: Floats, guess: Floats, weights: Floats, cost: Floats, work: Floats, unrolled: Unrolled) -> None:
    """Each observation's weight, which is one over its distance; the summed distance; the heaviest, and which it is."""
    heaviest, which = work[0], work[1]
    cost.fill(0)
    heaviest.fill(0)
    which.fill(0)
    for observation in range(len(points)):
        for lane in range(_LANES):
            squared = _TINY
            for band in range(len(unrolled)):
                squared += (points[observation, band, lane] - guess[band, lane]) ** 2
            weight = (_ONE if squared < _GAP else _ZERO) / np.sqrt(squared)
            weights[observation, lane] = weight
            cost[lane] += squared * weight
            which[lane] = max(which[lane], np.float32(observation) if weight > heaviest[lane] else _ZERO)
            heaviest[lane] = max(weight, heaviest[lane])


@fast_kernel
def _aim(points: Floats, weights: Floats, target: Floats, nearest: Floats, work: Floats, unrolled: Unrolled) -> None:
    """The next point: from the nearest observation toward the others' weighted mean, if they pull hard enough."""
    bands = len(unrolled)
    heaviest, which, total, ties = work[0], work[1], work[2], work[3]
    target.fill(0)
    total.fill(_TINY)
    ties.fill(0)
    for observation in range(len(points)):
        for lane in range(_LANES):
            near = weights[observation, lane] == heaviest[lane]
            weight = _ZERO if near else weights[observation, lane]
            weights[observation, lane] = weight
            total[lane] += weight
            ties[lane] += _ONE if near else _ZERO
    for band in range(bands):
        for observation in range(len(points)):
            for lane in range(_LANES):
                target[band, lane] += weights[observation, lane] * points[observation, band, lane]
    for lane in range(_LANES):
        for band in range(bands):
            nearest[band, lane] = points[np.uint32(which[lane]), band, lane]
    pull = work[0]
    pull.fill(_TINY)
    for band in range(bands):
        for lane in range(_LANES):
            target[band, lane] -= total[lane] * nearest[band, lane]
            pull[lane] += target[band, lane] ** 2
    for lane in range(_LANES):
        pull[lane] = max(_ZERO, _ONE - ties[lane] / np.sqrt(pull[lane])) / total[lane]
    for band in range(bands):
        for lane in range(_LANES):
            target[band, lane] = nearest[band, lane] + pull[lane] * target[band, lane]


@fast_kernel
def _extrapolate(
    guess: Floats,
    target: Floats,
    last_target: Floats,
    last_step: Floats,
    cost: Floats,
    last_cost: Floats,
    moved: Floats,
    work: Floats,
    unrolled: Unrolled,
) -> None:
    """Move the guess past the target, to where the last two steps suggest that steps would vanish."""
    along, change, reach = work[0], work[1], work[2]
    along.fill(0)
    change.fill(_TINY)
    moved.fill(0)
    reach.fill(0)
    for band in range(len(unrolled)):
        for lane in range(_LANES):
            step = target[band, lane] - guess[band, lane]
            along[lane] += step * (step - last_step[band, lane])
            change[lane] += (step - last_step[band, lane]) ** 2
            moved[lane] += step * step
            last_step[band, lane] = step
    for lane in range(_LANES):
        fresh, worse = last_cost[lane] == _FAR, cost[lane] > last_cost[lane] * _ROUNDING
        along[lane] = _ONE if worse else _ZERO if fresh else min(along[lane] / change[lane], _ZERO)
        moved[lane] = _FAR if worse or fresh else moved[lane]
        last_cost[lane] = _FAR if worse else cost[lane]
    for band in range(len(unrolled)):
        for lane in range(_LANES):
            beyond = along[lane] * (last_target[band, lane] - target[band, lane])
            guess[band, lane] = target[band, lane] + beyond
            last_target[band, lane] = target[band, lane]
            reach[lane] += beyond * beyond
    for lane in range(_LANES):
        moved[lane] = max(moved[lane], reach[lane])
