"""The `covercube` command: parses, calls the API, prints."""

import re
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covercube import api
from covercube.core.errors import CovercubeError, redact
from covercube.core.logs import log, to_stderr

if TYPE_CHECKING:
    from covercube.job import Outcome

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
                recipe, set=changes or (), scheduler=scheduler, workers=workers, overwrite=overwrite, on_finish=_show
            )
        except KeyboardInterrupt:
            log.info("Stopped. The same command resumes from the tiles that were finished.")
            raise


for _command in ("cube", "train", *api.STAGES[1:], "run"):
    _add_stage(getattr(api, _command))


@app.command(help=api.plan.__doc__)
def plan(recipe: RecipePath, changes: Set = None, overwrite: Overwrite = False) -> None:
    _show(api.plan(recipe, set=changes or (), overwrite=overwrite))


@app.command(help=api.info.__doc__)
def info(place: Place) -> None:
    for outcome in api.info(place):
        _show(outcome)


@app.command(help="The history of a point, or of the points or polygons in a file, as CSV or Parquet.")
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
    api.demo(folder, only_data=only_data, workers=workers, overwrite=overwrite, on_finish=_show)


def _show(outcome: "Outcome") -> None:
    simulated = " (simulated data)" if outcome.store and outcome.store.layout.simulated else ""
    typer.echo(f"{outcome.stage}{simulated}: {outcome.summary}")
    for title, rows in outcome.tables.items():
        _show_table(title, rows)
    for location in (*([outcome.store.location] if outcome.store else []), *outcome.files):
        typer.echo(f"  {redact(str(location))}")


def _show_table(title: str, rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, min_width=len(title))
    columns = list(dict.fromkeys(key for row in rows for key in row))
    for column in columns:
        numeric = any(isinstance(row.get(column), int | float) for row in rows)
        table.add_column(str(column), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_cell(row.get(column)) for column in columns))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160)
    with console.capture() as drawn:
        console.print(table)
    typer.echo("\n" + re.sub(r" +\n", "\n", drawn.get()))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if abs(value) >= 1000 or not value else f"{value:#.4g}"
    if isinstance(value, int) and value >= 10_000:  # a year keeps its four digits together
        return f"{value:,}"
    return "" if value is None else str(value)


def main() -> None:
    to_stderr()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (CovercubeError, OSError) as error:
        log.error("%s", error)
        sys.exit(getattr(error, "exit_status", 1))
