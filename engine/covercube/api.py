"""What `import covercube` offers. The first line of each docstring is the command's summary.

Heavy libraries are imported by the functions that need them, so that importing the package is instant.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from covercube import stages

if TYPE_CHECKING:
    import pandas
    import xarray

    from covercube.access.tasks import Readers
    from covercube.core.location import Location
    from covercube.job import Outcome
    from covercube.starters import AreaLike

PathLike: TypeAlias = str | os.PathLike[str]
RecipeLike: TypeAlias = PathLike | Mapping[str, Any]
Changes: TypeAlias = Iterable[str] | Mapping[str, Any]


class Options(TypedDict, total=False):
    """The keyword arguments of every stage, named as on the command line."""

    set: Changes
    scheduler: str | None
    workers: int | None
    overwrite: bool
    on_finish: Callable[["Outcome"], None]


class Reading(TypedDict, total=False):
    """How a query reads its places: their CRS if they state none, their columns, and a vector file's layer."""

    crs: str | int | None
    id: str | None
    x: str | None
    y: str | None
    file_layer: str | None


def cube(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Build cube.zarr, or add what is new to it."""
    return _run(recipe, "cube", options)["cube"]


def train(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Fit the forecast model again, on the cube as it now is."""
    return _run(recipe, "train", options)["train"]


def forecast(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Forecast from the newest period, scored against baselines."""
    return _run(recipe, "forecast", options)["forecast"]


def benchmark(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Rank each year's change in cover, given weather and land."""
    return _run(recipe, "benchmark", options)["benchmark"]


def classify(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Map vegetation classes in every period, and score the maps."""
    return _run(recipe, "classify", options)["classify"]


def change(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Count areas, transitions and changes in class maps."""
    return _run(recipe, "change", options)["change"]


def zones(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Tabulate each zone's history and outlook, and rank by risk."""
    return _run(recipe, "zones", options)["zones"]


def report(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Write the report, and a dated file for each property."""
    return _run(recipe, "report", options)["report"]


def run(recipe: RecipeLike, **options: Unpack[Options]) -> "dict[str, Outcome]":
    """Run every stage of the recipe, and write the report."""
    return _run(recipe, None, options)


def plan(recipe: RecipeLike, *, set: Changes = (), overwrite: bool = False) -> "Outcome":
    """Say what a run would do, or why it would be refused.

    It reads no pixels and writes nothing.
    """
    from covercube.recipe import load

    return stages.plan(load(recipe, set), overwrite)


def scenes(recipe: RecipeLike, layer: str | None = None, *, set: Changes = ()) -> "xarray.DataArray":
    """A layer's masked scenes in physical units, unreduced: a lazy (time, band, y, x) stack on the cube's grid."""
    from covercube.core.location import Location
    from covercube.cube import stack
    from covercube.recipe import load

    loaded = load(recipe, set)
    return stack.scenes(loaded, Location(loaded.output), layer)


def info(place: RecipeLike) -> "list[Outcome]":
    """Describe the stores of a recipe or an output."""
    from covercube.access.info import describe

    return describe(_output(place))


def open(place: RecipeLike, name: str | None = None, **options: Any) -> Any:
    """A store as an xarray Dataset (by default the cube), a table as a DataFrame, or metrics as a dict.

    `name` is such as "forecast", "tables/alerts" or "metrics/forecast". `options` go to `xarray.open_zarr`,
    or for a table to `pandas.read_parquet`.
    """
    from covercube.access.opening import open_part

    return open_part(_output(place), name, options)


def query(
    place: RecipeLike,
    at: Any,
    *,
    store: str | None = None,
    layers: str | Sequence[str] = (),
    start: object = None,
    end: object = None,
    thresholds: float | Sequence[float] = (),
    to: PathLike | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    **reading: Unpack[Reading],
) -> "pandas.DataFrame":
    """The history of a point, or of the points or polygons in a file.

    `at` is (longitude, latitude), a table or vector file, a DataFrame, a GeoDataFrame or a shapely geometry.
    """
    from covercube.access.query import Query, answer
    from covercube.access.stores import located

    asked = {"layers": layers, "start": start, "end": end, "thresholds": thresholds, **reading}
    readers = _readers(place, store, scheduler, workers)
    return answer(readers, at, Query.of(asked, "query"), None if to is None else located(to), overwrite)


def export(
    place: RecipeLike,
    to: PathLike,
    *,
    store: str | None = None,
    layers: str | Sequence[str] = (),
    start: object = None,
    end: object = None,
    area: "AreaLike | None" = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
) -> list[str]:
    """Copy a store to Cloud-Optimized GeoTIFFs or NetCDF."""
    from covercube.access.export import Export, write_files
    from covercube.access.stores import located

    asked = Export.of({"layers": layers, "start": start, "end": end, "area": area}, "export")
    return [file.url for file in write_files(_readers(place, store, scheduler, workers), asked, located(to), overwrite)]


def catalog() -> dict[str, dict[str, Any]]:
    """The fields of each catalog entry, by the name that a source's `use` takes."""
    from covercube.sources.catalog import entry, names

    return {name: entry(name) for name in names("catalog")}


def init(
    path: PathLike = "recipe.yaml",
    pipeline: str = "worldwide-landsat",
    *,
    area: "AreaLike | None" = None,
    start: str | None = None,
    end: str | None = None,
) -> Path:
    """Write a commented recipe for your own area and dates."""
    from covercube.starters import write_recipe

    return write_recipe(Path(path), pipeline, area, start, end)


def demo(
    folder: PathLike = "covercube-demo", *, only_data: bool = False, **options: Unpack[Options]
) -> "dict[str, Outcome]":
    """Simulate a grazing landscape, and run every stage on it."""
    from covercube.starters import write_demo

    recipe = write_demo(Path(folder))
    return {} if only_data else run(recipe, **options)


def _output(place: RecipeLike) -> "Location":
    """A recipe stands for its output."""
    from covercube.access.stores import located

    if isinstance(place, Mapping) or os.fspath(place).lower().endswith((".yaml", ".yml")):
        from covercube.recipe import load

        place = load(place).output
    return located(place)


def _readers(place: RecipeLike, store: str | None, scheduler: str | None, workers: int | None) -> "Readers":
    from covercube.access.stores import find_store
    from covercube.access.tasks import Readers

    return Readers(find_store(_output(place), store), scheduler, workers)


def _run(source: RecipeLike, command: str | None, options: Options) -> "dict[str, Outcome]":
    from covercube.recipe import load

    given: dict[str, Any] = dict(options)
    return stages.run(load(source, given.pop("set", ())), command, **given)
