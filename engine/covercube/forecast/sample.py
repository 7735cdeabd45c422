"""One pass over the training sites, for what every model needs: some pixels' histories, and each layer's range."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.forecast.card import Layer
from covercube.forecast.history import check_observed, no_values
from covercube.forecast.record import Floats
from covercube.forecast.section import Forecast
from covercube.learn.tiling import bounding, sharing_chunks
from covercube.store import Published, Variable

_PIXELS = 2048


def draw_sample(
    cube: Published, section: Forecast, sites: Sequence[Window], periods: int, threads: int | None
) -> tuple[Floats, list[Layer]]:
    """Histories as (layer, period, 3, 3 * pixel), each pixel amid its neighbours; and the layers' descriptions."""
    names, steps, sites = section.layers, range(periods), [site & cube.grid.window for site in sites]
    with ThreadPoolExecutor(threads or 1) as pool:
        groups = pool.map(partial(_visit, cube, section, sites, steps), sharing_chunks(cube.grid.chunks, sites))
        visits = [visit for group in groups for visit in group]
    if not visits:
        raise no_values(names[0], cube, steps)
    squares, draws, minima, maxima = zip(*visits, strict=True)
    chosen = np.concatenate(squares, 2)[:, :, np.argsort(np.concatenate(draws))[:_PIXELS]]
    sample = chosen.transpose(1, 0, 3, 2, 4).reshape(len(names), periods, 3, -1)
    centres = sample[:, :, 1, 1::3]
    for name, values in zip(names, centres, strict=True):
        if np.isnan(values).all():
            raise no_values(name, cube, steps)
        if name in section.target:
            check_observed(cube, section, name, np.isfinite(values).any(1))
    rain = centres[len(section.target)] if section.drivers else centres[0]
    layers = [
        _describe(
            cube.variable(name), values, float(low), float(high), _rises_with(values, rain, cube.periods[0].per_year)
        )
        for name, values, low, high in zip(names, centres, np.fmin.reduce(minima), np.fmax.reduce(maxima), strict=True)
    ]
    return np.ascontiguousarray(sample), layers


def _visit(cube: Published, section: Forecast, sites: Sequence[Window], steps: range, group: list[int]) -> list[Any]:
    """Of each site with values: some pixels' 3 x 3 histories, a random rank for each, and the layers' extremes."""
    bounds, visits = bounding(sites[number] for number in group), []
    layers = [cube.array(name).read(steps, bounds) for name in section.layers]
    for number in group:
        values = np.stack([layer[sites[number].inside(bounds)] for layer in layers], 1)
        seen, rng = np.argwhere(np.isfinite(values[:, 0]).any(0)), np.random.default_rng([section.seed, number])
        if len(seen):
            rows, cols = rng.permutation(seen)[: -(-2 * _PIXELS // len(sites))].T
            padded = np.pad(values, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=np.nan)
            squares = sliding_window_view(padded, (3, 3), (2, 3))[:, :, rows, cols]
            ranks = rng.random(len(rows)) * len(rows) / len(seen)  # so that a site counts as much as it is filled
            visits.append((squares, ranks, np.fmin.reduce(values, (0, 2, 3)), np.fmax.reduce(values, (0, 2, 3))))
    return visits


def _describe(variable: Variable, values: Floats, minimum: float, maximum: float, wet: bool) -> Layer:
    """Without a stated range, an amount stays at 0 or more, and a share at most 1 or 100%."""
    units, seen = variable.attrs.get("units"), values[np.isfinite(values)].astype(np.float64)
    whole = {"%": 100, "percent": 100, "1": 1, None: 1}.get(units, -np.inf)
    return Layer(
        name=variable.name,
        units=units,
        minimum=minimum,
        maximum=maximum,
        mean=seen.mean(),
        deviation=seen.std() or 1,
        low=np.quantile(seen, 0.2),
        floor=variable.attrs.get("valid_min", 0 if minimum >= 0 else None),
        ceiling=variable.attrs.get("valid_max", whole if maximum <= whole else None),
        wet=wet,
        yielding=True,
        definition=fingerprint(variable.definition),
    )


def _rises_with(values: Floats, other: Floats, per_year: int) -> bool:
    """Whether the two (period, pixel) series tend to change in the same direction from one year to the next."""
    return bool(np.nansum(np.prod([np.sign(v[per_year:] - v[:-per_year]) for v in (values, other)], 0)) >= 0)
