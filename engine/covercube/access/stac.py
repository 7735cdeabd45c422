"""catalog.json: a static STAC 1.1 catalog of an output, with a Collection for each store, each kind of model
and the tables. Its links are relative, so the output can be moved."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import pairwise
from typing import Any

from covercube.access.legends import legend_of
from covercube.access.stores import published
from covercube.core.grid import Grid
from covercube.core.location import Location
from covercube.core.projection import LONLAT, parse_crs, route
from covercube.store import Published, Variable

Document = dict[str, Any]

_ABOUT = {
    "cube": "Each layer of the recipe in each period.",
    "forecast": "Forecasts by issue and lead: the median, quantiles, and the chance of a value under each threshold.",
    "hindcast": "Forecasts issued from held-out periods, by which the model is scored.",
    "benchmark": "Each year's change in cover, ranked against what the weather and the land predict.",
    "classes": "Class maps, with their confidence.",
    "change": "How often, when and in which direction each pixel changed class.",
    "labels": "The labels that the classifier was trained and tested on.",
    "probabilities": "The probability of each class, before smoothing over time.",
}
_EXTENSIONS = {"cube": "datacube/v2.2.0", "proj": "projection/v2.0.0", "classification": "classification/v2.0.0"}
_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "json": "application/json",
    "safetensors": "application/octet-stream",
}


def update_catalog(output: Location) -> None:
    """Describe the output as it now stands. Only what has changed is written, and the root after its children."""
    stores = published(output)
    if "cube" not in stores:
        return
    children = {each["id"]: each for each in _collections(output, stores)}
    links = [_link("child", f"./stac/{name}.json", each["description"]) for name, each in children.items()]
    if (output / "report/index.html").exists():
        links.append({"rel": "alternate", "href": "./report/index.html", "type": "text/html", "title": "Report"})
    root = _described("Catalog", "covercube", "Stores, models and tables made by covercube.", stores["cube"])
    documents = {f"stac/{name}.json": each for name, each in children.items()}
    documents["catalog.json"] = root | {"links": [_link("root", "./catalog.json"), *links]}
    for (name, document), before in zip(documents.items(), output.read_all(list(documents)), strict=True):
        if (data := json.dumps(document, indent=1, allow_nan=False).encode()) != before:
            (output / name).write(data)
    for name in (output / "stac").files():
        if f"stac/{name}" not in documents:
            (output / "stac" / name).unlink()


def _collections(output: Location, stores: Mapping[str, Published]) -> Iterator[Document]:
    cube = stores["cube"]

    def collection(name: str, about: str, store: Published, times: list[str | None], fields: Document) -> Document:
        extent = {"spatial": {"bbox": [_bbox(store.grid)]}, "temporal": {"interval": [times]}}
        used = [path for key, path in _EXTENSIONS.items() if f'"{key}:' in json.dumps(fields)]
        links = [_link(rel, "../catalog.json") for rel in ("root", "parent")] + fields.pop("links", [])
        return _described("Collection", name, about, store) | {
            "stac_extensions": [f"https://stac-extensions.github.io/{path}/schema.json" for path in used],
            "license": "other",
            "extent": extent,
            "links": links,
            **fields,
        }

    for name, store in stores.items():
        yield collection(name, _ABOUT[name], store, _interval(store), _store(name, store))
    for name, assets in _models(output).items():
        about = f"The models of the {name} stage: weights in safetensors, each beside its description."
        yield collection(f"model-{name}", about, cube, [None, None], {"assets": assets})
    if tables := {name: _asset(f"tables/{name}", "data") for name in (output / "tables").files() if _kind(name)}:
        yield collection("tables", "Tidy tables, as CSV and Parquet.", cube, [None, None], {"assets": tables})


def _described(kind: str, name: str, about: str, store: Published) -> Document:
    note = " Made from simulated data, not from observations." * store.layout.simulated
    return {"type": kind, "stac_version": "1.1.0", "id": name, "description": about + note}


def _link(rel: str, href: str, title: str = "") -> Document:
    return {"rel": rel, "href": href, "type": "application/json"} | ({"title": title} if title else {})


def _kind(name: str) -> str | None:
    return _TYPES.get(name.rpartition(".")[2])


def _asset(path: str, *roles: str) -> Document:
    return {"href": f"../{path}", "type": _kind(path), "roles": list(roles)}


def _models(output: Location) -> dict[str, dict[str, Document]]:
    """The assets of each folder of models. The role `current` marks the one that the stage now uses."""
    folders: dict[str, dict[str, Document]] = defaultdict(dict)
    files = (output / "models").files()
    for path in (file for file in files if file.endswith("/current.json")):
        folder, current = path.rpartition("/")[0], json.loads((output / "models" / path).read() or "{}").get("id")
        for file in files:
            if named := re.fullmatch(rf"{re.escape(folder)}/(([0-9a-f]{{16}})\.(json|safetensors))", file):
                roles = ["metadata" if named[3] == "json" else "model", *["current"] * (named[2] == current)]
                folders[folder][named[1]] = _asset(f"models/{file}", *roles)
    return folders


def _store(name: str, store: Published) -> Document:
    grid, layout, crs = store.grid, store.layout, parse_crs(store.grid.crs)
    code = grid.crs if re.fullmatch(r"\w+:\w+", grid.crs) else None
    target = {"href": f"../{name}.zarr", "type": f"application/vnd.zarr; version={layout.zarr_format}"}
    placement = {
        "proj:code": code,
        **({} if code else {"proj:wkt2": crs.to_wkt()}),
        "proj:shape": list(grid.shape),
        "proj:transform": list(grid.transform[:6]),
    }
    variables = {
        each.name: {"type": "data", "dimensions": list(layout.dimensions(each)), **_meaning(each)}
        for each in layout.variables
    }
    return {
        "cube:dimensions": _dimensions(store),
        "cube:variables": variables,
        "assets": {"data": {**target, "roles": ["data"], **placement, "bands": list(map(_band, layout.variables))}},
        "links": [{"rel": "store", **target}],
    }


def _dimensions(store: Published) -> Document:
    grid, (west, south, east, north) = store.grid, store.grid.geobox.boundingbox
    system = int(grid.crs[5:]) if grid.crs.startswith("EPSG:") else parse_crs(grid.crs).to_wkt()
    dimensions: Document = {}
    if periods := store.periods:
        regular = all(one.end == other.start for one, other in pairwise(periods))
        starts = [_instant(period.start) for period in periods]
        spacing = {"step": f"P{periods[0].months}M"} if regular else {"step": None, "values": starts}
        dimensions[store.layout.axis] = {"type": "temporal", "extent": [starts[0], starts[-1]], **spacing}
    if leads := store.layout.leads:
        dimensions["lead"] = {"type": "lead", "description": "periods ahead", "values": list(range(1, leads + 1))}
    for axis, extent, step in (("y", [south, north], grid.transform.e), ("x", [west, east], grid.transform.a)):
        dimensions[axis] = {"type": "spatial", "axis": axis, "extent": extent, "step": step, "reference_system": system}
    return dimensions


def _meaning(variable: Variable) -> Document:
    pairs = ("description", "long_name"), ("unit", "units")
    return {key: variable.attrs[attribute] for key, attribute in pairs if variable.attrs.get(attribute)}


def _band(variable: Variable) -> Document:
    """A class's `name` is for machines, and may hold only ASCII letters, digits, - and _."""
    classes = [
        {
            "value": code,
            "name": re.sub(r"[^0-9A-Za-z_-]+", "_", title) or str(code),
            "title": title,
            "color_hint": colour[1:].upper(),
        }
        for code, (title, colour) in legend_of(variable).items()
    ]
    return {"name": variable.name, **_meaning(variable)} | ({"classification:classes": classes} if classes else {})


def _interval(store: Published) -> list[str | None]:
    """From the first day that the values describe to the last, both included."""
    if not store.periods:
        return [None, None]
    leads = store.layout.leads
    first, last = store.periods[0].shift(min(1, leads)), store.periods[-1].shift(leads)
    return [_instant(first.start), f"{date.fromordinal(last.end.toordinal() - 1)}T23:59:59Z"]


def _instant(day: date) -> str:
    return f"{day}T00:00:00Z"


def _bbox(grid: Grid) -> list[float]:
    """West is greater than east where the grid crosses the antimeridian."""
    west, south, east, north = route(grid.crs, LONLAT).transform_bounds(*grid.geobox.boundingbox)
    west, east = (-180, 180) if east - west >= 360 else ((west + 180) % 360 - 180, 180 - (180 - east) % 360)
    return [round(edge, 7) for edge in (west, max(south, -90), east, min(north, 90))]
