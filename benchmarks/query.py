"""Queries and exports of simulated cover, and what the chunks' side does to each kind of read."""

import shutil
from pathlib import Path
from unittest.mock import patch

import geopandas
import numpy as np
import xarray

import covercube
from benchmarks.measure import SCRATCH, command, measure, table
from benchmarks.paddocks import landscape
from covercube.core import grid
from covercube.core.grid import Window
from covercube.learn.windows import Windows

SIDES = (128, 256, 512, 1024)


def requests(recipe: Path) -> None:
    cube, paddocks = covercube.cube(recipe).store, geopandas.read_file(recipe.parent / "paddocks.gpkg")
    plots, output, folder = paddocks.centroid.to_crs(4326), recipe.parent / "out", SCRATCH / "exports"
    x, y = paddocks.centroid[7].coords[0]
    point = plots[7].coords[0]

    def through_xarray() -> object:
        return xarray.open_zarr(output / "cube.zarr")["cover"].sel(x=x, y=y, method="nearest").to_numpy()

    def export(name: str) -> object:
        return covercube.export(output, folder / name, layers="cover", start=2024, overwrite=True)

    costs = {
        "a point": measure(lambda: covercube.query(output, point), 3),
        "a point, by xarray": measure(through_xarray, 2),
        "a point, the command": command("query", output, "--at", "{},{}".format(*point)),
        f"{len(plots):,} points": measure(lambda: covercube.query(output, plots)),
        "a paddock": measure(lambda: covercube.query(output, paddocks[7:8]), 2),
        "five seasons to COGs": measure(lambda: export("cogs"), 2),
        "five seasons to NetCDF": measure(lambda: export("cover.nc"), 2),
    }
    np.testing.assert_equal(costs["a point"].result["cover"].to_numpy(), costs["a point, by xarray"].result)
    table(cube.extent, ({"": name, **cost.columns()} for name, cost in costs.items()))


def chunk_side(recipe: Path, side: int) -> dict[str, object]:
    """Seconds for each job, on a cube that is written afresh."""
    output, rng = SCRATCH / "chunks", np.random.default_rng(0)
    shutil.rmtree(output, ignore_errors=True)
    with patch.object(grid, "CHUNK", side):
        written = measure(lambda: covercube.cube(recipe, set={"output": str(output)}).store)
        cube = written.result
        sites = [Window(*map(int, rng.integers(0, np.array(cube.grid.shape) // 128) * 128), 128, 128) for _ in range(4)]
        paddocks, cover = geopandas.read_file(recipe.parent / "paddocks.gpkg"), cube.dataset()["cover"]
        assert cover.encoding["chunks"][1] == side

        def train() -> int:
            windows = Windows(cube, ["cover"], sites, range(len(cube.periods)), 12, memory=1 << 30)
            return sum(1 for _ in windows.batches(16, rng))

        costs = {
            "write": written,
            "a map, xarray": measure(lambda: cover[70].to_numpy(), 3),
            "every paddock": measure(lambda: covercube.query(output, paddocks)),
            "a point": measure(lambda: covercube.query(output, paddocks.centroid[7:8]), 3),
            "training windows": measure(train, 2),
        }
    files = len(list((output / "cube.zarr/cover/c/0").rglob("*/*")))
    shutil.rmtree(output)
    return {"side": side, **{name: f"{cost.wall:.3g}" for name, cost in costs.items()}, "files a map": files}


def main() -> None:
    large = landscape((1024, 2048), 1000)
    requests(landscape((400, 530), 100, seed=1))
    requests(large)
    table("Seconds, by the side of a chunk", (chunk_side(large, side) for side in SIDES))
