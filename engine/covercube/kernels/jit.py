"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile without the GIL and without threads of its own: Dask owns the threads."""
    return cast(F, cast(Any, numba).njit(**_OPTIONS)(function))


def fast_kernel(function: F) -> F:
    """As `kernel`, but free to reorder and approximate arithmetic.

    NaN and infinity keep their meaning, but `np.isfinite` is folded to True: test `abs(x) < np.inf` instead.
    """
    flags = {"reassoc", "contract", "arcp", "afn", "nsz"}
    return cast(F, cast(Any, numba).njit(**_OPTIONS, fastmath=flags)(function))
