"""The change stage on the MapBiomas maps (set COVERCUBE_SAMPLES), beside only reading them."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
import yaml

import covercube
from benchmarks.measure import SCRATCH, Cost, command, measure, table
from benchmarks.paddocks import fence

YEARS = [2013, 2016, 2019, 2022]
CODES = [3, 4, 6, 11, 12, 15, 24, 30, 33, 41]
FOLDER = SCRATCH / "change"


def read(path: Path) -> None:
    """In bands of rows, which for a large map is much faster than reading it whole."""
    with rasterio.Env(GDAL_CACHEMAX=64), rasterio.open(path) as file:
        for row in range(0, file.height, 1024):
            file.read(1, window=((row, min(row + 1024, file.height)), (0, file.width)))


def repeated(maps: list[Path], times: int) -> list[Path]:
    """The maps, each stacked so many times from north to south, in their own format."""
    copies = [FOLDER / f"x{times}" / path.name for path in maps]
    for path, copy in zip(maps, copies, strict=True):
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with rasterio.open(path) as file:
                profile, values = {**file.profile, "height": file.height * times}, file.read()
            with rasterio.open(copy, "w", **profile) as file:
                file.write(np.tile(values, (1, times, 1)))
    return copies


def compare(name: str, maps: list[Path], repeats: int, zones: tuple[int, ...] = ()) -> None:
    files = str(maps[0]).replace("2013.tif", "{time:%Y}.tif")
    recipe = {
        "output": str(FOLDER / "out"),
        "time": {"periods": YEARS},
        "sources": {"maps": {"files": files, "bands": {"cover": {"classes": {code: str(code) for code in CODES}}}}},
        "layers": {"cover": "maps.cover"},
        "change": {"of": "cover"},
    }

    def without(gone: str, **changes: object) -> Cost:
        shutil.rmtree(FOLDER / gone, ignore_errors=True)
        return measure(lambda: covercube.change(recipe | changes))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        costs = {"only reading the files": measure(lambda: list(pool.map(read, maps)), repeats)}
    for what, gone in (("cube and change", "out"), ("change", "out/change.zarr")):
        costs[what] = min((without(gone) for _ in range(repeats)), key=lambda cost: cost.wall)
    for count in zones:
        fences = fence(FOLDER / "zones.gpkg", covercube.cube(recipe).store.grid, count, np.random.default_rng(0))
        costs[f"change, by {count:,} zones"] = without("out/change.zarr", zones=fences)
    (FOLDER / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    costs["the command, change"] = command("change", FOLDER / "recipe.yaml", "--overwrite")
    floor = costs["only reading the files"].wall
    table(name, ({"": what, **cost.columns(), "times the reading": cost.wall / floor} for what, cost in costs.items()))


def main() -> None:
    if not os.environ.get("COVERCUBE_SAMPLES"):
        print("Skipped: set COVERCUBE_SAMPLES to the folder of real sample data.")
        return
    maps = [
        Path(os.environ["COVERCUBE_SAMPLES"]).resolve() / f"mapbiomas-maroaga/MapBiomas_8_{year}.tif" for year in YEARS
    ]
    compare("MapBiomas: four maps of 16.5 million pixels", maps, 5, (1000, 10_000))
    compare("Ten times the area", repeated(maps, 10), 2)
