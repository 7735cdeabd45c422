"""What became of each class."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from covercube.report import charts
from covercube.report.charts import Figure, axis, bars, chart, line, matrix
from covercube.report.evidence.chapter import Chapter, Columns, Evidence, share, tabled, whole
from covercube.report.evidence.classify import ends
from covercube.report.words import capital

_MOST_CLASSES = 20


def chapter(evidence: Evidence) -> Chapter:
    metrics, layers, subject = evidence.metrics["change"], evidence.layers, evidence.subject
    areas = evidence.table("areas")
    largest = areas.groupby("class")["hectares"].max().nlargest(_MOST_CLASSES).index
    classes = {code: style for code, style in subject.legend.items() if code in largest}
    directed = subject.ordered and subject.class_store is not subject.cube
    shown = [layers["change-direction"]] if directed else ends(layers["classes"])
    net: Columns = {
        "name": "Class",
        "kept": ("Kept", whole),
        "gain": ("Gained", whole),
        "loss": ("Lost", whole),
        "net": ("Net", lambda v: f"{v:+z,.0f}"),
    }
    amounts: Columns = {"category": "Change", "hectares": ("Hectares", whole), "share": ("Share", share)}
    figures = [
        Figure("Where it changed", maps=evidence.maps([*shown, layers["change-category"]]), width=6),
        _areas(areas, classes),
        *_transitions(evidence.table("transitions"), classes),
        Figure("Hectares, first map to last", table=tabled(metrics["net_change"], net)),
        Figure("How much land changed", table=tabled(metrics["change_categories"], amounts)),
        *_steadiness(evidence.table("stability"), metrics["agreement"], classes),
    ]
    introduction = f"{capital(metrics['summary'])}. Gaps never count as change; mapping errors do."
    return Chapter("change", "Change", introduction, figures)


def _areas(areas: pd.DataFrame, classes: Mapping[int, tuple[str, str]]) -> Figure:
    table = areas.pivot(index="time", columns="class", values="hectares").fillna(0)
    x = [str(day) for day in table.index]
    traces = [
        line(name, x, table[code], colour, mode="lines+markers", marker={"size": 6, "symbol": place % 5})
        for place, (code, (name, colour)) in enumerate(classes.items())
    ]
    x_axis, y_axis = {"type": "date", "hoverformat": "%b %Y"}, axis("Hectares", rangemode="tozero", hoverformat=",.0f")
    return Figure("Area of each class", chart=chart(traces, xaxis=x_axis, yaxis=y_axis), tall=True)


def _transitions(table: pd.DataFrame, classes: Mapping[int, tuple[str, str]]) -> Iterator[Figure]:
    first, last = table["start"].min(), table["end"].max()
    if len(moves := table[(table["start"] == first) & (table["end"] == last)]):
        names = [name for name, _ in classes.values()]
        counts = moves.pivot(index="from", columns="to", values="hectares").reindex(
            index=list(classes), columns=list(classes)
        )
        drawn = matrix(counts.fillna(0).set_axis(names).set_axis(names, axis=1), f"In {first.year}", f"In {last.year}")
        yield Figure(
            "Transitions, in hectares", "Land on the diagonal ended in the class that it began in.", drawn, tall=True
        )


def _steadiness(
    stability: pd.DataFrame, agreement: list[dict[str, Any]], classes: Mapping[int, tuple[str, str]]
) -> Iterator[Figure]:
    shares = stability.assign(changes=stability["changes"].clip(upper=3)).pivot_table(
        "share", "class", "changes", "sum", 0
    )
    shares = shares[shares.index.isin(classes)]
    styles = ("Never", "#dcd9d0"), ("Once", "#bcbddc"), ("Twice", "#807dba"), ("More", "#3f007d")
    names = [classes[code][0] for code in shares.index]
    traces = [
        bars(styles[changes][0], names, 100 * shares[changes].to_numpy(), styles[changes][1]) for changes in shares
    ]
    yield Figure(
        "How often each class changed",
        chart=chart(traces, barmode="stack", xaxis={"type": "category"}, yaxis=axis(units="%")),
    )
    if len(steps := agreement[:-1]) > 1:  # the last row compares the first map with the last
        trace = line(
            "Unchanged",
            [row["end"] for row in steps],
            [100 * row["overall"] for row in steps],
            charts.BLUE,
            mode="lines+markers",
        )
        yield Figure(
            "Agreement with the map before", chart=chart([trace], xaxis={"type": "date"}, yaxis=axis(units="%"))
        )
