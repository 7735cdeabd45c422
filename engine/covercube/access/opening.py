"""Any part of an output, as the object that an analyst would want."""

import json
from typing import Any

from covercube.access.stores import ALL_STORES, find_store, nothing_at, published
from covercube.core.errors import InputError, choices
from covercube.core.location import Location
from covercube.core.tables import read_table

_FOLDERS = ("tables", "metrics")
_SUFFIXES = ("csv", "parquet", "json")


def open_part(place: Location, name: str | None, options: dict[str, Any]) -> Any:
    """A store as a Dataset, a table as a DataFrame, or a stage's metrics as a dict."""
    output, *last = place.url.rsplit("/", 2)
    if name is None and len(last) == 2 and last[0] in _FOLDERS and last[1].endswith(_SUFFIXES):
        place, name = Location(output), "/".join(last)
    name = name and name.lower()
    if name is None or name.removesuffix(".zarr") in ALL_STORES:
        return find_store(place, name).dataset(**options)
    folder, _, stem = name.partition(".")[0].rpartition("/")
    if folder == "metrics" and (data := (place / f"metrics/{stem}.json").read()) is not None:
        return json.loads(data)
    if folder in ("", "tables") and (table := read_table(place / "tables", stem, **options)) is not None:
        return table
    files = (f"{folder}/{file.partition('.')[0]}" for folder in _FOLDERS for file in (place / folder).files())
    if not (present := dict.fromkeys([*published(place), *files])):
        raise nothing_at(place)
    raise InputError(f"{place} has no '{name}'. {choices(name, present)}")
