"""Training windows a second from a cube larger than the loader's memory, against xbatcher reading each window.

A window is the ground cover paper's: 16 seasons of 128 x 128 pixels in 6 layers. The values are simulated.
"""

import os

import numpy as np
import xbatcher

from benchmarks.measure import SCRATCH, measure, table
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.learn.windows import Windows
from covercube.runner import Runner
from covercube.simulate.landscape import Landscape
from covercube.store import Published
from tests.stores import albers, job_at, publish

LAYERS = ("cover", "green", "rain", "tmax", "bare", "dry")
SIDE, SITE, LENGTH, MEMORY, PEER_WINDOWS = 512, 128, 16, 300_000_000, 40


def cube(tile: int) -> Published:
    """143 seasons, which take 900 MB in memory, in chunks of `tile` pixels square. It is kept between runs."""
    output = SCRATCH / f"forecast-loader/{tile}"
    if store := Published.find(Location(f"{output}/cube.zarr")):
        return store
    land = Landscape(seed=5, shape=(SIDE, SIDE), first="1989-03")
    arrays = land.arrays()
    arrays |= {"bare": 100 - arrays["cover"], "dry": arrays["cover"] - arrays["green"]}
    with Runner() as runner, job_at(output, runner) as job:
        return publish(job, {name: arrays[name] for name in LAYERS}, grid=albers(land.shape, tile), times=land.periods)


def compare(store: Published, sites: list[Window], memory: int) -> dict:
    steps = range(len(store.periods))  # zarr, too, decodes on every core
    opened = measure(lambda: Windows(store, LAYERS, sites, steps, LENGTH, memory=memory, threads=os.cpu_count()))
    windows = opened.result
    epoch = measure(lambda: sum(len(batch["values"]) for batch in windows.batches(4, np.random.default_rng(0))))

    dims = {"time": LENGTH, "y": SITE, "x": SITE}
    generator = xbatcher.BatchGenerator(store.dataset(chunks=None)[list(LAYERS)], dims, {"time": LENGTH - 1})
    chosen = np.random.default_rng(0).integers(len(generator), size=PEER_WINDOWS).tolist()
    peer = measure(lambda: [generator[index].to_dataarray().values.shape for index in chosen])

    first = next(windows.batches(1))["values"][0]
    np.testing.assert_array_equal(first, generator[0].to_dataarray().values.swapaxes(0, 1))
    theirs = PEER_WINDOWS / peer.wall
    row = {"chunk": store.grid.chunks[0], "sites": len(sites), "memory MB": memory // 10**6, "xbatcher": theirs}
    for name, seconds in (("first epoch", opened.wall + epoch.wall), ("later epochs", epoch.wall)):
        row[name] = f"{epoch.result / seconds:.0f} ({epoch.result / seconds / theirs:.0f}x)"
    return row


def main() -> None:
    everywhere = Window(0, 0, SIDE, SIDE).split(SITE)
    cases = [(SIDE, everywhere, MEMORY), (SITE, everywhere, MEMORY), (SIDE, everywhere[:1], MEMORY // 6)]
    table("Windows a second", [compare(cube(tile), sites, memory) for tile, sites, memory in cases])
