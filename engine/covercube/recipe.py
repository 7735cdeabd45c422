"""The recipe: one YAML document that holds every stage's settings."""

import json
import os
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import Any

from pydantic import PrivateAttr

from covercube.benchmark.section import Benchmark
from covercube.change.section import Change
from covercube.classify.section import Classify
from covercube.core.documents import parse_yaml, validate
from covercube.core.errors import InputError, choices, redact
from covercube.core.location import Location, is_local
from covercube.core.settings import Href, overlaid
from covercube.core.zones import Zones
from covercube.cube.section import Cube
from covercube.forecast.section import Forecast
from covercube.report.section import Report

Changes = Iterable[str] | Mapping[str, Any]

_NAMING_LAYERS = {
    "forecast": ("target", "drivers"),
    "benchmark": ("target", "predictors", "rain", "land_types", "fire", "woody"),
    "classify": ("features",),
    "zones": ("layers", "thresholds"),
    "report": ("main", "rain", "layers"),
}


class Recipe(Cube):
    output: Href
    zones: Zones | None = None
    forecast: Forecast | None = None
    benchmark: Benchmark | None = None
    classify: Classify | None = None
    change: Change | None = None
    report: Report = Report()

    _record: str = PrivateAttr("")

    @property
    def record(self) -> str:
        """The recipe as it was written, less any credential in a URL, for the stores to keep."""
        return self._record

    def check_names(self, stages: Iterable[str]) -> None:
        """Refuse a misspelt layer in these stages' sections now, not after the hours that the cube may take."""
        for stage in stages:
            for key in _NAMING_LAYERS.get(stage, ()):
                named = getattr(getattr(self, stage), key, None) or ()
                for each in named if isinstance(named, tuple | dict) else [named]:
                    name = str(getattr(each, "layer", each))
                    if not any(f"{name}_".startswith(f"{layer}_") for layer in self.layers):
                        raise InputError(
                            f"{stage}.{key}: the recipe has no layer '{name}'. {choices(name, self.layers)}"
                        )


def load(recipe: str | os.PathLike[str] | Mapping[str, Any], changes: Changes = (), folder: str = "") -> Recipe:
    """Read a recipe from a path, a URL or a mapping, and apply changes such as "time.end=2024-11".

    A mapping's relative paths start at `folder`, or else at the working directory.
    """
    if isinstance(recipe, Mapping):
        document, name = dict(recipe), "recipe"
    else:
        href = os.fspath(recipe)
        href = os.path.abspath(href) if is_local(href) else href
        folder, name = os.path.split(href)
        document = _read(href, name)
    document = reduce(partial(overlaid, Recipe), _overrides(changes), document)
    loaded = validate(Recipe, document, name, folder)
    loaded._record = json.dumps(_redacted(document), default=str)
    return loaded


def _read(href: str, name: str) -> dict[str, Any]:
    text = None if os.path.isdir(href) else Location(href).read()
    if text is None:
        raise InputError(f"There is no recipe at {href}. `covercube init` writes one to start from.")
    document = parse_yaml(text, name)
    if not isinstance(document, dict):
        raise InputError(f"{name} is not a recipe: it should hold keys such as output, sources and layers.")
    return document


def _overrides(changes: Changes) -> Iterable[dict[str, Any]]:
    changes = [changes] if isinstance(changes, str) else changes
    for path, value in changes.items() if isinstance(changes, Mapping) else map(_assignment, changes):
        yield reduce(lambda inner, key: {key.strip(): inner}, reversed(path.split(".")), value)


def _assignment(text: str) -> tuple[str, Any]:
    path, equals, value = text.partition("=")
    if not (path and equals):
        raise InputError(f"--set {text}: write it as key.path=value, such as time.end=2024-11.")
    return path, parse_yaml(value, f"--set {path}")


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(inner) for inner in value]
    return redact(value) if isinstance(value, str) else value
