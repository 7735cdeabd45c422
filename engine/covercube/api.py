"""What `import covercube` offers. Only this module knows the order of the stages.

Heavy libraries are imported by the functions that need them, so that importing the package is instant.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from covercube.core.errors import InputError

if TYPE_CHECKING:
    import pandas
    import xarray

    from covercube.access.tasks import Readers
    from covercube.core.location import Location
    from covercube.job import Outcome
    from covercube.recipe import Recipe
    from covercube.starters import AreaLike

PathLike: TypeAlias = str | os.PathLike[str]
RecipeLike: TypeAlias = PathLike | Mapping[str, Any]
Changes: TypeAlias = Iterable[str] | Mapping[str, Any]

STAGES = ("cube", "forecast", "benchmark", "classify", "change", "zones", "report")
_SUMMARIES = ("zones", "report")  # they read every stage before them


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
    """Fit the forecast model again, on the cube as it now stands."""
    return _run(recipe, "train", options)["train"]


def forecast(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Forecast from the newest period, and score the model against the baselines."""
    return _run(recipe, "forecast", options)["forecast"]


def benchmark(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Rank each year's change in cover against what the weather and the land predict."""
    return _run(recipe, "benchmark", options)["benchmark"]


def classify(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Map vegetation classes in every period, and assess their accuracy."""
    return _run(recipe, "classify", options)["classify"]


def change(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Count areas, transitions and changes in a series of class maps."""
    return _run(recipe, "change", options)["change"]


def zones(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Tabulate every zone's history and outlook, and rank the zones by the land at risk."""
    return _run(recipe, "zones", options)["zones"]


def report(recipe: RecipeLike, **options: Unpack[Options]) -> "Outcome":
    """Write report/index.html, and one dated file for each group of zones."""
    return _run(recipe, "report", options)["report"]


def run(recipe: RecipeLike, **options: Unpack[Options]) -> "dict[str, Outcome]":
    """Run every stage that the recipe has a section for, and then write the report."""
    return _run(recipe, None, options)


def plan(recipe: RecipeLike, *, set: Changes = (), overwrite: bool = False) -> "Outcome":
    """Say what the cube stage would find and do. It reads no pixels and writes nothing."""
    from covercube.core.location import Location
    from covercube.cube.survey import survey
    from covercube.recipe import load

    loaded = load(recipe, set)
    loaded.check_names(STAGES)
    return survey(loaded, Location(loaded.output), overwrite)


def scenes(recipe: RecipeLike, layer: str | None = None, *, set: Changes = ()) -> "xarray.DataArray":
    """A layer's masked scenes in physical units, unreduced: a lazy (time, band, y, x) stack on the cube's grid."""
    from covercube.core.location import Location
    from covercube.cube import stack
    from covercube.recipe import load

    loaded = load(recipe, set)
    return stack.scenes(loaded, Location(loaded.output), layer)


def info(place: RecipeLike) -> "list[Outcome]":
    """Describe the stores of a recipe or an output folder, or one store."""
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
    """Copy a store to a folder of Cloud-Optimized GeoTIFFs, to one .tif, or to one NetCDF file (.nc)."""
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
    """Write a commented recipe from a built-in pipeline, for your own area and dates."""
    from covercube.starters import write_recipe

    return write_recipe(Path(path), pipeline, area, start, end)


def demo(
    folder: PathLike = "covercube-demo", *, only_data: bool = False, **options: Unpack[Options]
) -> "dict[str, Outcome]":
    """Simulate a grazing landscape in a folder, and run every stage on it."""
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
    from covercube.access.stac import update_catalog
    from covercube.core.location import Location
    from covercube.job import Job
    from covercube.recipe import load
    from covercube.running import running

    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    recipe = load(source, options.get("set", ()))
    steps, output, outcomes = _steps(recipe, command), Location(recipe.output), {}
    recipe.check_names(map(_stage, steps))
    if recipe.zones and {"benchmark", "change", "zones"} & {*steps}:
        recipe.zones.polygons  # noqa: B018  (a bad file is refused before the hours that the cube may take)
    with running(output, command or "run", options.get("scheduler"), options.get("workers")) as (lease, runner):
        for step in steps:
            overwrite = options.get("overwrite", False) and command in (None, step)
            job = Job(output, runner, lease, recipe.record, recipe.zones, overwrite)
            stage = _stage(step)
            function = getattr(import_module(f"covercube.{stage}.stage"), "run" if step == stage else step)
            outcomes[step] = function(job, recipe if stage == "cube" else getattr(recipe, stage))
            if outcomes[step].computed or step == steps[-1]:
                lease.check()
                update_catalog(output)
            if "on_finish" in options:
                options["on_finish"](outcomes[step])
    return outcomes


def _stage(command: str) -> str:
    return "forecast" if command == "train" else command


def _steps(recipe: "Recipe", command: str | None) -> list[str]:
    """The command, after the stages that it reads from."""
    present = [stage for stage in STAGES if stage == "cube" or getattr(recipe, stage) is not None]
    if command is None:
        return present
    if _stage(command) not in present:
        raise InputError(f"The recipe has no `{_stage(command)}` section. Add one; docs/recipe.md lists its keys.")
    if command in _SUMMARIES:
        return present[: present.index(command) + 1]
    needs_map = command == "change" and recipe.change and recipe.change.of == "classes" and recipe.classify
    return list(dict.fromkeys(["cube", *(["classify"] if needs_map else []), command]))
