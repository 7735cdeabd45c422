"""Where the figures came from, and what is missing from them."""

import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from covercube.core.areas import pixel_metres
from covercube.core.location import Location
from covercube.core.projection import parse_crs
from covercube.report import charts, words
from covercube.report.book import table_of
from covercube.report.charts import Figure, Table
from covercube.report.story import Story
from covercube.report.subject import Subject

_MOSTLY = 0.8
_MOST_LISTED = 12


def versions(subject: Subject) -> dict[str, str]:
    """The software, the data and each model, by name."""
    stores, cube = subject.stores, subject.cube
    found = {"covercube": version("covercube"), "data": cube.token(cube.variables)[:8]}
    if (forecast := stores.get("forecast")) and forecast.notes:
        found["forecast model"] = forecast.notes["models"][str(forecast.periods[-1])]
    if benchmark := stores.get("benchmark"):
        found["benchmark model"] = benchmark.notes["model"]
    for era, model in stores["classes"].notes["models"].items() if "classes" in stores else ():
        found[f"{era} classifier".strip()] = model
    return found


def sources(output: Location, subject: Subject, recipe: str) -> list[Figure]:
    """What anybody may be told: nothing here is of one zone or another."""
    grid, periods, scenes = subject.cube.grid, subject.periods, table_of(output, "scenes")
    facts = {
        "Record": f"{words.count(len(periods), subject.step)}, {words.when(periods[0])} to {words.when(periods[-1])}",
        "Pixel": f"about {words.number(pixel_metres(grid))} m across",
        "Projection": grid.crs if len(grid.crs) < 20 else _projection(grid.crs),
        **{words.capital(name) if name != "covercube" else name: value for name, value in versions(subject).items()},
    }
    figures = [Figure("Grid and versions", table=Table([], list(facts.items()), 2))]
    if len(scenes):
        given, rows = json.loads(recipe, object_hook=lambda keys: {k.strip().lower(): v for k, v in keys.items()}), []
        for name, used in scenes.groupby("source"):
            archive, days = (
                _archive(given.get("sources", {}).get(str(name).lower(), {})),
                used["period"][used["period"] != ""],
            )
            span = f"{days.min()[:7]} to {days.max()[:7]}" if len(days) else "fixed"
            rows.append(
                [str(name), "simulated" if subject.simulated else archive, span, f"{used['scene'].nunique():,}"]
            )
        figures.insert(0, Figure("Sources", table=Table(["Source", "Archive", "Periods", "Scenes or files"], rows, 3)))
    return figures


def gaps(story: Story) -> Iterator[Figure]:
    subject = story.subject
    if not words.known(story.hectares):
        return
    store = subject.cube if story.has("main.hectares") or not subject.class_store else subject.class_store
    shares = np.nan_to_num(story.observed)
    thin = [
        f"{words.when(p)} ({words.percent(share)})"
        for p, share in zip(store.periods, shares, strict=True)
        if share < _MOSTLY
    ]
    listed = ", ".join(thin[::-1][:_MOST_LISTED]) + f", and {len(thin) - _MOST_LISTED} earlier" * (
        len(thin) > _MOST_LISTED
    )
    step = store.periods[0].step
    caption = (
        f"Under {_MOSTLY:.0%} was seen in {listed}." if thin else f"At least {_MOSTLY:.0%} was seen in every {step}."
    )
    trace = charts.bars(
        "Observed",
        charts.dates(store.periods),
        100 * shares,
        [charts.ORANGE if share < _MOSTLY else charts.SKY for share in shares],
    )
    drawn = charts.chart(
        [trace], xaxis=charts.time_axis(step), yaxis=charts.axis(units="%", range=[0, 100]), bargap=0.1
    )
    yield Figure(
        "Share of the land that was observed",
        f"Cloud and missed passes leave gaps, which are never filled in. {caption}",
        drawn,
        width=6,
    )


def skipped(notes: Mapping[str, Any]) -> Iterator[Figure]:
    if files := notes.get("skipped"):
        rows = [[row["file"].rpartition("/")[2], row["cause"]] for row in files[:_MOST_LISTED]]
        yield Figure(
            f"{words.count(len(files), 'file')} could not be read", table=Table(["File", "Cause"], rows, 2), width=6
        )


def _archive(source: Any) -> str:
    return source if isinstance(source, str) else source.get("use") or ("STAC" if "stac" in source else "own files")


def _projection(text: str) -> str:
    crs = parse_crs(text)
    unnamed = crs.name.lower() in ("unknown", "unnamed") and crs.coordinate_operation
    return crs.coordinate_operation.method_name if unnamed and crs.coordinate_operation else crs.name
