"""Which cells of a quality layer are clear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.kernels.sampling import dilate
from covercube.sources.section import Mask

Flags = NDArray[np.bool_]


def clear_cells(codes: NDArray[Any], mask: Mask, nodata: tuple[Any, ...], held: Flags | None = None) -> Flags:
    """True where `codes` (observation, y, x) pass the mask. Fill, and cells not `held`, are never clear.

    Only what was seen and rejected is buffered: a scan-line gap casts no shadow.
    """
    seen = np.ones(codes.shape, np.bool_) if held is None else np.repeat(held[None], len(codes), axis=0)
    for value in set(nodata) - set(mask.keep):
        seen &= codes != value
    if codes.dtype.kind == "f":
        seen &= np.abs(codes) < 2**32
        codes = np.where(seen, codes, 0).astype(np.int64)
    clear = _passes(codes, mask)
    if mask.buffer:
        clear &= ~np.stack([dilate(rejected, mask.buffer) for rejected in seen & ~clear])
    return clear & seen


def _passes(codes: NDArray[Any], mask: Mask) -> Flags:
    clear = np.ones(codes.shape, np.bool_)
    if mask.keep:
        clear &= _among(codes, mask.keep)
    if mask.reject:
        clear &= ~_among(codes, mask.reject)
    bits = codes.view(f"u{codes.dtype.itemsize}")
    if mask.reject_bits:
        clear &= bits & (sum(1 << bit for bit in set(mask.reject_bits)) & np.iinfo(bits.dtype).max) == 0
    for field, values in mask.reject_fields.items():
        low, *_, high = sorted(2 * [int(bit) for bit in field.split("-")])
        clear &= ~_among(bits >> low & (2 << high - low) - 1, values)
    return clear


def _among(codes: NDArray[Any], values: tuple[int, ...]) -> Flags:
    """For a handful of values, comparing with each is much faster than `np.isin`."""
    found = np.zeros(codes.shape, np.bool_)
    for value in values:
        found |= codes == value
    return found
