"""A task's writes. Those to a bucket go side by side, while the task carries on."""

from collections import deque
from concurrent.futures import Future, wait
from functools import partial
from typing import Self

from covercube.core.location import Location, requests

_MOST_WAITING = 32


class Outbox:
    """Leaving the `with` block waits for every write, and raises if one failed."""

    def __init__(self) -> None:
        self._sent: deque[Future[None]] = deque()

    def put(self, file: Location, data: bytes | None) -> None:
        """None deletes the file."""
        send = file.unlink if data is None else partial(file.write, data)
        if file.local:
            send()
            return
        self._sent.append(requests().submit(send))
        if len(self._sent) > _MOST_WAITING:
            self._sent.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        wait(self._sent)  # even after a failure, so that nothing is written once the task has ended
        for write in () if failed else self._sent:
            write.result()
