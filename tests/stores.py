"""Publishes arrays as a store, so that a stage can be tested without the stages before it."""

from contextlib import contextmanager
from datetime import date
from functools import partial

import numpy as np
from affine import Affine

from covercube.core.digest import checksum
from covercube.core.grid import Grid
from covercube.core.location import Location
from covercube.core.periods import Period
from covercube.job import Job
from covercube.store import Layout, Piece, Variable
from covercube.store.lease import Lease


def albers(shape, tile=1024, resolution=30):
    return Grid("EPSG:3577", Affine(resolution, 0, 1_500_000, 0, -resolution, -2_300_010), tuple(shape), tile)


def periods(count, start=date(2000, 3, 1), months=3):
    return tuple(Period(start, months).shift(index) for index in range(count))


@contextmanager
def job_at(output, runner, **fields):
    location = Location(str(output))
    with Lease(location) as lease:
        yield Job(location, runner, lease, "{}", **fields)


def publish(job, arrays, *, grid=None, times=None, variables=(), store="cube", zarr_format=3):
    """Each array is (time, y, x) or static (y, x). `variables` describes those that are not plain floats."""
    arrays = {name: np.asarray(values) for name, values in arrays.items()}
    grid = grid or albers(next(iter(arrays.values())).shape[-2:])
    times = times or periods(max((len(values) for values in arrays.values() if values.ndim == 3), default=0))
    given = {variable.name: variable for variable in variables}
    described = tuple(given.get(name, Variable(name, static=values.ndim == 2)) for name, values in arrays.items())
    draft = job.draft(store, Layout(grid, tuple(grid.tiles), tuple(times), described, zarr_format=zarr_format))

    def plan():
        for name, values in arrays.items():
            for step, image in enumerate(values.reshape(-1, *grid.shape)):
                for tile in grid.tiles:
                    part = image[tile.inside(grid.window)]
                    yield Piece([name], [step], tile, checksum(part), partial(list, [(name, step, part)]))

    draft.build(job.runner, plan, store)
    return job.publish(draft)
