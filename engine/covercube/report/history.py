"""The charts of one zone, or of several as one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from covercube.report import charts
from covercube.report.book import FRACTIONS, ratio
from covercube.report.charts import Figure, axis, band, bars, chart, dates, level, line, points, stripe, time_axis
from covercube.report.story import Story
from covercube.report.words import when

_FRACTIONS = {"green": ("Green", "#2f8f63"), "dry": ("Dry", "#e6d08a"), "bare": ("Bare", "#8c510a")}
_RECENT = 8


def main_charts(story: Story) -> list[Figure]:
    """The history, beside the outlook if there is one."""
    if not story.has("main.mean") or len(story.subject.periods) < 2:
        return []
    return [replace(_history(story), width=4), _outlook(story)] if story.has("ahead.mean") else [_history(story)]


def other_charts(story: Story, ranks: bool = True) -> list[Figure]:
    """In rows that fill the page. The `ranks` of all the land together are 50 by design, so it goes without them."""
    histories = [*_shares(story), *_fractions(story)] if len(story.subject.periods) > 1 else []
    rows = [*histories, *_classes(story)][:2], list(_benchmarks(story)) * ranks
    return [replace(figure, width=6 // len(row)) for row in rows for figure in row]


def _history(story: Story) -> Figure:
    subject, figures, x = story.subject, story.figures, dates(story.subject.periods)
    amount, traces, layout = subject.amount, [], dict[str, Any]()
    if story.has("main.p05"):
        traces.append(
            band(f"Nine tenths of the {subject.noun}", x, figures["main.p05"], figures["main.p95"], "#d3e6dc")
        )
    traces.append(line("Average", x, figures["main.mean"], charts.GREEN))
    if rainy := subject.rain and story.has("rain.mean"):
        rain = subject.quantity(str(subject.rain))
        traces.append(bars(rain.axis, x, figures["rain.mean"], charts.SKY, yaxis="y2"))
        layout = {
            "yaxis2": {"domain": [0, 0.24], "nticks": 3, "showgrid": False},
            "bargap": 0.1,
            "hoversubplots": "axis",
        }
    limits = [level(threshold, charts.RED) for threshold in subject.thresholds]
    y = axis(units=amount.units, domain=[0.3 * bool(rainy), 1])
    drawn = chart(
        traces, xaxis=time_axis(subject.step, anchor="y2" if rainy else "y"), yaxis=y, shapes=limits, **layout
    )
    return Figure(
        f"{amount.title}{' and rain' * bool(rainy)} since {subject.periods[0].start.year}",
        chart=drawn,
        width=6,
        tall=True,
    )


def _outlook(story: Story) -> Figure:
    subject, past = story.subject, story.subject.periods[-_RECENT:]
    x, traces = dates((past[-1], *subject.ahead)), []

    def onward(column: str) -> Any:
        return np.r_[story.latest(), story.figures[f"ahead.{column}"]]

    if story.has("ahead.q05"):
        traces.append(band("Likely range", x, onward("q05"), onward("q95"), "#d2e4f2"))
        traces.append(band("", x, onward("q25"), onward("q75"), "#9cc4e2"))
    usual = [story.usual(lead=lead + 1) for lead in range(len(subject.ahead))]
    traces += [
        line("Observed", dates(past), story.series("main")[-_RECENT:], charts.GREEN, showlegend=False),
        line("Forecast", x, onward("mean"), charts.BLUE, dash="dot"),
        points("Usual", x[1:], usual, charts.INK, "diamond-open", 6),
    ]
    limits = [level(threshold, charts.RED) for threshold in subject.thresholds]
    drawn = chart(
        traces, xaxis=time_axis(subject.step, nticks=4), yaxis=axis(units=subject.amount.units), shapes=limits
    )
    return Figure("Outlook", chart=drawn, width=2, tall=True)


def _shares(story: Story) -> Iterator[Figure]:
    subject = story.subject
    if subject.thresholds and story.has("main.mean"):
        colours = [charts.RED, "#f0c987", *["#f7e8c8"] * len(subject.thresholds)]
        traces = [
            charts.block(
                f"Under {subject.amount.exact(threshold)}",
                subject.periods,
                100 * story.series("main", threshold),
                colour,
            )
            for threshold, colour in zip(subject.thresholds, colours, strict=False)
        ]
        y = axis(units="%", range=[0, 100], dtick=50)
        drawn = chart(
            traces[::-1], xaxis=time_axis(subject.step), yaxis=y, barmode="overlay", bargap=0, showlegend=True
        )
        yield Figure(f"Share of land with low {subject.amount.label}", chart=drawn)


def _fractions(story: Story) -> Iterator[Figure]:
    if all(story.has(f"{family}.mean") for family in FRACTIONS):
        periods = story.subject.periods
        traces = [
            charts.block(name, periods, story.series(family), colour) for family, (name, colour) in _FRACTIONS.items()
        ]
        yield Figure("Green, dry and bare", chart=_stacked(traces, time_axis(story.subject.step)))


def _classes(story: Story) -> Iterator[Figure]:
    if story.makeup and len(periods := story.subject.class_periods) > 1:
        areas, few = story.figures["classes.hectares"], len(periods) <= _RECENT
        x = [when(period) for period in periods] if few else dates(periods)
        named = zip(story.subject.legend.values(), 100 * ratio(areas, areas.sum(-1, keepdims=True)).T, strict=True)
        traces = [bars(name, x, share, colour) for (name, colour), share in named if (share > 0).any()]
        drawn = _stacked(
            traces, {"type": "category"} if few else time_axis(periods[0].step), showlegend=True, bargap=0.15
        )
        yield Figure("Classes through time", chart=drawn, tall=not story.has("main.mean"))


def _stacked(traces: list[charts.Trace], x: dict[str, Any], **layout: Any) -> str:
    return chart(
        traces, xaxis=x, yaxis=axis(units="%", range=[0, 100], dtick=50), barmode="stack", **{"bargap": 0, **layout}
    )


def _benchmarks(story: Story) -> Iterator[Figure]:
    described = {
        "quantile": ("Annual benchmark", "Over 50: kept better than expected", 30, 70, (0, 100)),
        "regional": ("Against the district", "Percentile among similar land nearby", 20, 80, (0, 100)),
        "decile": ("Decile", "Against its own past; 1 is the lowest", 3.5, 7.5, (0.5, 10.5)),
    }
    for name, (title, caption, low, high, (least, most)) in described.items():
        if story.has(f"{name}.mean"):
            years = story.subject.years
            shapes = [stripe(least, low, "#fbe9df"), stripe(high, most, "#e1eef6"), level((least + most) / 2)]
            trace = line(title, years, story.series(name), charts.INK, mode="lines+markers", marker={"size": 5})
            y = {
                "range": [least, most],
                "tickvals": [1, 4, 7, 10] if most < 100 else [0, low, 50, high, 100],
                "showgrid": False,
            }
            yield Figure(
                title,
                caption,
                chart([trace], xaxis={"tickformat": "d", "dtick": 1 + len(years) // 5}, yaxis=y, shapes=shapes),
            )
