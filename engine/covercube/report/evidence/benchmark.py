"""The benchmark's model: what it explains, what it leans on, and whether its ranks are fair."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.report import charts
from covercube.report.charts import Figure, axis, bars, chart
from covercube.report.evidence.chapter import Chapter, Columns, Evidence, figure, fixed, tabled, whole
from covercube.report.layers import Reel
from covercube.report.story import Story
from covercube.report.views import View
from covercube.report.words import capital, count, when

_MOST_FEATURES = 15
_ERRORS: Columns = {
    "held out": "Held out",
    "points": ("Points", whole),
    "r2": ("R²", fixed),
    "rmse": ("RMSE", figure),
    "rmse of no change": ("RMSE of no change", figure),
}
_TESTS: Columns = {
    "layer": "Benchmark",
    "test": "Test",
    "zones": ("Zones", whole),
    "effect": ("Good less poor", figure),
    "tau_b": ("Kendall's tau", fixed),
    "p": ("p", lambda p: "under 0.001" if p < 0.001 else f"{p:.3f}"),
}


def chapter(evidence: Evidence) -> Chapter:
    metrics, layers = evidence.metrics["benchmark"], evidence.layers
    maps = evidence.maps([layers[f"benchmark-{name}"] for name in ("change", "expected", "quantile")], alike=2)
    swing = ", once the swing that the whole district shared that year is taken out" * (metrics["method"] == "default")
    figures = [
        Figure("The latest year", f"Land that did better than expected ranks high{swing}.", maps=maps, width=6),
        _importances(metrics["importance"], evidence.subject.step),
        *_against(evidence),
        *_tails(metrics["calibration"]),
        *_scored(evidence.story),
        Figure("Errors of the expected change", table=tabled(metrics["validation"], _ERRORS), width=6),
    ]
    if evidence.job.zones and "rated" in metrics:
        caption = "A small p says that the ratings differ in it. A negative tau says that better land scores higher."
        figures += _ratings(evidence.table("benchmark"), metrics["rated"])
        figures.append(Figure("Against the ratings", caption, table=tabled(metrics["ratings"], _TESTS), width=6))
    introduction = (
        f"A model learned from {count(metrics['points'], 'point')} of {metrics['train'][0]} to {metrics['train'][1]} "
        "how much change the weather and the land bring in a year. The benchmark ranks each later change against "
        "that: 50 is as expected. What is left over points to management, though it does not prove it."
    )
    return Chapter("benchmark", "Benchmark", introduction, figures)


def _scored(story: Story) -> Iterator[Figure]:
    if story.has("quantile.valid_hectares"):
        shares = 100 * story.figures["quantile.valid_hectares"] / story.hectares
        axes = {"xaxis": {"type": "category"}, "yaxis": axis(units="%", range=[0, 100])}
        drawn = chart([bars("Scored", story.subject.years, shares, charts.SKY)], **axes)
        yield Figure("Land with a score", "The rest was burnt, woody or not seen in one of the two years.", drawn)


def _ratings(means: pd.DataFrame, rated: Mapping[str, Any]) -> Iterator[Figure]:
    """Each box holds the middle half of the zones with that rating."""
    means, y = means.dropna(subset="quantile"), axis("Benchmark")
    poor, rank = (means["zone"].map(rated[key]) for key in ("poor", "condition"))
    if rated["poor"]:
        styles = (False, "Good", charts.BLUE), (True, "Poor", charts.RED)
        traces = [_boxes(name, means[poor == kind], "year", "quantile", colour) for kind, name, colour in styles]
        drawn = chart(traces, boxmode="group", xaxis={"tickformat": "d"}, yaxis=y, hovermode="closest")
        yield Figure("By rating of management", "Each box holds the middle half of the zones.", drawn, tall=True)
    if rated["condition"]:
        rows = means.assign(rank=rank.rank(method="dense"))[rank.notna() & (means["year"] == rated["year"])]
        x = axis("Condition, from the best", dtick=1)
        drawn = chart([_boxes("", rows, "rank", "quantile_mean", charts.BLUE)], xaxis=x, yaxis=y, hovermode="closest")
        yield Figure("By rating of condition", f"The mean of the years up to {rated['year']}.", drawn, tall=True)


def _boxes(name: str, rows: pd.DataFrame, by: str, column: str, colour: str) -> charts.Trace:
    levels = {"lowerfence": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "upperfence": 1}
    groups = rows.groupby(by)[column]
    figures = {key: groups.quantile(level).to_numpy() for key, level in levels.items()}
    return {"type": "box", "name": name, "x": list(map(int, groups.groups)), "marker": {"color": colour}, **figures}


def _importances(importance: Mapping[str, float], step: str) -> Figure:
    def plain(feature: str) -> str:
        name = re.sub(r"_lag(\d+)$", lambda lag: f", {count(int(lag[1]), step)} before" * (lag[1] != "0"), feature)
        return (
            "Value a year before"
            if feature == "start"
            else capital(re.sub("_mean$", ", long-term mean", name).replace("_", " "))
        )

    names = sorted(importance, key=lambda name: importance[name] or 0)[-_MOST_FEATURES:]
    trace = bars(
        "", np.array([importance[name] for name in names], float), list(map(plain, names)), charts.BLUE, orientation="h"
    )
    axes = {
        "xaxis": axis("Rise in mean square error", showgrid=True),
        "yaxis": {"type": "category", "dtick": 1, "showgrid": False},
    }
    return Figure(
        "What the model leans on",
        "How much worse it gets when each is shuffled.",
        chart([trace], hovermode="closest", **axes),
        tall=True,
    )


def _against(evidence: Evidence) -> Iterator[Figure]:
    store, view = evidence.subject.stores["benchmark"], evidence.site.view(200)
    expected, change = Reel.of(store, "expected"), Reel.of(store, "change")
    years = (slice(step, step + 1) for step in expected.steps)
    tasks = (partial(_pairs, expected.cut(year), change.cut(year), view) for year in years)
    if (pairs := np.concatenate(evidence.job.runner.map(tasks, "benchmark"), axis=1)).size:
        low, high = np.percentile(pairs, [0.2, 99.8]).tolist()
        counts, edges, _ = np.histogram2d(pairs[0], pairs[1], 40, [[low, high]] * 2)
        middles, shades = (edges[1:] + edges[:-1]) / 2, [[0, "#ffffff"], [0.3, "#9ecae1"], [1, "#08306b"]]
        cloud = {
            "type": "heatmap",
            "x": middles,
            "y": middles,
            "z": np.sqrt(counts.T),
            "colorscale": shades,
            "showscale": False,
            "hoverinfo": "skip",
        }
        drawn = chart([cloud, charts.diagonal(low, high)], xaxis=axis("Expected change"), yaxis=axis("Observed change"))
        caption = f"{count(pairs.shape[1], 'pixel')} from {when(store.periods[0])} on. Darker cells hold more of them."
        yield Figure("Observed against expected", caption, drawn, tall=True)


def _pairs(expected: Reel, change: Reel, view: View) -> NDArray[np.float32]:
    pairs = np.stack([reel.read([view])[0].ravel() for reel in (expected, change)])
    return pairs[:, np.isfinite(pairs).all(0)]


def _tails(calibration: list[dict[str, Any]]) -> Iterator[Figure]:
    if rows := [row for row in calibration if row["layer"] == "quantile"]:
        tails = {"% under 10": ("Ranked under 10", charts.RED), "% over 90": ("Ranked over 90", charts.SKY)}
        traces = [
            bars(name, [capital(row["start cover"]) for row in rows], np.array([row[key] for row in rows]), colour)
            for key, (name, colour) in tails.items()
        ]
        drawn = chart(
            traces,
            xaxis=axis("Value at the start of the year"),
            yaxis=axis(units="%"),
            shapes=[charts.level(10, charts.INK)],
        )
        yield Figure("Fairness of the ranks", "Wherever land started, a tenth should fall in each tail.", drawn)
