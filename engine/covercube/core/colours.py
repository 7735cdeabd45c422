"""Colours for classes that have none of their own."""

from functools import cache
from itertools import product

import numpy as np

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
_MUTED = ("#117733", "#ddcc77", "#88ccee", "#cc6677", "#332288", "#999933", "#44aa99", "#882255", "#aa4499")
_LEVELS = range(24, 256, 36)
_SENSITIVITY = (3, 4, 2)  # of the eye, to squared differences in red, green and blue


def class_colour(index: int) -> str:
    """As #rrggbb, for the class at this place in the order of codes."""
    return _MUTED[index] if index < len(_MUTED) else _further()[(index - len(_MUTED)) % len(_further())]


@cache
def _further() -> list[str]:
    """Each is the colour that lies furthest from all before it, and from the white of missing land."""
    candidates = np.array(list(product(_LEVELS, repeat=3)))
    chosen = [list(bytes.fromhex(colour[1:])) for colour in ("#ffffff", *_MUTED)]
    nearest = ((candidates[:, None] - chosen) ** 2 @ _SENSITIVITY).min(1)
    colours = []
    for _ in candidates:
        colour = candidates[nearest.argmax()]
        nearest = np.minimum(nearest, (candidates - colour) ** 2 @ _SENSITIVITY)
        colours.append(f"#{bytes(colour.tolist()).hex()}")
    return colours
