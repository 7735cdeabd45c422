"""The forecast stage: a model, its hindcast and scores, and an issue from the newest period.

Torch, Numba, pandas and matplotlib are imported only by the steps that have work to do.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.forecast import issue
from covercube.forecast.card import Card
from covercube.forecast.fit import check_range, check_thresholds
from covercube.forecast.keeping import current_model, new_model
from covercube.forecast.models import Request
from covercube.forecast.record import Record
from covercube.forecast.section import Forecast
from covercube.forecast.split import step_of
from covercube.job import Job, Outcome
from covercube.learn.files import ModelFile
from covercube.learn.tiling import bounding
from covercube.store import Draft, Piece, Published

_FORECAST_TILE = 512
_HINDCAST_TILE = 256
_ISSUES_A_TASK = 8


def run(job: Job, section: Forecast) -> Outcome:
    """Forecast from the newest period, and score the model against the baselines."""
    cube = _checked_cube(job, section)
    draft = _forecast_draft(job, cube, section)
    previous = None if job.overwrite else job.find("forecast")
    inputs = cube.token([*section.target, *section.drivers])
    if previous is None or previous.notes.get("inputs") != inputs:
        _check_newest(job, cube, section)
    model = current_model(job, cube, section)
    card = Card.of(model)
    check_thresholds(issue.thresholds_of(cube, section), card.targets)

    hindcast, computed = _hindcast(job, cube, section, model)
    models = {**(previous.notes["models"] if previous else {}), str(cube.periods[-1]): model.id}
    newest = {len(cube.periods) - 1: len(draft.layout.periods) - 1}
    _build(job, cube, section, model, draft, [newest], section.coarsen)
    draft.layout = replace(draft.layout, simulated=cube.layout.simulated or card.simulated)
    forecast = job.publish(draft, {"models": models, "inputs": inputs})

    metrics = _assessed(job, cube, section, model, forecast, hindcast)
    summary = f"issued from {cube.periods[-1]} by the {card.model} model {model.id}. {_verdict(metrics, card)}"
    files = (job.output / "forecast.png", job.output / "metrics/forecast.json")
    return Outcome("forecast", summary, computed + draft.computed, forecast, _shown(metrics), files)


def train(job: Job, section: Forecast) -> Outcome:
    """Fit the model again, on the cube as it now stands."""
    if section.trained:
        raise InputError("forecast.trained names a model that is already trained. Remove that key to train a new one.")
    model = new_model(job, _checked_cube(job, section), section)
    card, seconds = Card.of(model), model.description["training"]["seconds"]
    simulated = "simulated " if card.simulated else ""
    data = f"{simulated}{card.step}s before {card.split.trained_until}"
    summary = f"{card.model} model {model.id}, fitted in {seconds:.1f} s on {data}"
    return Outcome("train", summary, 1, files=(model.location,))


def _checked_cube(job: Job, section: Forecast) -> Published:
    cube = job.open("cube")
    for key, names in (("target", section.target), ("drivers", section.drivers)):
        for name in names:
            variable = cube.variable(name, f"forecast.{key}")
            if variable.categorical or (variable.static and key == "target"):
                problem = "holds classes" if variable.categorical else "does not change with time"
                raise InputError(f"forecast.{key}: '{name}' {problem}. Choose a continuous layer with a time axis.")
    for name in section.target:
        attrs = cube.variable(name).attrs
        check_range(section.thresholds or (), name, attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf))
    for earlier, later in zip(cube.periods, cube.periods[1:], strict=False):
        if earlier.end != later.start:
            raise InputError(
                f"forecast: the cube skips from {earlier} to {later}, and a forecast needs every {later.step}. "
                "Give `time` a start and an end instead of `periods`."
            )
    return cube


def _check_newest(job: Job, cube: Published, section: Forecast) -> None:
    """Refuse to issue without a driver, or without a recent sight of the target."""
    last = len(cube.periods) - 1
    for name in (*section.drivers, *section.target):
        driver = name in section.drivers
        steps = [last] if driver else range(last, max(-1, last - section.context), -1)
        looks = (
            partial(_has_values, Record.of(cube, [name]), name, step, tile) for step in steps for tile in cube.tiles
        )
        if not any(found for _, found in job.runner.run(looks, f"checking {name}")):
            when = f"in {cube.periods[last]}, the issue date" if driver else f"since {cube.periods[steps[-1]]}"
            remedy = "take it out of `forecast.drivers`" if driver else "check its source and mask"
            raise InputError(
                f"forecast: '{name}' has no values {when}. Wait for its data, set `time.end` earlier, or {remedy}."
            )


def _has_values(record: Record, name: str, step: int, tile: Window) -> bool:
    return bool(np.isfinite(record.read(name, [step], tile)).any())


def _forecast_draft(job: Job, cube: Published, section: Forecast) -> Draft:
    """The store with the newest period as its last issue. Opening it refuses a layout that cannot be extended."""
    earlier = job.find("forecast")
    issued = (
        [period for period in earlier.periods if period < cube.periods[-1]] if earlier and not job.overwrite else []
    )
    record = Record.of(cube, section.target, section.coarsen)
    return job.draft("forecast", issue.layout(cube, section, record, [*issued, cube.periods[-1]], _FORECAST_TILE))


def _hindcast(job: Job, cube: Published, section: Forecast, model: ModelFile) -> tuple[Published | None, int]:
    """Issue from every period that is followed by a test period. A cube that has none gets no hindcast."""
    card = Card.of(model)
    issues = range(max(1, step_of(cube, card.split.test_from)) - 1, len(cube.periods) - 1)
    if not issues:
        (job.output / "hindcast.zarr").remove()
        return None, 0
    layout = issue.layout(cube, section, Record.of(cube, section.target), cube.periods[issues[0] : -1], _HINDCAST_TILE)
    sites = card.split.test if card.split.sampled else ()
    tiles = tuple(tile for tile in layout.tiles if not sites or any((site & tile).size for site in sites))
    simulated = layout.simulated or card.simulated
    draft = job.draft("hindcast", replace(layout, tiles=tiles, simulated=simulated), summary=True)
    groups = [issues[first : first + _ISSUES_A_TASK] for first in range(0, len(issues), _ISSUES_A_TASK)]
    _build(job, cube, section, model, draft, [{i: i - issues[0] for i in group} for group in groups], sites=sites)
    held_out = "sites, over the periods that training also saw" if card.split.shares_periods else "periods"
    return job.publish(draft, {"model": model.id, "held_out": held_out}), draft.computed


def _build(
    job: Job,
    cube: Published,
    section: Forecast,
    model: ModelFile,
    draft: Draft,
    groups: Sequence[Mapping[int, int]],
    coarsen: int = 1,
    sites: Sequence[Window] = (),
) -> None:
    """Forecast every tile from each group of issues, which maps periods of the cube to steps of the store."""
    names, variables = [*section.target, *section.drivers], [variable.name for variable in draft.layout.variables]
    record, thresholds, periods = Record.of(cube, names, coarsen), issue.thresholds_of(cube, section), len(cube.periods)
    foresight = section.horizon * ("observed" in section.scenarios)

    def plan() -> Iterator[Piece]:
        for steps in groups:
            inputs = fingerprint(model.id, cube.token(names, range(min(periods, max(steps) + 1 + foresight))))
            for tile in draft.layout.tiles:
                parts = tuple(site & tile for site in sites if (site & tile).size)
                window = bounding(parts) if parts else tile
                request = Request(model, record, window, list(steps), section.horizon, section.scenarios)
                task = issue.IssueTile(request, tile, steps, thresholds, periods, parts)
                yield Piece(variables, list(steps.values()), tile, inputs, task)

    label = "forecast" if draft.layout.periods[-1] == cube.periods[-1] else "hindcast"
    draft.build(job.runner, plan, label, gpu=Card.of(model).model != "default")


def _assessed(
    job: Job, cube: Published, section: Forecast, model: ModelFile, forecast: Published, hindcast: Published | None
) -> dict[str, Any]:
    """The stage's metrics. The scores, the verification and the picture are made again only if their inputs changed."""
    card, before = Card.of(model), {} if job.overwrite else job.read_metrics("forecast") or {}
    seen = cube.token([*section.target, *section.drivers])
    inputs = fingerprint(model.id, seen, forecast.manifest, hindcast and hindcast.manifest)
    made = (
        "forecast.png",
        "tables/verification.csv",
        *(["tables/forecast_scores.csv"] if before.get("scores") else []),
    )
    if before.get("inputs") == inputs and all((job.output / name).exists() for name in made):
        return before
    from covercube.forecast import assess, picture

    metrics = {
        "inputs": inputs,
        "simulated": forecast.layout.simulated,
        "model": {"id": model.id, "kind": card.model, "trained_until": str(card.split.trained_until)},
        "test": hindcast
        and {"from": str(hindcast.periods[0].shift(1)), "periods": len(hindcast.periods), **hindcast.notes},
        **(assess.score_hindcast(job, cube, section, card, hindcast) if hindcast else {"scores": []}),
        "verification": assess.verify(job, cube, section, card, forecast, before.get("verification", {})),
    }
    record, thresholds = Record.of(cube, section.target, section.coarsen), issue.thresholds_of(cube, section)
    png = picture.draw(job.runner, cube, forecast, record, section.target[0], thresholds, metrics["scores"])
    (job.output / "forecast.png").write(png)
    job.write_metrics("forecast", metrics)
    return job.read_metrics("forecast") or {}


