"""The built-in catalog entries and pipelines, which are YAML files shipped with the package."""

from importlib.resources import files
from typing import Any, Literal

from covercube.core.documents import merged, parse_yaml
from covercube.core.errors import choices

Shelf = Literal["catalog", "pipelines"]


def names(shelf: Shelf) -> list[str]:
    documents = (files("covercube") / "builtin" / shelf).iterdir()
    return sorted(path.name.removesuffix(".yaml") for path in documents if path.name.endswith(".yaml"))


def text(shelf: Shelf, name: str) -> str:
    name = name.strip().lower()
    if name not in names(shelf):
        what = "the catalog has no entry" if shelf == "catalog" else "there is no built-in pipeline"
        raise ValueError(f"{what} '{name}'. {choices(name, names(shelf))}")
    return (files("covercube") / "builtin" / shelf / f"{name}.yaml").read_text("utf-8")


def entry(name: str) -> dict[str, Any]:
    """An entry's fields, with those of the entry that it starts from."""
    fields = parse_yaml(text("catalog", name), f"catalog/{name}.yaml")
    return merged(entry(fields["use"]), fields) if "use" in fields else dict(fields)
