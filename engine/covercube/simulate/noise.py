"""Seeded randomness, drawn so that nothing depends on what else was drawn."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from covercube.core.digest import fingerprint

Image = NDArray[np.float32]


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """A generator for one purpose, such as ("rain", month). A longer history only adds streams."""
    return np.random.default_rng(int(fingerprint(seed, *purpose), 16))


def smooth(rng: np.random.Generator, shape: tuple[int, int], scale: float) -> Image:
    """A Gaussian field with mean 0 and variance 1, whose features are a few times `scale` pixels across."""
    rows, cols = (_basis(length, scale) for length in shape)
    return np.asarray(rows @ (cols @ rng.standard_normal((rows.shape[1], cols.shape[1]), np.float32).T).T)


@lru_cache(maxsize=32)
def _basis(length: int, scale: float) -> Any:
    """Sparse, so that a field costs in proportion to its area."""
    distance = np.arange(length)[:, None] / scale - np.arange(-2, length / scale + 2)
    weights = np.where(abs(distance) < 4, np.exp(-0.5 * distance**2), 0)
    return csr_array(weights / np.linalg.norm(weights, axis=1, keepdims=True), dtype=np.float32)
