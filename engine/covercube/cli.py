"""The `covercube` command: parses, calls the API, prints."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from covercube import api, stages
from covercube.core.errors import CovercubeError, redact
from covercube.core.logs import log, to_stderr
from covercube.printing import show

app = typer.Typer(
    help="Zarr cubes, forecasts and benchmarks of ground cover from satellite and climate archives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RecipePath = Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML recipe: a path or a URL.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change a setting of the recipe.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Threads to use here. Default: one a core.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace this stage's output.")]
Place = Annotated[str, typer.Argument(metavar="RECIPE|OUTPUT|STORE")]
Store = Annotated[str | None, typer.Option(metavar="NAME", help="forecast, benchmark, classes... Default: cube.")]
Layers = Annotated[list[str] | None, typer.Option(metavar="NAME,...", help="Variables to read. Default: all.")]
Start = Annotated[str | None, typer.Option(metavar="DATE", help="The first year, month or day.")]
End = Annotated[str | None, typer.Option(metavar="DATE", help="The last year, month or day.")]
Area = Annotated[str | None, typer.Option(metavar="FILE|W,S,E,N", help="A vector file, or bounds in degrees.")]
Replace = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"covercube {version('covercube')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _add_stage(function: Callable[..., object]) -> None:
    @app.command(function.__name__, help=function.__doc__)
    def command(
        recipe: RecipePath,
        changes: Set = None,
        scheduler: Scheduler = None,
        workers: Workers = None,
        overwrite: Overwrite = False,
    ) -> None:
        try:
            function(
                recipe, set=changes or (), scheduler=scheduler, workers=workers, overwrite=overwrite, on_finish=show
            )
        except KeyboardInterrupt:
            log.info("Stopped. The same command resumes from the tiles that were finished.")
            raise


for _command in ("cube", "train", *stages.STAGES[1:], "run"):
    _add_stage(getattr(api, _command))


@app.command(help=api.plan.__doc__)
def plan(recipe: RecipePath, changes: Set = None, overwrite: Overwrite = False) -> None:
    show(api.plan(recipe, set=changes or (), overwrite=overwrite))


@app.command(help=api.info.__doc__)
def info(place: Place) -> None:
    for outcome in api.info(place):
        show(outcome)


@app.command(help="Tabulate the history of points or polygons.")
def query(
    place: Place,
    at: Annotated[str, typer.Option(metavar="LON,LAT|FILE", help="A point, a table of points, or a vector file.")],
    store: Store = None,
    layers: Layers = None,
    start: Start = None,
    end: End = None,
    thresholds: Annotated[
        list[float] | None, typer.Option("--threshold", metavar="VALUE", help="Give each polygon's area under it.")
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="FILE", help="A .csv or .parquet file. Default: print CSV.")] = None,
    crs: Annotated[str | None, typer.Option("--crs", metavar="CRS", help="For places that state none.")] = None,
    id: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The column of names.")] = None,
    x: Annotated[str | None, typer.Option("--x", metavar="COLUMN", help="The column of longitudes.")] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="COLUMN", help="The column of latitudes.")] = None,
    file_layer: Annotated[str | None, typer.Option(metavar="NAME", help="The layer of a vector file.")] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overwrite: Replace = False,
) -> None:
    from covercube.core.tables import csv_bytes

    part: dict[str, Any] = {"store": store, "layers": layers or (), "start": start, "end": end}
    reading = api.Reading(crs=crs, id=id, x=x, y=y, file_layer=file_layer)
    running: dict[str, Any] = {"overwrite": overwrite, "scheduler": scheduler, "workers": workers}
    table = api.query(place, at, thresholds=thresholds or (), to=to, **part, **reading, **running)
    typer.echo(f"Wrote {len(table):,} rows to {redact(to)}" if to else csv_bytes(table), nl=bool(to))


@app.command(help=api.export.__doc__)
def export(
    place: Place,
    to: Annotated[str, typer.Option(metavar="FOLDER|FILE", help="A folder, a .tif file or a .nc file.")],
    store: Store = None,
    layers: Layers = None,
    start: Start = None,
    end: End = None,
    area: Area = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overwrite: Replace = False,
) -> None:
    part: dict[str, Any] = {"store": store, "layers": layers or (), "start": start, "end": end, "area": area}
    files = api.export(place, to, **part, overwrite=overwrite, scheduler=scheduler, workers=workers)
    typer.echo(f"Wrote {redact(files[0])}" + f" and {len(files) - 1:,} more" * (len(files) > 1))


@app.command(help="List the archives that a source can `use`, with their bands.")
def catalog() -> None:
    for name, entry in api.catalog().items():
        bands = (
            f"{band} ({fields['units']})" if fields.get("units", "1") != "1" else band
            for band, fields in entry["bands"].items()
        )
        typer.echo(f"{name}\n    {entry['title']}\n    bands: {', '.join(bands)}")


@app.command(help=api.init.__doc__)
def init(
    path: Annotated[str, typer.Argument(metavar="[RECIPE]")] = "recipe.yaml",
    pipeline: Annotated[
        str, typer.Option(metavar="NAME", help="The built-in pipeline to start from.")
    ] = "worldwide-landsat",
    area: Area = None,
    start: Start = None,
    end: End = None,
) -> None:
    written = api.init(path, pipeline, area=area, start=start, end=end)
    typer.echo(f"Wrote {written}. Check it with `covercube plan`, then use `covercube run`.")


@app.command(help=api.demo.__doc__)
def demo(
    folder: Annotated[str, typer.Argument(metavar="[FOLDER]")] = "covercube-demo",
    only_data: Annotated[bool, typer.Option("--only-data", help="Write the data and the recipe, and stop.")] = False,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    api.demo(folder, only_data=only_data, workers=workers, overwrite=overwrite, on_finish=show)


def main() -> None:
    atexit.register(gc.freeze)  # or Python spends half a second collecting what the system is about to free
    to_stderr()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (CovercubeError, OSError) as error:
        log.error("%s", error)
        sys.exit(getattr(error, "exit_status", 1))
