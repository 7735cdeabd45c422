"""A stage's outcome as text for the terminal."""

import re
import sys
from typing import TYPE_CHECKING, Any

import typer

from covercube.core.errors import redact

if TYPE_CHECKING:
    from covercube.job import Outcome

_UNGROUPED = {"year", "class"}


def show(outcome: "Outcome") -> None:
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
        table.add_row(*(_cell(row.get(column), column not in _UNGROUPED) for column in columns))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160)
    with console.capture() as drawn:
        console.print(table)
    typer.echo("\n" + re.sub(r" +\n", "\n", drawn.get()))


def _cell(value: object, grouped: bool) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if abs(value) >= 1000 or not value else f"{value:#.4g}"
    if type(value) is int and grouped:
        return f"{value:,}"
    return "" if value is None else str(value)
