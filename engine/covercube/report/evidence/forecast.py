"""The forecast against what happened, and against the baselines."""

from calendar import month_abbr
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.access.stores import chances, targets
from covercube.report import charts
from covercube.report.charts import Figure, axis, bars, chart, diagonal, line, points
from covercube.report.evidence.chapter import Chapter, Columns, Evidence, figure, fixed, share, tabled, whole
from covercube.report.layers import RECENT, Reel, tested
from covercube.report.views import Site, View
from covercube.report.words import METHODS, Quantity, capital, count, plural

_BINS, _FEWEST = 10, 30
_SEASONS = {"DJF": "Dec to Feb", "MAM": "Mar to May", "JJA": "Jun to Aug", "SON": "Sep to Nov"}
_SEASONS |= {f"{month:02}": month_abbr[month] for month in range(1, 13)}
_SCORES: Columns = {
    "lead": ("Lead", whole),
    "mae": ("MAE", figure),
    "bias": ("Bias", figure),
    "rmse": ("RMSE", figure),
    "ssim": ("SSIM", fixed),
    "low_mae": ("MAE where low", figure),
    "coverage_90": ("In the 90% range", share),
}


def chapter(evidence: Evidence) -> Chapter:
    subject, metrics = evidence.subject, evidence.metrics["forecast"]
    if not metrics["scores"]:
        return Chapter("forecast", "Forecast", "The forecast has no score yet: no test period has been observed.", [])
    test, figures = metrics["test"], [*_maps(evidence), *_series(evidence)]
    for target in (names := targets(subject.stores["forecast"])):
        amount = subject.quantity(target)
        made = _scores(evidence, target, amount)
        figures += [replace(each, title=f"{amount.title}: {each.title}") if names[1:] else each for each in made]
    unseen = "that it had not seen" if test["held_out"] == "periods" else "that it had seen, but only on other land"
    introduction = (
        f"The {metrics['model']['kind']} model was tested on the last {count(test['periods'], subject.step)}, "
        f"dates {unseen}. "
        "Four simple rules were scored on the same pixels: no change (persistence), the same as last year, "
        "the usual for the time of year (climatology), and drifting back to the usual (a damped anomaly)."
    )
    return Chapter("forecast", "Forecast", introduction, figures)


def _maps(evidence: Evidence) -> Iterator[Figure]:
    layers, hindcast = evidence.layers, evidence.subject.stores.get("hindcast")
    if hindcast and "test" in layers:
        sampled = len(hindcast.tiles) < hindcast.grid.tile_count
        site = Site(hindcast.grid, hindcast.tiles[0]) if sampled else None
        seen = replace(layers["main"], title="Observed")
        caption = (
            "One part of the test area. " * sampled + f"The forecast was made one {evidence.subject.step} earlier."
        )
        yield Figure(
            "The latest test",
            caption,
            maps=evidence.maps([seen, layers["test"], layers["test-error"]], site, 2),
            width=6,
        )


def _series(evidence: Evidence) -> Iterator[Figure]:
    story, subject = evidence.story, evidence.subject
    if story.has("tested.mean"):
        test = slice(np.isfinite(story.series("tested")).argmax(), None)
        x = charts.dates(subject.periods[test])
        traces = [
            line("Observed", x, story.series("checked")[test], charts.GREEN),
            line(f"Forecast one {subject.step} earlier", x, story.series("tested")[test], charts.BLUE, dash="dot"),
        ]
        drawn = chart(traces, xaxis=charts.time_axis(subject.step), yaxis=axis(units=subject.amount.units))
        yield Figure(f"Average {subject.amount.label} through the test", chart=drawn, width=6)


def _scores(evidence: Evidence, target: str, amount: Quantity) -> Iterator[Figure]:
    tables = map(evidence.table, ("forecast_scores", "forecast_seasons", "forecast_sites", "verification"))
    scores, seasons, sites, issued = (table[table["target"] == target] for table in tables)
    step, model = evidence.subject.step, scores[scores["method"] == "model"]
    leads = axis(f"{capital(plural(step))} ahead", dtick=1)
    error = axis("Mean absolute error", amount.gap_units, rangemode="tozero")
    drawn = chart(_by_lead(scores, "mae"), xaxis=leads, yaxis=error)
    yield Figure("Error by lead", "Lower is better.", drawn, tall=True)
    if scores["ssim"].notna().any():
        drawn = chart(_by_lead(scores, "ssim"), xaxis=leads, yaxis=axis("Structural similarity (SSIM)"))
        yield Figure("Likeness of the pattern by lead", "1 is a perfect match.", drawn, tall=True)
    if seasons["season"].nunique() > 1:
        drawn = chart(_by_season(seasons), xaxis={"type": "category"}, yaxis=error)
        yield Figure("Error by time of year", f"One {step} ahead.", drawn, tall=True)
    yield _coverage(model, leads)
    yield from _reliability(evidence, target, amount)
    if len(sites) > 2:
        trace = points("Site", sites["mean"].to_numpy(), sites["mae"], charts.BLUE)
        drawn = chart([trace], xaxis=axis(f"Average {amount.label}", amount.units), yaxis=error, hovermode="closest")
        yield Figure("Error by test site", f"One {step} ahead.", drawn, tall=True)
    yield from _tables(model, issued)


