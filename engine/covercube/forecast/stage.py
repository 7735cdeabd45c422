"""The forecast stage: a model, an issue from the newest period, and the hindcast that says how far to trust it.

Torch, Numba, pandas and matplotlib are imported only by the steps that have work to do.
"""

from collections.abc import Mapping
from typing import Any

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.forecast.card import Card
from covercube.forecast.checks import check_cube, check_newest, check_thresholds
from covercube.forecast.earlier import continued, set_aside
from covercube.forecast.keeping import current_model, new_model, usable_model
from covercube.forecast.layout import forecast_layout
from covercube.forecast.outlook import Outlook
from covercube.forecast.section import Forecast
from covercube.job import Job, Outcome
from covercube.prospect import Prospect
from covercube.store import Published

PICTURE = "forecast.png"


def foresee(prospect: Prospect, section: Forecast) -> None:
    """Refuse what the cube's layout shows cannot be forecast, before any work is done."""
    check_cube(prospect.cube, section)
    if not prospect.overwrite and (held := prospect.find("forecast")):
        continued(held, forecast_layout(prospect.cube, section))
    usable_model(prospect.output, prospect.cube, section, prospect.overwrite)


def run(job: Job, section: Forecast) -> Outcome:
    """Forecast from the newest period, and score the model against the baselines."""
    cube, held = job.open("cube"), job.find("forecast")
    foresee(Prospect(cube, job.output, overwrite=job.overwrite), section)
    if held is None or held.notes["inputs"] != cube.token(section.layers):
        check_newest(cube, section, job.runner)
    outlook = Outlook(job, cube, section, current_model(job, cube, section))
    check_thresholds(outlook.thresholds, outlook.card.targets)
    kept = [set_aside(job, held)] if job.overwrite and held and held.periods != cube.periods[-1:] else []
    forecast, issued = outlook.issue(None if job.overwrite else held)
    hindcast, tested = outlook.hindcast()
    metrics = _assessed(outlook, forecast, hindcast)
    model = f"{outlook.card.model} model {outlook.model.id}"
    summary = f"issued from {cube.periods[-1]} by the {model}. {_verdict(metrics, outlook.card)}"
    files = job.output / PICTURE, job.output / "metrics/forecast.json", *kept
    return Outcome("forecast", summary, issued + tested, forecast, _shown(metrics), files)


def train(job: Job, section: Forecast) -> Outcome:
    """Fit the model again, on the cube as it now stands."""
    if section.trained:
        raise InputError("forecast.trained names a model that is already trained. Remove that key to train a new one.")
    cube = job.open("cube")
    check_cube(cube, section)
    model = new_model(job, cube, section)
    card, seconds = Card.of(model), model.description["training"]["seconds"]
    data = f"{'simulated ' * card.simulated}{card.step}s before {card.split.trained_until}"
    summary = f"{card.model} model {model.id}, fitted in {seconds:.1f} s on {data}"
    return Outcome("train", summary, 1, files=(model.location,))


def _assessed(outlook: Outlook, forecast: Published, hindcast: Published | None) -> dict[str, Any]:
    """The stage's metrics. The tables and the picture are made again only if their inputs changed."""
    job, card = outlook.job, outlook.card
    before = {} if job.overwrite else job.read_metrics("forecast") or {}
    inputs = fingerprint(forecast.manifest, hindcast and hindcast.manifest)
    made = [PICTURE, "tables/verification.csv", *["tables/forecast_scores.csv"] * bool(before.get("scores"))]
    if before.get("inputs") == inputs and all((job.output / name).exists() for name in made):
        return before
    from covercube.forecast.assess import score_hindcast, verify
    from covercube.forecast.picture import draw

    metrics = {
        "inputs": inputs,
        "simulated": forecast.layout.simulated,
        "model": {"id": outlook.model.id, "kind": card.model, "trained_until": str(card.split.trained_until)},
        **score_hindcast(outlook, hindcast),
        "verification": verify(outlook, forecast, before.get("verification", {})),
    }
    (job.output / PICTURE).write(draw(outlook, forecast, metrics["scores"]))
    job.write_metrics("forecast", metrics)
    return job.read_metrics("forecast") or {}


def _verdict(metrics: Mapping[str, Any], card: Card) -> str:
    rows = [row for row in metrics["scores"] if row["lead"] == 1 and row["target"] == card.targets[0].name]
    if not rows:
        return "It has no score: no test period has been observed."
    error = next(row["mae"] for row in rows if row["method"] == "model")
    best = min((row for row in rows if not row["method"].startswith("model")), key=lambda row: row["mae"])
    count = metrics["test"]["periods"]
    where = " at held-out sites, whose periods training also saw" if card.split.shares_periods else ""
    return (
        f"Over {count} test {card.step}{'s' * (count > 1)}{where}, its MAE for {card.targets[0].name} one {card.step} "
        f"ahead is {error:#.3g}; the best baseline, {best['method']}, has {best['mae']:#.3g}."
    )


def _shown(metrics: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Two tables with a row a lead: every method's MAE, and the model's other scores."""
    errors: dict[tuple[str, int], dict[str, Any]] = {}
    others = []
    several = len({row["target"] for row in metrics["scores"]}) > 1
    for row in metrics["scores"]:
        keys = {key: row[key] for key in ("target", "lead")[not several :]}
        errors.setdefault((row["target"], row["lead"]), dict(keys))[row["method"]] = row["mae"]
        if row["method"] == "model":
            names = ["ssim", "nrmse", "low_mae", "pinball", "coverage_90", *(key for key in row if "brier" in key)]
            others.append({**keys, **{name: row[name] for name in names}})
    tables = {"Mean absolute error on held-out data": list(errors.values()), "The model's other scores": others}
    return tables if others else {}
