"""Short, stable digests of settings and of pixels."""

import json
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray


def fingerprint(*parts: object) -> str:
    """Sixteen hex digits that depend only on the parts' JSON form (dates and the like count as text)."""
    return xxhash.xxh3_64_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def checksum(values: NDArray[Any]) -> str:
    """Sixteen hex digits that depend only on an array's bytes."""
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(values).data)
