"""Counts of what this process has done. Each batch of tasks takes them back to the client."""

import threading
from collections import Counter

_counts = Counter[str]()
_lock = threading.Lock()


def count(name: str, amount: int = 1) -> None:
    with _lock:
        _counts[name] += amount


def drain() -> Counter[str]:
    """All that has been counted since the last call."""
    with _lock:
        taken = _counts.copy()
        _counts.clear()
    return taken