def _coverage(model: pd.DataFrame, leads: dict[str, Any]) -> Figure:
    traces = [
        line(f"{width}% range", model["lead"].tolist(), 100 * model[f"coverage_{width}"], colour, mode="lines+markers")
        for width, colour in ((90, charts.BLUE), (50, charts.ORANGE))
    ]
    y, limits = axis("Pixels inside", "%", range=[0, 100]), [charts.level(50), charts.level(90)]
    drawn = chart(traces, xaxis=leads, yaxis=y, shapes=limits)
    return Figure("How often the ranges held", "An honest range lies on its dashed line.", drawn, tall=True)


def _tables(model: pd.DataFrame, issued: pd.DataFrame) -> Iterator[Figure]:
    skill: Columns = {key: (f"Brier skill, {key.rpartition('_')[2]}", fixed) for key in model if "brier" in key}
    caption = "Brier skill above 0 means that the chances beat each pixel's own history." * bool(skill)
    yield Figure("The model's scores", caption, table=tabled(model.to_dict("records"), _SCORES | skill), width=6)
    if len(issued):
        errors = issued.pivot(index=["issued", "time"], columns="method", values="mae").reset_index()[::-1]
        heads: Columns = {
            "issued": "Issued from",
            "time": "For",
            **{key: (name, figure) for key, name in METHODS.items()},
        }
        yield Figure(
            "Errors of the forecasts that were issued", table=tabled(errors.to_dict("records"), heads), width=6
        )


def _by_season(seasons: pd.DataFrame) -> Iterator[charts.Trace]:
    for name, rows, colour, _ in _methods(seasons):
        errors = rows.set_index("season")["mae"]
        present = [season for season in _SEASONS if season in errors]
        yield bars(name, [_SEASONS[season] for season in present], errors[present].to_numpy(), colour)


def _methods(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str, str]]:
    """Each method's name, rows, colour and dash."""
    for place, (method, rows) in enumerate(scores.groupby("method", sort=False)):
        style = (charts.OTHERS[(place - 1) % len(charts.OTHERS)], charts.DASHES[place % len(charts.DASHES)])
        yield (
            METHODS.get(str(method), capital(str(method))),
            rows,
            *((charts.INK, "solid") if method == "model" else style),
        )


def _by_lead(scores: pd.DataFrame, column: str) -> list[charts.Trace]:
    return [
        line(
            name,
            rows["lead"].tolist(),
            rows[column],
            colour,
            3 if dash == "solid" else 1.6,
            dash,
            mode="lines+markers",
            marker={"size": 5},
        )
        for name, rows, colour, dash in _methods(scores)
    ]


def _reliability(evidence: Evidence, target: str, amount: Quantity) -> Iterator[Figure]:
    hindcast, traces, view = (
        evidence.subject.stores.get("hindcast"),
        [diagonal(0, 100)],
        evidence.site.view(1000, 250_000),
    )
    for (threshold, name), colour in zip(
        chances(hindcast, target).items() if hindcast else (), (charts.RED, charts.BLUE, *charts.OTHERS), strict=False
    ):
        made, seen = tested(evidence.subject, name, target)
        parts = (slice(first, first + RECENT) for first in range(0, len(made.steps), RECENT))
        tallies = evidence.job.runner.map(
            (partial(_tally, made.cut(p), seen.cut(p), threshold, view) for p in parts), "reliability"
        )
        pixels, stated, happened = np.sum(tallies, axis=0)
        enough = pixels >= _FEWEST
        x, y = (100 * sums[enough] / pixels[enough] for sums in (stated, happened))
        traces.append(
            line(
                f"Under {amount.exact(threshold)}",
                x,
                y,
                colour,
                mode="lines+markers",
                marker={"size": 7},
                showlegend=True,
            )
        )
    if traces[1:]:
        axes = {
            "xaxis": axis("Forecast chance", "%", range=[0, 101]),
            "yaxis": axis("How often it happened", "%", range=[0, 101]),
        }
        caption = f"One {evidence.subject.step} ahead. Honest chances lie on the dashed line."
        yield Figure("Reliability of the chances", caption, chart(traces, hovermode="closest", **axes), tall=True)


def _tally(made: Reel, seen: Reel, threshold: float, view: View) -> NDArray[Any]:
    """In each tenth of chance: the pixels, the sum of their chances, and how many fell under the threshold."""
    (chance,), (value,) = made.read([view]), seen.read([view])
    both = np.isfinite(chance + value)
    bins = np.minimum(chance[both] * _BINS, _BINS - 1).astype(int)
    return np.array([np.bincount(bins, weights, _BINS) for weights in (None, chance[both], value[both] < threshold)])
