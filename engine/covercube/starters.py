"""Recipes to start from: a built-in pipeline for the user's own area, and the simulated demo."""

import json
import os
import re
from pathlib import Path

from covercube.access.request import typed_numbers
from covercube.core.documents import parse_yaml
from covercube.core.errors import InputError
from covercube.cube.ground import search_bounds
from covercube.recipe import load
from covercube.sources import catalog

AreaLike = str | os.PathLike[str] | tuple[float, ...] | list[float]


def write_recipe(path: Path, pipeline: str, area: AreaLike | None, start: str | None, end: str | None) -> Path:
    """Copy a pipeline with its comments, changing only the settings that are given."""
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name, or remove it.")
    text = _pipeline(pipeline)
    if area is not None:
        text = _with(text, "area", json.dumps(_area(area, path), ensure_ascii=False))
    if start or end:
        time = parse_yaml(text, pipeline).get("time", {}) | {k: v for k, v in (("start", start), ("end", end)) if v}
        time.pop("periods", None)
        text = _with(text, "time", f"{{{', '.join(f'{key}: {value}' for key, value in time.items())}}}")
    checked = load(parse_yaml(text, path.name), folder=str(path.absolute().parent))
    if area is not None:
        search_bounds(checked)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def write_demo(folder: Path) -> Path:
    """Simulate a landscape, and write the recipe that reads it. The demo's recipe is kept if it was edited."""
    from covercube.simulate import write

    recipe = folder / "recipe.yaml"
    if (
        recipe.exists()
        and not (folder / "data/simulation.json").exists()
        and b"data/catalog.json" not in recipe.read_bytes()
    ):
        raise InputError(f"{recipe} is not the demo's recipe. Choose another folder.")
    write(folder / "data")
    return recipe if recipe.exists() else write_recipe(recipe, "demo", None, None, None)


def _pipeline(name: str) -> str:
    try:
        return catalog.text("pipelines", name)
    except ValueError as error:
        raise InputError(f"--pipeline: {error}") from None


def _area(area: AreaLike, recipe: Path) -> str | list[float]:
    if bounds := typed_numbers(area):
        return bounds
    if isinstance(area, tuple | list):
        raise InputError(f"area: {area} is not west, south, east, north.")
    text = os.fspath(area)
    return text if "://" in text or os.path.isabs(text) else os.path.relpath(text, recipe.parent)


def _with(text: str, key: str, value: str) -> str:
    """Replace a top-level key. The comment above `area` describes the place that is being replaced."""
    comment = r"(?:^#.*\n)*" if key == "area" and re.search(r"\n\n(?:#.*\n)+area:", text) else ""
    changed, count = re.subn(rf"{comment}^{key}:.*\n(?:^ +\S.*\n)*", lambda _: f"{key}: {value}\n", text, flags=re.M)
    return changed if count else f"{text}\n{key}: {value}\n"
