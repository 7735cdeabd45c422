"""Simulated Landsat Collection 2 scenes for the cube benchmarks, and the recipe that composites them."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import zoom

import covercube
from benchmarks.measure import SCRATCH
from covercube.simulate import Ground, write_catalog, write_scene

THREADS = 2
BANDS = {"blue": "blue", "green": "green", "red": "red", "nir": "nir08", "swir1": "swir16", "swir2": "swir22"}
ALBERS = {"crs": "EPSG:3577", "resolution": 30}


def scenes(shape: tuple[int, int] = (2048, 2048), seasons: int = 2, seed: int = 0) -> Path:
    """Twelve scenes a season, with six bands and QA in deflated 256-pixel tiles and 30% cloud. Returns the catalog."""
    folder = SCRATCH / f"landsat-{shape[0]}x{shape[1]}-{seasons}-{seed}"
    if not (folder / "catalog.json").exists():
        coarse = np.random.default_rng(seed).uniform(20, 95, (shape[0] // 32 + 1, shape[1] // 32 + 1))
        cover = zoom(coarse.astype(np.float32), 32, order=1)[: shape[0], : shape[1]]

        def write(index: int) -> Path:
            day = date(2015, 3, 4) + timedelta(index * 365.25 / 48)
            ground = Ground(cover, cover * np.float32(0.4 + 0.3 * np.cos(index * np.pi / 24)))
            return write_scene(folder / "landsat", ground, day, seed=seed, cloud=0.3, noise=0.004, mission="LC08")

        with ThreadPoolExecutor(2) as pool:
            write_catalog(folder, list(pool.map(write, range(12 * seasons))))
    return folder / "catalog.json"


def recipe(catalog: Path | str, reduce: str = "median", **changes: object) -> dict[str, object]:
    return {
        "output": str(SCRATCH / "cubes" / "cube"),
        "sources": {"landsat": {"use": "pc-landsat", "stac": {"url": str(catalog)}, "access": None}},
        "layers": {"sr": {"from": "landsat", "reduce": reduce}},
        **changes,
    }


def composite(
    catalog: Path | str, reduce: str = "median", scheduler: str | None = None, **changes: object
) -> xr.Dataset:
    """A new cube each time."""
    settings = recipe(catalog, reduce, output=str(SCRATCH / "cubes" / uuid.uuid4().hex), **changes)
    return covercube.cube(settings, workers=THREADS, scheduler=scheduler).store.dataset()


def saved(recipe: dict[str, object]) -> Path:
    path = SCRATCH / "recipe.yaml"
    path.write_text(json.dumps(recipe))
    return path
