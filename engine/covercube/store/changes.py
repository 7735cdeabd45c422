"""Which changes of layout a published store can take: new periods at its end, new variables, and more leads."""

from dataclasses import replace
from typing import Any

from covercube.store.layout import Layout
from covercube.store.published import layout_to_json


def frame(layout: Layout) -> dict[str, Any]:
    """The parts of a layout that every chunk depends on, by the name that a user knows them by."""
    fields = layout_to_json(layout)
    return {
        **fields["definition"],
        "the grid": fields["grid"],
        "the area": [fields["tiles"], fields["definition"].get("the area")],
        "the horizon": fields["leads"],
        "zarr_format": fields["zarr_format"],
    }


def conflict(old: Layout, new: Layout) -> str | None:
    """Why the new layout cannot extend the old one, or None if it can."""
    if changed := _differences(frame(old), frame(replace(new, leads=min(new.leads, old.leads)))):
        return f"{changed[0]} has changed"
    if new.periods[: len(old.periods)] != old.periods:
        return f"it holds the {old.periods[0].step}s {old.periods[0]} to {old.periods[-1]}, and can only add later ones"
    before, after = ({v["name"]: v for v in layout_to_json(layout)["variables"]} for layout in (old, new))
    for name, variable in before.items():
        if name not in after:
            return f"it holds '{name}', which the recipe no longer makes"
        if _differences(variable, after[name], ignore="attrs"):
            keys = _differences(variable["definition"], after[name]["definition"])
            return f"the definition of '{name}' has changed{f' ({keys[0]})' if keys else ''}"
    return None


def _differences(old: Any, new: Any, ignore: str = "") -> list[str]:
    """The keys at which two mappings differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return []
    return [key for key in {**old, **new} if key != ignore and old.get(key) != new.get(key)]
