"""Scores the hindcast, and checks earlier issues against what has since been observed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.forecast import scores
from covercube.forecast.outlook import Outlook
from covercube.forecast.record import Record
from covercube.forecast.tally import Tally, Weather
from covercube.forecast.variables import target_variables
from covercube.store import Published

_TABLES = ("scores", "decay", "seasons", "sites", "correlations")


def score_hindcast(outlook: Outlook, hindcast: Published | None) -> dict[str, Any]:
    """Write the tables of scores, and return the part of them that metrics/forecast.json keeps."""
    job, cube, tables = outlook.job, outlook.cube, _tables(outlook, hindcast) if hindcast else {}
    for name in _TABLES:
        if tables and hindcast:
            job.write_table(f"forecast_{name}", tables[name].assign(simulated=hindcast.layout.simulated))
        else:
            job.remove_table(f"forecast_{name}")
    if not (tables and hindcast):
        return {"scores": []}
    test = {"from": str(cube.periods[-len(hindcast.periods)]), "periods": len(hindcast.periods), **hindcast.notes}
    return {"test": test, **{name: tables[name].to_dict("records") for name in ("scores", "decay")}}


def _tables(outlook: Outlook, hindcast: Published) -> dict[str, pd.DataFrame]:
    cube, runner, record = outlook.cube, outlook.job.runner, outlook.record()
    sites = {number: site & cube.grid.window for number, site in enumerate(outlook.card.split.test)}
    groups: dict[tuple[int, int], dict[int, Window]] = defaultdict(dict)
    for number, site in sites.items():
        groups[site.row // hindcast.grid.tile, site.col // hindcast.grid.tile][number] = site
    issues = {cube.periods.index(period): step for step, period in enumerate(hindcast.periods)}
    tasks = (task for group in groups.values() for task in _tallies(outlook, record, hindcast, group, issues))
    sums = pd.concat(runner.map(tasks, "scores"), ignore_index=True)
    if sums.empty:
        return {}
    tested = range(min(issues) + 1, len(cube.periods))
    weather = runner.map((Weather(record, outlook.section.drivers, g, tested) for g in groups.values()), "site means")
    by_lead = scores.scores(sums, ["target", "lead", "method"])
    by_site = scores.by_site(sums, sites, cube.grid, pd.concat(weather))
    decay, seasons = scores.decay(by_lead, ["target", "method"]), scores.by_season(sums, cube.periods)
    return dict(zip(_TABLES, (by_lead, decay, seasons, by_site, scores.correlations(by_site)), strict=True))


def verify(outlook: Outlook, forecast: Published, before: Mapping[str, Any]) -> dict[str, Any]:
    """Write tables/verification. Returns each issue's rows and their fingerprint, as `before` holds the last run's."""
    cube, names, checked, due = outlook.cube, outlook.section.target, {}, {}
    for step, period in enumerate(forecast.periods):
        if period in cube.periods[:-1]:
            issue = cube.periods.index(period)
            seen = cube.token(names, range(min(len(cube.periods), issue + 1 + forecast.layout.leads)))
            inputs = fingerprint(seen, forecast.token(names, [step]))
            checked[str(period)] = before.get(str(period), {})
            if checked[str(period)].get("inputs") != inputs:
                checked[str(period)], due[issue] = {"inputs": inputs, "rows": []}, step
    record = outlook.record(outlook.section.coarsen)
    tasks = (task for tile in forecast.tiles for task in _tallies(outlook, record, forecast, {0: tile}, due))
    sums = pd.concat([pd.DataFrame(), *outlook.job.runner.map(tasks, "verification")], ignore_index=True)
    for row in [] if sums.empty else scores.scores(sums, ["target", "issue", "lead", "method"]).to_dict("records"):
        issued = cube.periods[row.pop("issue")]
        dates = {"issued": issued.start.isoformat(), "time": issued.shift(row["lead"]).start.isoformat()}
        checked[str(issued)]["rows"].append({**dates, "model": forecast.notes["models"][str(issued)], **row})
    rows = [row for issue in checked.values() for row in issue["rows"]]
    table = pd.DataFrame(rows, columns=None if rows else ["issued", "time", "model", "target", "lead", "method", "mae"])
    outlook.job.write_table("verification", table.assign(simulated=forecast.layout.simulated))
    return checked


def _tallies(
    outlook: Outlook, record: Record, store: Published, sites: Mapping[int, Window], issues: Mapping[int, int]
) -> Iterator[Tally]:
    cube, section, card = outlook.cube, outlook.section, outlook.card
    for target, damping in zip(card.targets, card.damping, strict=True):
        arrays = {each.name: store.array(each.name) for each in target_variables(cube, section, target.name)}
        for group in outlook.batched(sorted(issues)):
            yield Tally(
                target=target,
                damping=damping[: section.horizon],
                per_year=card.per_year,
                record=record,
                periods=len(cube.periods),
                forecasts=arrays,
                sites=sites,
                issues={issue: issues[issue] for issue in group},
                thresholds=outlook.thresholds,
                scenarios=section.scenarios,
            )
