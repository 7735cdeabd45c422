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
_TOLERANCE = 1e-4
_MOST_STEPS = 300
_ZERO, _ONE, _TINY, _FAR = np.float32(0), np.float32(1), np.float32(1e-30), np.float32(1e30)
_ROUNDING = np.float32(1 + 1e-6)


def geomedian(stack: Floats) -> Floats:
    """The point with the least summed distance to each pixel's observations (Roberts et al. 2017).

    `stack` is (band, observation, pixel), with NaN in all bands of what was not observed. Returns
    (band, pixel), NaN where nothing was.

    Each step is Weiszfeld's, except that the nearest observation is treated exactly, which removes the
    slow creep toward it. A secant extrapolation follows, and is undone if it makes things worse. A pixel
    is finished when it moves under a ten-thousandth of its mean distance, and the next takes its lane.
    """
    return _geomedian(stack, (0,) * len(stack))


@fast_kernel
def _geomedian(stack: Floats, unrolled: Unrolled) -> Floats:
    bands, (_, observations, pixels) = len(unrolled), stack.shape
    out = np.full((bands, pixels), np.nan, np.float32)
    points = np.zeros((observations, bands + 1, _LANES), np.float32)  # the last "band" is 1 if observed
    distances = np.zeros((observations, _LANES), np.float32)
    vectors, scalars = np.zeros((6, bands, _LANES), np.float32), np.zeros((9, _LANES), np.float32)
    guess, target, nearest, last_target, last_step, origin = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
    )
    cost, last_cost, moved, limit, work = scalars[0], scalars[1], scalars[2], scalars[3], scalars[4:]
    owner, steps = np.full(_LANES, -1), np.zeros(_LANES, np.int32)
    following, busy = 0, 1
    while busy:
        busy = 0
        for lane in range(_LANES):
            steps[lane] += 1
            if owner[lane] >= 0 and (moved[lane] <= (limit[lane] * cost[lane]) ** 2 or steps[lane] > _MOST_STEPS):
                for band in range(bands):
                    out[band, owner[lane]] = origin[band, lane] + guess[band, lane]
                owner[lane] = -1
            while owner[lane] < 0 and following < pixels:
                seen = _load(stack, following, lane, points, origin, unrolled)
                for band in range(bands):
                    guess[band, lane] = 0
                    if 0 < seen < 3:  # between two points, every place is as good as the middle
                        out[band, following] = origin[band, lane]
                if seen >= 3:
                    owner[lane], steps[lane], last_cost[lane], limit[lane] = following, 0, _FAR, _TOLERANCE / seen
                following += 1
            busy += owner[lane] >= 0
        _measure(points, guess, distances, cost, work[0], unrolled)
        _aim(points, distances, target, nearest, work, unrolled)
        _extrapolate(guess, target, last_target, last_step, cost, last_cost, moved, work, unrolled)
    return out


@fast_kernel
def _load(stack: Floats, pixel: int, lane: int, points: Floats, origin: Floats, unrolled: Unrolled) -> int:
    """Put a pixel's observations, less their mean, into a lane. Returns how many it has."""
    bands, seen = len(unrolled), 0
    for observation in range(len(points)):
        present = stack[0, observation, pixel] == stack[0, observation, pixel]
        points[observation, bands, lane] = present
        seen += present
    for band in range(bands):
        total = 0.0
        for observation in range(len(points)):
            value = stack[band, observation, pixel]
            total += float(value) if value == value else 0.0
        mean = origin[band, lane] = np.float32(total / max(seen, 1))
        for observation in range(len(points)):
            value = stack[band, observation, pixel] - mean
            points[observation, band, lane] = value if value == value else _ZERO
    return seen


@fast_kernel
def _measure(points: Floats, guess: Floats, distances: Floats, cost: Floats, least: Floats, unrolled: Unrolled) -> None:
    """Each observation's distance from the guess, their sum and the least of them."""
    bands = len(unrolled)
    cost.fill(0)
    least.fill(_FAR)
    for observation in range(len(points)):
        point, distance = points[observation], distances[observation]
        for lane in range(_LANES):
            squared = _TINY
            for band in range(bands):
                squared += (point[band, lane] - guess[band, lane]) ** 2
            distance[lane] = np.sqrt(squared) if point[bands, lane] else _FAR
        for lane in range(_LANES):
            cost[lane] += distance[lane] if distance[lane] < _FAR else _ZERO
            least[lane] = distance[lane] if distance[lane] < least[lane] else least[lane]


@fast_kernel
def _aim(points: Floats, distances: Floats, target: Floats, nearest: Floats, work: Floats, unrolled: Unrolled) -> None:
    """The next point: from the nearest observation toward the others' weighted mean, if they pull hard enough."""
    bands = len(unrolled)
    least, weights, ties, weight, near = work[0], work[1], work[2], work[3], work[4]
    target.fill(0)
    nearest.fill(0)
    weights.fill(_TINY)
    ties.fill(_TINY)
    for observation in range(len(points)):
        point, distance = points[observation], distances[observation]
        for lane in range(_LANES):
            near[lane] = _ONE if distance[lane] == least[lane] else _ZERO
            weight[lane] = _ONE / distance[lane] if least[lane] < distance[lane] < _FAR else _ZERO
        for lane in range(_LANES):
            weights[lane] += weight[lane]
            ties[lane] += near[lane]
        for band in range(bands):
            for lane in range(_LANES):
                target[band, lane] += weight[lane] * point[band, lane]
                nearest[band, lane] += near[lane] * point[band, lane]
    pull = work[0]
    pull.fill(_TINY)
    for band in range(bands):
        for lane in range(_LANES):
            nearest[band, lane] /= ties[lane]
            target[band, lane] -= weights[lane] * nearest[band, lane]
            pull[lane] += target[band, lane] ** 2
    for lane in range(_LANES):
        pull[lane] = max(_ZERO, _ONE - ties[lane] / np.sqrt(pull[lane])) / weights[lane]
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
