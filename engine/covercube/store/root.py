"""A store's root documents in either Zarr format. Writing them publishes it; removing them unpublishes it."""

import json
from collections.abc import Mapping
from typing import Any

from covercube.core.location import Location

Documents = Mapping[str, dict[str, Any]]

ROOTS = ("zarr.json", ".zattrs", ".zgroup", ".zmetadata")
"""In the order of writing: the one that holds the consolidated metadata comes last."""


def consolidate(documents: Documents) -> Documents:
    """The root documents, given every document of the store by its key."""
    if "zarr.json" not in documents:
        summary = {"zarr_consolidated_format": 1, "metadata": documents}
        return {".zattrs": documents[".zattrs"], ".zgroup": documents[".zgroup"], ".zmetadata": summary}
    members = {key.removesuffix("/zarr.json"): document for key, document in documents.items() if key not in ROOTS}
    summary = {"kind": "inline", "must_understand": False, "metadata": members}
    return {"zarr.json": documents["zarr.json"] | {"consolidated_metadata": summary}}


def read(location: Location) -> Documents | None:
    if (data := (location / "zarr.json").read()) is not None:
        return {"zarr.json": json.loads(data)}
    data = (location / ".zmetadata").read()
    return None if data is None else consolidate({".zattrs": {}} | json.loads(data)["metadata"])


def attributes(root: Documents) -> dict[str, Any]:
    """The root's own, which can be changed in place."""
    attrs: dict[str, Any] = root["zarr.json"].setdefault("attributes", {}) if "zarr.json" in root else root[".zattrs"]
    return attrs


def write(location: Location, root: Documents, revising: list[str]) -> None:
    attributes(root).pop("revising", None)
    attributes(root).update({"revising": revising} if revising else {})
    for key, document in root.items():
        (location / key).write(json.dumps(document).encode())


def remove(location: Location) -> None:
    for key in ("zarr.json", ".zgroup", ".zmetadata"):
        (location / key).unlink()
