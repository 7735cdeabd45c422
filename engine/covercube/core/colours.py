"""Colours for classes that have none of their own."""

import colorsys

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
_MUTED = ("#117733", "#ddcc77", "#88ccee", "#cc6677", "#332288", "#999933", "#44aa99", "#882255", "#aa4499")


def class_colour(index: int) -> str:
    """As #rrggbb, for the class at this place in the order of codes."""
    if index < len(_MUTED):
        return _MUTED[index]
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.55, 0.8)).hex()