def _verdict(metrics: Mapping[str, Any], card: Card) -> str:
    rows = [row for row in metrics["scores"] if row["lead"] == 1 and row["target"] == card.targets[0].name]
    if not rows:
        return "It has no score: no test period has been observed."
    error = next(row["mae"] for row in rows if row["method"] == "model")
    best = min((row for row in rows if not row["method"].startswith("model")), key=lambda row: row["mae"])
    where = " at held-out sites, whose periods training also saw" if card.split.shares_periods else ""
    return (
        f"Over {metrics['test']['periods']} test {card.step}s{where}, its MAE for {card.targets[0].name} one "
        f"{card.step} ahead is {error:.3g}; the best baseline, {best['method']}, has {best['mae']:.3g}."
    )


def _shown(metrics: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """For each target, a row a lead: every method's MAE, then the model's other scores."""
    tables: dict[str, dict[int, dict[str, Any]]] = {}
    for row in metrics["scores"]:
        leads = tables.setdefault(f"{row['target']}: mean absolute error on held-out data", {})
        leads.setdefault(row["lead"], {"lead": row["lead"]})[row["method"]] = row["mae"]
        if row["method"] == "model":
            others = tables.setdefault(f"{row['target']}: the model's other scores", {})
            keys = ["ssim", "nrmse", "low_mae", "pinball", "coverage_90", *(key for key in row if "brier" in key)]
            others[row["lead"]] = {"lead": row["lead"], **{key: row[key] for key in keys}}
    return {title: list(leads.values()) for title, leads in tables.items()}
