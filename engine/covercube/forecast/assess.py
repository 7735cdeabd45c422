"""Scores the hindcast, and checks earlier issues against what has since been observed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, get_args

import pandas as pd

from covercube.access.stores import chances, targets
from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.forecast import scores
from covercube.forecast.card import FOLDER, Card
from covercube.forecast.distribution import QUANTILES
from covercube.forecast.layout import supposing
from covercube.forecast.outlook import Outlook
from covercube.forecast.record import Record
from covercube.forecast.section import Scenario
from covercube.forecast.tally import Tally, Weather
from covercube.learn.files import ModelFile
from covercube.learn.tiling import sharing_chunks
from covercube.store import Published

_TABLES = ("scores", "decay", "seasons", "sites", "correlations")


def score_hindcast(outlook: Outlook, hindcast: Published | None) -> dict[str, Any]:
    """Write the tables of scores, and return the part of them that metrics/forecast.json keeps."""
    job, cube, tables = outlook.job, outlook.cube, _tables(outlook, hindcast) if hindcast else {}
    for name in _TABLES:
        table = tables[name].assign(simulated=hindcast.layout.simulated) if tables and hindcast else None
        job.write_table(f"forecast_{name}", table)
    if not (tables and hindcast):
        return {"scores": []}
    test = {"from": str(cube.periods[-len(hindcast.periods)]), "periods": len(hindcast.periods), **hindcast.notes}
    return {"test": test, **{name: tables[name].to_dict("records") for name in ("scores", "decay")}}


def _tables(outlook: Outlook, hindcast: Published) -> dict[str, pd.DataFrame]:
    cube, runner = outlook.cube, outlook.job.runner
    sites = [site & cube.grid.window for site in outlook.card.split.test]
    groups = [{number: sites[number] for number in group} for group in sharing_chunks(hindcast.grid.chunks, sites)]
    issues = {cube.periods.index(period): step for step, period in enumerate(hindcast.periods)}
    sums = pd.concat(runner.map(_tallies(outlook, outlook.card, hindcast, groups, issues), "scores"), ignore_index=True)
    if sums.empty:
        return {}
    tested = range(min(issues) + 1, len(cube.periods))
    drivers = Record.of(cube, outlook.section.drivers)
    weather = runner.map((Weather(drivers, group, tested) for group in groups), "site means")
    by_lead = scores.scores(sums, ["target", "lead", "method"])
    by_site = scores.by_site(sums, dict(enumerate(sites)), cube.grid, pd.concat(weather))
    decay, seasons = scores.decay(by_lead, ["target", "method"]), scores.by_season(sums, cube.periods)
    return dict(zip(_TABLES, (by_lead, decay, seasons, by_site, scores.correlations(by_site)), strict=True))


def verify(outlook: Outlook, forecast: Published, before: Mapping[str, Any]) -> dict[str, Any]:
    """Write tables/verification. Returns each issue's rows and their fingerprint, as `before` holds the last run's.

    Each issue is scored as its own model made it: for that model's targets, and beside its baselines.
    """
    cube, checked, due = outlook.cube, {}, defaultdict[str, dict[int, int]](dict)
    observed = [name for name in targets(forecast) if name in cube.variables]
    for step, period in enumerate(forecast.periods):
        if period in cube.periods[:-1]:
            issue = cube.periods.index(period)
            seen = cube.token(observed, range(min(len(cube.periods), issue + 1 + forecast.layout.leads)))
            inputs = fingerprint(seen, forecast.token(observed, [step]))
            checked[str(period)] = before.get(str(period), {})
            if checked[str(period)].get("inputs") != inputs:
                checked[str(period)] = {"inputs": inputs, "rows": []}
                due[forecast.notes["models"][str(period)]][issue] = step
    tiles, tasks = [{0: tile} for tile in forecast.tiles], list[Tally]()
    for model_id, issues in due.items():
        model = ModelFile(outlook.job.output / FOLDER, model_id)
        card = Card.of(model) if model.location.exists() else outlook.card
        tasks += _tallies(outlook, card, forecast, tiles, issues, outlook.section.coarsen)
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
    outlook: Outlook,
    card: Card,
    store: Published,
    groups: Sequence[Mapping[int, Window]],
    issues: Mapping[int, int],
    coarsen: int = 1,
) -> Iterator[Tally]:
    """Low cover is what falls under the lowest threshold, or else under the training periods' 20th percentile."""
    for target, damping in zip(card.targets, card.damping, strict=True):
        if (name := target.name) not in outlook.cube.variables:
            continue
        thresholds = chances(store, name)
        scenarios = [scenario for scenario in get_args(Scenario) if supposing(name, scenario) in store.variables]
        names = name, *(f"{name}_{level}" for level in QUANTILES), *thresholds.values()
        arrays = {each: store.array(each) for each in (*names, *(supposing(name, each) for each in scenarios))}
        for sites, batch in product(groups, outlook.batched(sorted(issues))):
            yield Tally(
                target=target,
                low=min(outlook.thresholds, default=target.low) if name in outlook.section.target else target.low,
                damping=damping[: store.layout.leads],
                per_year=card.per_year,
                record=Record.of(outlook.cube, [name], coarsen),
                periods=len(outlook.cube.periods),
                forecasts=arrays,
                sites=sites,
                issues={issue: issues[issue] for issue in batch},
                thresholds=tuple(thresholds),
                scenarios=tuple(scenarios),
            )
