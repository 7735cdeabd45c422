"""A picture of the newest forecast: the last period seen, the next one, its risk, and the model's record."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from covercube.core.grid import Window
from covercube.core.periods import Period, add_months
from covercube.forecast.layout import below
from covercube.forecast.outlook import Outlook
from covercube.forecast.record import Record
from covercube.store import Array, Published

_LARGEST = 700  # pixels along a map's longer side
_GAP = "#d9d9d9"


@dataclass(frozen=True)
class _Map:
    title: str
    values: NDArray[np.float32]
    colours: str
    limits: tuple[float, float]
    units: str


def draw(outlook: Outlook, forecast: Published, scores: Sequence[Mapping[str, Any]]) -> bytes:
    """The picture of the first target, as a PNG."""
    target, thresholds = outlook.section.target[0], outlook.thresholds[:1]
    issued, units = forecast.periods[-1], forecast.variable(target).attrs.get("units", "")
    names = [target, f"{target}_q05", f"{target}_q95", *(below(target, threshold) for threshold in thresholds)]
    last, median, lower, upper, *chances = _overview(outlook, forecast, names)
    shared, change = _range(np.stack([last, median]), 2, 98), _range(abs(median - last), 0, 98)[1]
    coming = _label(issued.shift(1))
    maps = [
        _Map(f"Observed, {_label(issued)}", last, "YlGn", shared, units),
        _Map(f"Forecast, {coming}", median, "YlGn", shared, units),
        _Map("Forecast change", median - last, "BrBG", (-change, change), units),
        _Map("Width of the 90% interval", upper - lower, "Purples", _range(upper - lower, 2, 98), units),
    ]
    for threshold, chance in zip(thresholds, chances, strict=True):
        maps.append(
            _Map(f"Chance of being below {threshold:g}{units if units == '%' else ''}", chance, "OrRd", (0, 1), "")
        )

    figure = Figure(figsize=(13, 7.6), layout="constrained")
    simulated = " (simulated data)" if forecast.layout.simulated else ""
    figure.suptitle(f"{target}: forecast for {coming}{simulated}", fontsize=15, fontweight="bold")
    for place, drawn in enumerate(maps, start=1):
        _draw_map(figure.add_subplot(2, 3, place), drawn)
    if rows := [row for row in scores if row["target"] == target]:
        _draw_scores(figure.add_subplot(2, 3, (len(maps) + 1, 6)), rows, issued.step, units)
    figure.savefig(png := io.BytesIO(), format="png", dpi=100)
    return png.getvalue()


def _overview(outlook: Outlook, forecast: Published, names: list[str]) -> NDArray[np.float32]:
    """The last observation of the first variable, then each variable's first lead, at every so many pixels."""
    stride, arrays = -(-max(forecast.grid.shape) // _LARGEST), [forecast.array(name) for name in names]
    runner, record, last = (
        outlook.job.runner,
        Record.of(outlook.cube, names[:1], outlook.section.coarsen),
        len(outlook.cube.periods) - 1,
    )
    thin = partial(_thin, record, arrays, last, len(forecast.periods) - 1, stride)
    images = np.full((len(names) + 1, *(-(-side // stride) for side in forecast.grid.shape)), np.nan, np.float32)
    for tile, part in zip(
        forecast.tiles, runner.map((partial(thin, t) for t in forecast.tiles), "picture"), strict=True
    ):
        row, col = -(-tile.row // stride), -(-tile.col // stride)
        images[:, row : row + part.shape[1], col : col + part.shape[2]] = part
    return images


def _thin(record: Record, arrays: list[Array], last: int, step: int, stride: int, tile: Window) -> NDArray[np.float32]:
    images = [record.read(arrays[0].variable.name, [last], tile)[0]]
    images += [replace(array, leads=1).read(step, tile)[0] for array in arrays]
    return np.stack([image[-tile.row % stride :: stride, -tile.col % stride :: stride] for image in images])


def _range(values: NDArray[np.float32], low: float, high: float) -> tuple[float, float]:
    seen = values[np.isfinite(values)]
    first, last = np.percentile(seen, [low, high]) if seen.size else (0, 1)
    return first, last


def _label(period: Period) -> str:
    first, last = f"{period.start:%b %Y}", f"{add_months(period.end, -1):%b %Y}"
    return {"month": first, "season": f"{first} to {last}"}.get(period.step, str(period))


def _draw_map(axes: Axes, drawn: _Map) -> None:
    image = axes.imshow(
        drawn.values, cmap=drawn.colours, vmin=drawn.limits[0], vmax=drawn.limits[1], interpolation="nearest"
    )
    axes.set(title=drawn.title, xticks=[], yticks=[], facecolor=_GAP)
    axes.figure.colorbar(image, shrink=0.8).set_label("" if drawn.units == "1" else drawn.units, parse_math=False)


def _draw_scores(axes: Axes, rows: Sequence[Mapping[str, Any]], step: str, units: str) -> None:
    for method in dict.fromkeys(row["method"] for row in rows if "," not in row["method"]):
        leads, errors = zip(*((row["lead"], row["mae"]) for row in rows if row["method"] == method), strict=True)
        style = {"color": "black", "linewidth": 2.5, "zorder": 3} if method == "model" else {"linewidth": 1.2}
        axes.plot(leads, errors, marker="o", markersize=4, label=method, **style)
    axes.set(title="Error on held-out periods", xlabel=f"{step}s ahead", ylim=(0, None))
    axes.set_xticks(sorted({row["lead"] for row in rows}))
    axes.set_ylabel("mean absolute error" + (f" ({units})" if units not in ("", "1") else ""), parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9, ncols=2, loc="lower right")
