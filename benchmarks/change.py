"""The change stage on the MapBiomas maps (set COVERCUBE_SAMPLES), beside only reading them."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import yaml

import covercube
from benchmarks.measure import SCRATCH, command, measure, table
from benchmarks.paddocks import fence

YEARS = [2013, 2016, 2019, 2022]
CODES = [3, 4, 6, 11, 12, 15, 24, 30, 33, 41]
FOLDER = SCRATCH / "change"


def read(path: Path) -> None:
    with rasterio.open(path) as file:
        file.read(1)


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

    def from_files() -> None:
        shutil.rmtree(FOLDER / "out", ignore_errors=True)
        covercube.change(recipe)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        costs = {"only reading the files": measure(lambda: list(pool.map(read, maps)), repeats)}
    costs["cube and change"] = measure(from_files, repeats)
    costs["change"] = measure(lambda: covercube.change(recipe, overwrite=True), repeats)
    for count in zones:
        grid = covercube.cube(recipe).store.grid
        zoned = recipe | {"zones": fence(FOLDER / "zones.gpkg", grid, count, np.random.default_rng(0))}
        costs[f"change, by {count:,} zones"] = measure(partial(covercube.change, zoned, overwrite=True))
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
    compare("Ten times the area", repeated(maps, 10), 1)
