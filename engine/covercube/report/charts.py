"""Charts as Plotly's JSON, packed for a page to unpack and draw. static/report.js holds the style that they share."""

import base64
import gzip
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.periods import Period

Trace = dict[str, Any]

# After Okabe and Ito, and Paul Tol: hues that colour-blind readers can tell apart.
INK, GREY, GREEN, BLUE, SKY, ORANGE, RED = "#22302a", "#8a918c", "#117755", "#0072b2", "#88bbdd", "#e69f00", "#b84a00"
OTHERS = (ORANGE, "#56b4e9", "#cc79a7", GREY, "#332288", "#999933")
_DAY = 86_400_000  # milliseconds
DASHES = ("dot", "dash", "dashdot", "longdash")


@dataclass(frozen=True)
class Table:
    """Cells are text. The first `words` columns are set to the left."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1


@dataclass(frozen=True)
class Figure:
    """A titled chart, table or row of maps. `width` is in sixths of the page."""

    title: str
    caption: str = ""
    chart: str = ""
    table: Table | None = None
    maps: Sequence[Any] = ()
    width: int = 3
    tall: bool = False


def chart(traces: Iterable[Trace], **layout: Any) -> str:
    """Plotly reads some HTML in any text, so all of it is escaped."""
    text = json.dumps({"data": list(traces), "layout": layout}, default=_listed, separators=(",", ":"), allow_nan=False)
    return packed(text.replace("&", "&amp;").replace("<", "&lt;"))


def packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


@lru_cache(maxsize=32)
def dates(periods: tuple[Period, ...]) -> tuple[str, ...]:
    return tuple(period.start.isoformat()[:7] for period in periods)


def time_axis(step: str, **more: Any) -> dict[str, Any]:
    return {"type": "date", "hoverformat": "%b %Y" if step == "month" else f"The {step} from %b %Y", **more}


def axis(title: str = "", units: str = "", **more: Any) -> dict[str, Any]:
    """Percentages carry their sign; other units go in the title."""
    plain = "" if units == "%" else units
    named = f"{title} ({plain})" if title and plain else title or plain
    return {"title": {"text": named}, "ticksuffix": "%" * (units == "%"), **more}


def line(name: str, x: Any, y: Any, colour: str, width: float = 2, dash: str = "solid", **more: Any) -> Trace:
    """A value between two gaps has no line, so it gets a marker."""
    y = np.asarray(y, float)
    seen = np.pad(np.isfinite(y), 1)
    alone = seen[1:-1] & ~seen[:-2] & ~seen[2:]
    style = {"line": {"color": colour, "width": width, "dash": dash}, "mode": "lines"}
    dots = (
        {"mode": "lines+markers", "marker": {"size": 5 * alone, "opacity": 1, "line": {"width": 0}}}
        if alone.any()
        else {}
    )
    return {"name": name, "x": x, "y": y, **style, **dots, **more}


def points(name: str, x: Any, y: Any, colour: str, symbol: str = "circle", size: int = 7, **more: Any) -> Trace:
    marker = {"color": colour, "symbol": symbol, "size": size}
    return {"name": name, "x": x, "y": np.asarray(y, float), "mode": "markers", "marker": marker, **more}


def band(name: str, x: Sequence[Any], low: Any, high: Any, colour: str) -> Trace:
    """A closed shape for each run of known values, so that no fill crosses a gap."""
    known = np.flatnonzero(np.isfinite(low + high))
    runs = [run.tolist() for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)]
    xs = [place for run in runs for place in (*(x[step] for step in (*run, *run[::-1])), None)]
    ys = np.concatenate([part for run in runs for part in (low[run], high[run[::-1]], [np.nan])])
    return {"name": name, "x": xs, "y": ys, "mode": "none", "fill": "toself", "fillcolor": colour, "hoverinfo": "skip"}


def bars(name: str, x: Any, y: Any, colour: Any, **more: Any) -> Trace:
    return {"type": "bar", "name": name, "x": x, "y": y, "marker": {"color": colour}, **more}


def block(name: str, periods: tuple[Period, ...], y: Any, colour: str) -> Trace:
    """Bars that span their periods. They overlap a little, since a seam would look like a gap in the data."""
    return bars(name, dates(periods), y, colour, offset=0, width=periods[0].months * 33 * _DAY)


def level(y: float, colour: str = GREY) -> dict[str, Any]:
    """A dashed line across the chart."""
    style = {"color": colour, "width": 1, "dash": "dash"}
    return {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": style}


def stripe(low: float, high: float, colour: str) -> dict[str, Any]:
    place = {"xref": "paper", "x0": 0, "x1": 1, "y0": low, "y1": high}
    return {"type": "rect", **place, "fillcolor": colour, "line": {"width": 0}, "layer": "below"}


def diagonal(low: float, high: float) -> Trace:
    return line("Perfect", [low, high], [low, high], GREY, 1, "dash", showlegend=False, hoverinfo="skip")


def matrix(counts: Any, rows: str, columns: str) -> str:
    """A DataFrame of amounts, shaded by each one's share of its row."""
    values = counts.to_numpy(float)
    shares = values / np.maximum(values.sum(1, keepdims=True), 1e-30)
    labels = {"x": list(map(str, counts.columns)), "y": list(map(str, counts.index))}
    text = {
        "text": [[f"{value:,.0f}" for value in row] for row in values],
        "texttemplate": "%{text}" * (len(counts) <= 12),
    }
    style = {"colorscale": [[0, "#f7fbff"], [0.1, "#c6dbef"], [1, "#08519c"]], "showscale": False, "xgap": 2, "ygap": 2}
    trace = {"type": "heatmap", "z": shares, "zmin": 0, "zmax": 1, "hoverinfo": "x+y+text", **labels, **text, **style}
    plain: dict[str, Any] = {"type": "category", "showgrid": False, "showline": False}
    return chart(
        [trace], xaxis=axis(columns, **plain), yaxis=axis(rows, autorange="reversed", **plain), hovermode="closest"
    )


def _listed(values: NDArray[Any]) -> Any:
    """To four digits of the largest, with null for what is missing."""
    values = np.asarray(values, float)
    known = np.isfinite(values)
    decimals = 3 - int(np.floor(np.log10(np.abs(values[known]).max(initial=0) or 1)))
    return np.where(known, values.round(max(0, decimals)), None).tolist()  # type: ignore[call-overload]
