"""Trying again after a fault that may pass."""

from collections.abc import Callable
from typing import TypeVar

from covercube.core import meter
from covercube.core.errors import CovercubeError

T = TypeVar("T")

ATTEMPTS = 7
FIRST_WAIT = 0.5
"""Seconds. Waits double, so the last attempt comes about half a minute after the first."""


def retried(call: Callable[[], T], passing: Callable[[Exception], bool] = lambda _: True) -> T:
    """`passing` says whether an error is worth another attempt. A missing file never is."""
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential, wait_random

    def worthwhile(error: BaseException) -> bool:
        lasting = CovercubeError | FileNotFoundError | FileExistsError | ImportError | MemoryError
        return isinstance(error, Exception) and not isinstance(error, lasting) and passing(error)

    return Retrying(
        retry=retry_if_exception(worthwhile),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(FIRST_WAIT) + wait_random(0, FIRST_WAIT),
        before_sleep=lambda _: meter.count("retries"),
        reraise=True,
    )(call)
