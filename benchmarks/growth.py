"""Time and peak memory of `covercube cube` as the area or the years grow tenfold, and of `plan` at full scale."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import geopandas
import pystac
import rasterio
import shapely
from affine import Affine

from benchmarks.measure import SCRATCH, command, table
from benchmarks.workload import ALBERS, THREADS, recipe, saved, scenes

ITEMS, YEARS = 30_000, 35


def repeated(catalog: Path, rows: int = 1, cols: int = 1, years: int = 1) -> Path:
    """The same scenes again beside one another, each place with its own files, and in later years."""
    folder = SCRATCH / f"{catalog.parent.name}-repeated-{rows}x{cols}-{years}"
    if not (folder / "items.json").exists():
        items, originals = [], pystac.Catalog.from_file(catalog).get_items(recursive=True)
        for scene, row, col in product(originals, range(rows), range(cols)):
            place, (height, width) = scene.clone(), scene.properties["proj:shape"]
            transform = Affine(*scene.properties["proj:transform"]) @ Affine.translation(col * width, row * height)
            place.properties["proj:transform"] = transform[:6]
            for asset in place.make_asset_hrefs_absolute().assets.values() if row or col else ():
                (folder / f"{row}-{col}").mkdir(parents=True, exist_ok=True)
                asset.href = shutil.copy(asset.href, folder / f"{row}-{col}")
                with rasterio.open(asset.href, "r+") as file:
                    file.transform = transform
            for year in range(years):
                place.id = f"{scene.datetime:%m%d}-{row}-{col}-{year}"
                place.datetime = scene.datetime.replace(year=scene.datetime.year + year)
                items.append(json.loads(json.dumps(place.make_asset_hrefs_absolute().to_dict(transform_hrefs=False))))
        folder.mkdir(exist_ok=True)
        (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return folder / "items.json"


def cubes() -> None:
    base, rows = scenes((2048, 1024), seasons=1, seed=3), []
    sizes = {
        "2 million pixels, one season": {},
        "ten times the area": {"rows": 2, "cols": 5},
        "thirty times the area": {"rows": 3, "cols": 10},
        "ten times the years": {"years": 10},
    }
    for (name, size), grid in product(sizes.items(), ({}, ALBERS)):
        shutil.rmtree(SCRATCH / "cubes", ignore_errors=True)
        path = saved(recipe(repeated(base, **size), grid=grid, time={"start": "2015-03"}))
        first, again = (command("cube", path, "--workers", THREADS) for _ in range(2))
        rows.append({"": name, "grid": "Albers" if grid else "the scenes'", **first.columns(), "again s": again.wall})
    table(f"Median of 12 simulated scenes a season, {THREADS} threads, imports included", rows)


def archive(area: Path) -> Path:
    """A static catalog, an item a file, of Landsat-sized scenes over the area. The rasters do not exist."""
    folder = SCRATCH / "archive"
    if not (folder / "catalog.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        template = json.loads(next(scenes((700, 610), seed=7).parent.rglob("*_stac.json")).read_text()) | {"links": []}
        outline = geopandas.read_file(area).to_crs(32655).union_all()
        west, south, east, north = map(int, outline.bounds)
        corners = product(range(west - 40_000, east, 160_000), range(north + 30_000, south, -160_000))
        corners = [(x, y) for x, y in corners if outline.intersects(shapely.box(x, y - 210_000, x + 234_000, y))]
        for index in range(ITEMS):
            (x, y), name = corners[index % len(corners)], f"scene-{index}"
            moment = datetime(1990, 3, 1, tzinfo=UTC) + timedelta(YEARS * 365.25 * index / ITEMS)
            own = {"datetime": moment.isoformat(), "proj:shape": [7000, 7800], "proj:transform": [30, 0, x, 0, -30, y]}
            assets = {
                key: a | {"href": f"http://127.0.0.1:9/{name}/{key}.tif"} for key, a in template["assets"].items()
            }
            item = template | {"id": name, "properties": template["properties"] | own, "assets": assets}
            (folder / f"{name}.json").write_text(json.dumps(item))
        links = [{"rel": "item", "href": f"./scene-{index}.json"} for index in range(ITEMS)]
        (folder / "catalog.json").write_text(json.dumps({"type": "Catalog", "id": "archive", "links": links}))
    return folder / "catalog.json"


def plan() -> None:
    area = Path(os.environ["COVERCUBE_SAMPLES"]).resolve() / "gbr-catchment-sites/burdekin_grazing.gpkg"
    shutil.rmtree(SCRATCH / "cubes", ignore_errors=True)
    time = {"start": "1990-03", "end": f"{1990 + YEARS}-02"}
    cost = command("plan", saved(recipe(archive(area), area=str(area), grid=ALBERS, time=time)))
    table(f"`plan` for the Burdekin's grazing land at 30 m: {YEARS} years, {ITEMS:,} generated items", [cost.columns()])
    print(f"\n{cost.result}")


def main() -> None:
    cubes()
    if os.environ.get("COVERCUBE_SAMPLES"):
        plan()
