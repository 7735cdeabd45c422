"""Slope and wetness from elevation (y, x) in metres. `dx` and `dy` give each row's pixel size in metres."""

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.jit import kernel

Floats = NDArray[np.float32]

_ROWS = (-1, -1, -1, 0, 0, 1, 1, 1)
_COLS = (-1, 0, 1, -1, 1, -1, 0, 1)
_FLATTEST = 0.001


@kernel
def _height(dem: Floats, row: int, col: int, down: int, across: int) -> float:
    """A neighbour's elevation; where there is none, the surface is carried on in a straight line."""
    centre, near, opposite = dem[row, col], dem[row + down, col + across], dem[row - down, col - across]
    return float(near if near == near else 2.0 * centre - opposite if opposite == opposite else centre)


@kernel
def gradient(dem: Floats, dx: NDArray[np.float64], dy: NDArray[np.float64]) -> Floats:
    """The tangent of the slope, by Horn's (1981) weights. The outermost pixels are NaN."""
    out = np.full(dem.shape, np.nan, np.float32)
    for row in range(1, dem.shape[0] - 1):
        for col in range(1, dem.shape[1] - 1):
            if np.isnan(dem[row, col]):
                continue
            east = south = 0.0
            for side in range(8):
                down, across = _ROWS[side], _COLS[side]
                height = _height(dem, row, col, down, across) * (1 if down and across else 2)
                east += across * height
                south += down * height
            out[row, col] = np.hypot(east / (8 * dx[row]), south / (8 * dy[row]))
    return out


@kernel
def _shares(dem: Floats, dx: NDArray[np.float64], dy: NDArray[np.float64]) -> Floats:
    """(side, y, x): the share of each pixel's flow that goes to each lower neighbour (Quinn et al. 1991)."""
    shares = np.zeros((8, dem.shape[0], dem.shape[1]), np.float32)
    for row in range(1, dem.shape[0] - 1):
        for col in range(1, dem.shape[1] - 1):
            total = np.float32(0)
            for side in range(8):
                down, across = _ROWS[side], _COLS[side]
                drop = dem[row, col] - dem[row + down, col + across]
                if drop > 0:
                    contour = 0.354 if down and across else 0.5
                    shares[side, row, col] = contour * drop / np.hypot(down * dy[row], across * dx[row])
                    total += shares[side, row, col]
            for side in range(8 if total else 0):
                shares[side, row, col] /= total
    return shares


@kernel
def wetness(dem: Floats, dx: NDArray[np.float64], dy: NDArray[np.float64], reach: int) -> Floats:
    """ln(upslope area per metre of contour / tan slope), counting flow paths of up to `reach` pixels.

    A value depends only on elevations within reach + 1 pixels, so tiles with that halo join exactly.
    """
    height, width = dem.shape
    shares, area = _shares(dem, dx, dy), (dx * dy).astype(np.float32)
    upslope, inflow = np.zeros(dem.shape, np.float32), np.zeros(dem.shape, np.float32)
    for _ in range(reach + 1):
        for row in range(1, height - 1):
            line = inflow[row, 1 : width - 1]
            line[:] = area[row]
            for side in range(8):
                source, first = row - _ROWS[side], 1 - _COLS[side]
                share, flow = shares[side, source, first:], upslope[source, first:]
                for col in range(len(line)):
                    line[col] += share[col] * flow[col]
        upslope, inflow = inflow, upslope
    slope = np.maximum(gradient(dem, dx, dy), np.float32(_FLATTEST))
    return np.log(upslope / np.sqrt(area).reshape(-1, 1) / slope).astype(np.float32)
