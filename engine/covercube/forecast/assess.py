"""Scores the hindcast, and checks earlier issues against what has since been observed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.forecast import scores
from covercube.forecast.card import Card
from covercube.forecast.issue import FLAG, thresholds_of
from covercube.forecast.record import Record
from covercube.forecast.section import Forecast
from covercube.forecast.tally import Tally, Weather
from covercube.job import Job
from covercube.store import Published

_ISSUES_A_TASK = 16


def score_hindcast(job: Job, cube: Published, section: Forecast, card: Card, hindcast: Published) -> dict[str, Any]:
    """Write the tables of scores, and return those that metrics/forecast.json keeps."""
    sites = {number: site & cube.grid.window for number, site in enumerate(card.split.test)}
    record, groups = Record.of(cube, [layer.name for layer in card.layers]), _by_tile(sites, hindcast.grid.tile)
    issues = [(cube.periods.index(period), step) for step, period in enumerate(hindcast.periods)]
    parts = [dict(issues[first : first + _ISSUES_A_TASK]) for first in range(0, len(issues), _ISSUES_A_TASK)]
    tasks = (_tally(cube, section, card, record, hindcast, group, part) for group in groups for part in parts)
    sums = pd.concat(job.runner.map(tasks, "scores"), ignore_index=True)
    if sums.empty:
        return {"scores": []}
    drivers, tested = tuple(layer.name for layer in card.drivers), range(issues[0][0] + 1, len(cube.periods))
    weather = job.runner.map((Weather(record, drivers, group, tested) for group in groups), "site means")
    by_lead = scores.scores(sums, ["target", "lead", "method"])
    by_site = scores.by_site(sums, sites, cube.grid, pd.concat(weather))
    tables = {
        "scores": by_lead,
        "decay": scores.decay(by_lead, ["target", "method"]),
        "seasons": scores.by_season(sums, cube.periods),
        "sites": by_site,
        "correlations": scores.correlations(by_site),
    }
    for name, table in tables.items():
        job.write_table(f"forecast_{name}", table.assign(simulated=hindcast.layout.simulated))
    return {name: tables[name].to_dict("records") for name in ("scores", "decay")}


def verify(
    job: Job, cube: Published, section: Forecast, card: Card, forecast: Published, before: Mapping[str, Any]
) -> dict[str, Any]:
    """Write tables/verification. Returns each issue's rows and their fingerprint, as `before` holds the last run's."""
    names, leads = [target.name for target in card.targets], forecast.layout.leads
    record, checked, due = Record.of(cube, names, section.coarsen), {}, {}
    for step, period in enumerate(forecast.periods):
        if period in cube.periods[:-1]:
            issue = cube.periods.index(period)
            seen = cube.token(names, range(min(len(cube.periods), issue + 1 + leads)))
            inputs = fingerprint(seen, forecast.token(names, [step]), card.damping, list(forecast.variables))
            checked[str(period)] = before.get(str(period), {})
            if checked[str(period)].get("inputs") != inputs:
                checked[str(period)], due[issue] = {"inputs": inputs, "rows": []}, step
    tasks = [_tally(cube, section, card, record, forecast, {0: tile}, due) for tile in forecast.tiles if due]
    sums = pd.concat([pd.DataFrame(), *job.runner.map(tasks, "verification")], ignore_index=True)
    for row in [] if sums.empty else scores.scores(sums, ["target", "issue", "lead", "method"]).to_dict("records"):
        issued = cube.periods[row.pop("issue")]
        dates = {"issued": issued.start.isoformat(), "time": issued.shift(row["lead"]).start.isoformat()}
        checked[str(issued)]["rows"].append({**dates, "model": forecast.notes["models"][str(issued)], **row})
    rows = [row for issue in checked.values() for row in issue["rows"]]
    table = pd.DataFrame(rows, columns=None if rows else ["issued", "time", "model", "target", "lead", "method", "mae"])
    job.write_table("verification", table.assign(simulated=forecast.layout.simulated))
    return checked


def _tally(
    cube: Published,
    section: Forecast,
    card: Card,
    record: Record,
    store: Published,
    sites: Mapping[int, Window],
    issues: Mapping[int, int],
) -> Tally:
    arrays = {name: store.array(name) for name in store.variables if name != FLAG}
    return Tally(
        card, record, arrays, sites, issues, len(cube.periods), thresholds_of(cube, section), section.scenarios
    )


def _by_tile(sites: Mapping[int, Window], tile: int) -> Iterable[dict[int, Window]]:
    groups: dict[tuple[int, int], dict[int, Window]] = defaultdict(dict)
    for number, site in sites.items():
        groups[site.row // tile, site.col // tile][number] = site
    return list(groups.values())
