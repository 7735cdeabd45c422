"""One small simulated cube, and ways to benchmark it."""

from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import numpy as np

from covercube.benchmark.section import Benchmark
from covercube.benchmark.stage import run
from covercube.core.documents import validate
from covercube.simulate import Landscape
from covercube.store import Layout, Variable
from tests.stores import publish

TRUTH = Landscape(5, (42, 56), "2004-03", "2017-11", resolution=250, paddock_side=7, switch_years=(2015, 2016))
GRID = replace(TRUTH.grid, crs="EPSG:3577")  # equal in area, so that 250 m on the grid is 250 m on the ground
SECTION = {
    "target": "cover",
    "train": [2005, 2014],
    "predictors": ["rain", "sand"],
    "radius_km": 2.9,
    "land_types": "land_type",
    "fire": "burnt",
    "woody": "trees",
    "points": 3000,
}
SCORED = (2015, 2016, 2017)


@cache
def layers():
    """Cover is in whole percent, so that there are ties. It has gaps, and a fire in autumn 2015."""
    arrays = {name: values for name, values in TRUTH.arrays().items() if name not in ("green", "tmax")}
    arrays["cover"] = arrays["cover"].round()
    arrays["cover"][np.random.default_rng(0).random(arrays["cover"].shape) < 0.03] = np.nan
    arrays["burnt"][spring(2015) - 2, 5:12, 20:30] = 1
    return arrays


def spring(year):
    return 4 * (np.asarray(year) - 2004) + 2


def cube(job, *, tile=1024, last=2017, **changed):
    count = spring(last) + 1
    arrays = {name: values[:count] if values.ndim == 3 else values for name, values in (layers() | changed).items()}
    variables = [Variable("trees", static=arrays["trees"].ndim == 2, attrs={"units": "%"})]
    with patch("tests.stores.Layout", partial(Layout, simulated=True)):
        return publish(job, arrays, grid=replace(GRID, tile=tile), times=TRUTH.periods[:count], variables=variables)


def section(**settings):
    given = {key: value for key, value in (SECTION | settings).items() if value is not None}
    return validate(Benchmark, given, "recipe", "/")


def benchmark(job, **settings):
    return run(job, section(**settings))


def opened(outcome):
    return outcome.store.dataset(chunks=None).load()
