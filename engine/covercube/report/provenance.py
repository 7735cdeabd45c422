"""Where the figures came from, and what is missing from them."""

import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from covercube.access.info import crs_name
from covercube.core.areas import pixel_metres
from covercube.core.location import Location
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
    grid, periods = subject.cube.grid, subject.periods
    span = " to ".join(dict.fromkeys(map(words.when, (periods[0], periods[-1]))))
    facts = {
        "Record": f"{words.count(len(periods), subject.step)}, {span}" if subject.dated else "undated",
        "Pixel": f"about {words.number(pixel_metres(grid))} m across",
        "Projection": crs_name(grid.crs),
        **{words.capital(name) if name != "covercube" else name: value for name, value in versions(subject).items()},
    }
    return [*_archives(output, subject, recipe), Figure("Grid and versions", table=Table([], list(facts.items()), 2))]


def _archives(output: Location, subject: Subject, recipe: str) -> Iterator[Figure]:
    if len(scenes := table_of(output, "scenes")):
        given, rows = json.loads(recipe, object_hook=lambda keys: {k.strip().lower(): v for k, v in keys.items()}), []
        for name, used in scenes.groupby("source"):
            archive = (
                "simulated" if subject.simulated else _archive(given.get("sources", {}).get(str(name).lower(), {}))
            )
            days = used["period"][used["period"] != ""]
            span = f"{days.min()[:7]} to {days.max()[:7]}" if len(days) else "fixed"
            rows.append([str(name), archive, span, f"{used['scene'].nunique():,}"])
        yield Figure("Sources", table=Table(["Source", "Archive", "Periods", "Scenes or files"], rows, 3))


def gaps(story: Story) -> Iterator[Figure]:
    if not (words.known(story.hectares) and story.subject.dated):
        return
    periods = story.subject.periods if story.has("main.hectares") else story.subject.class_periods
    shares, step = np.nan_to_num(story.observed), periods[0].step
    thin = [f"{words.when(periods[n])} ({words.percent(shares[n])})" for n in np.flatnonzero(shares < _MOSTLY)[::-1]]
    listed = ", ".join(thin[:_MOST_LISTED]) + f", and {len(thin) - _MOST_LISTED} earlier" * (len(thin) > _MOST_LISTED)
    seen = f"Under {_MOSTLY:.0%} was seen in {listed}." if thin else f"At least {_MOSTLY:.0%} was seen in every {step}."
    colours = [charts.ORANGE if share < _MOSTLY else charts.SKY for share in shares]
    trace, y = (
        charts.bars("Observed", charts.dates(periods), 100 * shares, colours),
        charts.axis(units="%", range=[0, 100]),
    )
    drawn = charts.chart([trace], xaxis=charts.time_axis(step), yaxis=y, bargap=0.1)
    caption = f"Cloud and missed passes leave gaps, which are never filled in. {seen}"
    yield Figure("Share of the land that was observed", caption, drawn, width=6)


def skipped(notes: Mapping[str, Any]) -> Iterator[Figure]:
    if files := notes.get("skipped"):
        rows = [[row["file"].rpartition("/")[2], row["cause"]] for row in files[:_MOST_LISTED]]
        yield Figure(
            f"{words.count(len(files), 'file')} could not be read", table=Table(["File", "Cause"], rows, 2), width=6
        )


def _archive(source: Any) -> str:
    return source if isinstance(source, str) else source.get("use") or ("STAC" if "stac" in source else "own files")
