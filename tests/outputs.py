"""A small output of every kind of variable, in the demo's corner of the world, with the arrays that it holds."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import shapely
from affine import Affine

from covercube.core.digest import checksum
from covercube.core.grid import Grid
from covercube.store import Layout, Piece, Variable
from tests.stores import job_at, periods, publish

GRID = Grid("EPSG:32655", Affine(30, 0, 735015, 0, -30, -2555985), (40, 56), 32)
TIMES = periods(6, date(2023, 6, 1))
TYPES = {1: "Tussock grassland", 2: "Forêt claire", 7: "=Bare"}
COLOURS = ["#ddcc77", "#117733", "#cc6677"]
PERCENT = {"units": "%", "valid_min": 0, "valid_max": 100}


@dataclass(frozen=True)
class Output:
    path: Path
    cover: np.ndarray
    types: np.ndarray
    median: np.ndarray
    chance: np.ndarray
    days: np.ndarray


def publish_forecast(job, store, grid, issues, median, chance, threshold=50):
    """`median` and `chance` are (issue, lead, y, x)."""
    below = Variable(f"cover_below_{threshold}", "uint8", 255, 0.004, attrs={"units": "1", "threshold": threshold})
    arrays = {"cover": median, "cover_q05": median - 30, below.name: chance}
    variables = Variable("cover", attrs=PERCENT), Variable("cover_q05", attrs=PERCENT), below
    draft = job.draft(store, Layout(grid, tuple(grid.tiles), tuple(issues), variables, median.shape[1]))

    def plan():
        for tile in grid.tiles:
            parts = [(name, n, each[n][tile.inside(grid.window)]) for name, each in arrays.items() for n in steps]
            yield Piece(list(arrays), steps, tile, checksum(median), partial(list, parts))

    steps = range(len(issues))
    draft.build(job.runner, plan, store)
    return job.publish(draft)


def write_output(path, runner, zarr_format=3):
    """One chunk of cover is wholly missing, and so is never stored."""
    rng = np.random.default_rng(0)
    cover = rng.uniform(20, 95, (len(TIMES), *GRID.shape)).astype(np.float32)
    cover[:, 3:6, 4:9] = cover[-1, 32:, 32:] = np.nan
    types = rng.choice([*TYPES, 255], GRID.shape, p=[0.6, 0.2, 0.15, 0.05]).astype(np.uint8)
    median = np.stack([cover[-1] + 1, cover[-1] + 2])[None]
    chance = np.where(np.isnan(median), np.nan, rng.integers(0, 251, median.shape) * 0.004).astype(np.float32)
    days = rng.choice([92, 366, 65535], GRID.shape).astype(np.uint16)
    variables = [
        Variable("cover", attrs={"layer": "cover", **PERCENT}),
        Variable("cover_count", "uint32"),
        Variable.of_classes("land_type", TYPES, static=True, attrs={"layer": "land_type", "class_colours": COLOURS}),
        Variable("first_change", "uint16", 65535, static=True, attrs={"units": "days since 2023-06-01"}),
        Variable("direction", "int8", 127, static=True, attrs=Variable.of_classes("d", {-1: "down", 1: "up"}).attrs),
    ]
    options = {"grid": GRID, "variables": variables, "zarr_format": zarr_format}
    with job_at(path, runner) as job:
        layers = {"cover": cover, "cover_count": np.isfinite(cover) * np.uint32(3), "land_type": types}
        publish(job, layers, times=TIMES, **options)
        publish_forecast(job, "forecast", GRID, TIMES[-1:], median, chance)
        direction = np.select([days == 92, days == 366], [-1, 1], 127).astype(np.int8)
        publish(job, {"first_change": days, "direction": direction}, store="change", **options)
    return Output(path, cover, types, median, chance, days)


def in_pixels(shape, grid=GRID):
    """A shape whose coordinates are columns and rows, in the grid's CRS."""
    return shapely.affinity.affine_transform(shape, grid.transform.to_shapely())


def fences(shapes, grid=GRID, **columns):
    """A GeoDataFrame of shapes by name, drawn in pixels."""
    geometry = [in_pixels(shape, grid) for shape in shapes.values()]
    return geopandas.GeoDataFrame({"name": list(shapes), **columns}, geometry=geometry, crs=grid.crs)


def degrees(col, row):
    return fences({"": shapely.Point(col, row)}).to_crs(4326).geometry[0].coords[0]
