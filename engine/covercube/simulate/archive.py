"""A landscape written as the files that a user of real data would have."""

import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from pyproj import Transformer

from covercube.core.errors import InputError
from covercube.core.grid import Grid
from covercube.simulate.climate import months
from covercube.simulate.files import write_bytes, write_geotiff, write_json
from covercube.simulate.land import VEGETATION
from covercube.simulate.landsat import Ground, write_catalog, write_scene
from covercube.simulate.landscape import Landscape, Season
from covercube.simulate.noise import stream

_PLOTS = 200
_MAP_PIXELS = 3  # along the side of a pixel of the vegetation map, which shows the middle one


def write(
    folder: str | os.PathLike[str], *, scenes_per_season: int = 3, cloud: float = 0.2, **settings: Any
) -> Landscape:
    """Write a Landscape with these settings (seed, shape, first, last, ...), and return it as the truth.

    `cloud` is the mean share of a scene under cloud or shadow. Writing to the same folder with a later
    `last` adds the new seasons, and touches no earlier scene.
    """
    root, landscape = Path(folder).absolute(), Landscape(**settings)
    if not (1 <= scenes_per_season <= 45 and 0 <= cloud <= 1):
        raise InputError("simulate: `scenes_per_season` must be from 1 to 45, and `cloud` from 0 to 1.")
    _claim(root, landscape, {"scenes_per_season": scenes_per_season, "cloud": cloud})
    scenes: list[Future[Path]] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for season in landscape.seasons():
            write_geotiff(root / f"fire/burnt_{season.period}.tif", season.burnt.astype(np.uint8), landscape.grid)
            ground = Ground(season.cover, season.green, season.trees, landscape.land.types)
            for day, share in _passes(landscape.seed, season, scenes_per_season, cloud):
                options: dict[str, Any] = {"seed": landscape.seed, "cloud": share, "grid": landscape.grid}
                scenes.append(pool.submit(write_scene, root / "landsat", ground, day, **options))
            scenes[max(0, len(scenes) - 3 * scenes_per_season)].result()  # so that few seasons wait in memory
    _write_climate(root / "climate", landscape)
    _write_land(root, landscape)
    _write_paddocks(root, landscape)
    _write_labels(root, landscape)
    write_catalog(root, [scene.result() for scene in scenes])
    return landscape


def _claim(root: Path, landscape: Landscape, imaging: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but an earlier part of this same simulation."""
    record, last = root / "simulation.json", str(landscape.periods[-1])
    settings = json.loads(json.dumps(asdict(landscape) | imaging | {"last": last}))
    if record.exists():
        before = json.loads(record.read_bytes())
        changed = [key for key in settings if before.get(key) != settings[key]]
        if changed and (changed != ["last"] or before["last"] > last):
            raise InputError(f"{root} holds a simulation with another `{changed[0]}`. Choose an empty folder.")
    elif root.exists() and any(root.iterdir()):
        raise InputError(f"{root} holds files that are not a simulation. Choose an empty folder.")
    write_json(record, settings)


def _passes(seed: int, season: Season, count: int, cloud: float) -> list[tuple[date, float]]:
    """The day of each of a season's scenes, and its cloud."""
    rng, period = stream(seed, "passes", season.period), season.period
    days = np.sort(rng.choice((period.end - period.start).days, count, replace=False))
    shares = rng.beta(2 * cloud, 2 * (1 - cloud), count) if 0 < cloud < 1 else np.full(count, cloud)
    return [(period.start + timedelta(int(day)), float(share)) for day, share in zip(days, shares, strict=True)]


def _write_climate(folder: Path, landscape: Landscape) -> None:
    """One file a year. The newest is rewritten as it grows, as SILO's is."""
    climate, dims = landscape.climate, ("time", "lat", "lon")
    for year, group in groupby((m for period in landscape.periods for m in months(period)), lambda m: m.year):
        firsts = list(group)
        rain, tmax = zip(*map(climate.month, firsts), strict=True)
        variables = {
            "rain": (dims, np.stack(rain), {"units": "mm", "long_name": "monthly rain"}),
            "tmax": (dims, np.stack(tmax), {"units": "degC", "long_name": "mean daily maximum temperature"}),
        }
        coords = {
            "time": pd.to_datetime(firsts),
            "lat": ("lat", climate.lat, {"units": "degrees_north", "standard_name": "latitude"}),
            "lon": ("lon", climate.lon, {"units": "degrees_east", "standard_name": "longitude"}),
        }
        dataset = xr.Dataset(variables, coords, {"Conventions": "CF-1.11", "simulated": "true"})
        write_bytes(folder / f"climate_{year}.nc", bytes(dataset.to_netcdf(engine="h5netcdf")))


def _write_land(root: Path, landscape: Landscape) -> None:
    land = landscape.land
    write_geotiff(root / "land_types.tif", land.types, landscape.grid, nodata=0)
    write_geotiff(root / "sand.tif", land.sand.round().astype(np.uint8), landscape.grid, nodata=255)
    write_geotiff(root / "tree_cover.tif", land.trees.round().astype(np.uint8), landscape.grid, nodata=255)


def _write_paddocks(root: Path, landscape: Landscape) -> None:
    """As in the benchmark paper, only paddocks under steady management are rated for it."""
    paddocks = landscape.paddocks
    if not (root / "paddocks.gpkg").exists():
        fences = paddocks[["NAME", "PROPERTY", "geometry"]].to_crs(4326)
        fences.to_file(root / "paddocks.partial.gpkg", layer="paddocks", metadata={"simulated": "true"})
        (root / "paddocks.partial.gpkg").replace(root / "paddocks.gpkg")
    judgement = 3 * stream(landscape.seed, "ratings").standard_normal(len(paddocks))
    decline = landscape.management * paddocks["poor"] - paddocks["site"] + judgement
    ratings = {
        "NAME": paddocks["NAME"],
        "management": paddocks["poor"].map({True: "poor", False: "good"}).where(paddocks["switches"] == np.inf),
        "condition": pd.qcut(decline, 4, labels=list("ABCD")),
    }
    write_bytes(root / "ratings.csv", pd.DataFrame(ratings).to_csv(index=False).encode())


def _write_labels(root: Path, landscape: Landscape) -> None:
    """The vegetation before any clearing: true at survey plots, and as a map that is coarser than the scenes."""
    vegetation, grid = landscape.land.vegetation(landscape.land.trees), landscape.grid
    mapped = np.pad(vegetation, (0, 1), "edge")[1::_MAP_PIXELS, 1::_MAP_PIXELS]
    coarse = Grid(grid.crs, grid.transform @ Affine.scale(_MAP_PIXELS), (len(mapped), len(mapped.T)))
    write_geotiff(root / "vegetation.tif", mapped, coarse, nodata=0)
    rows, cols = stream(landscape.seed, "plots").integers(0, grid.shape, (_PLOTS, 2)).T
    to_degrees = Transformer.from_crs(grid.crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(*(grid.transform @ (cols + 0.5, rows + 0.5)))
    plots = {
        "plot": np.arange(_PLOTS) + 1,
        "longitude": lon.round(6),
        "latitude": lat.round(6),
        "date": landscape.periods[0].shift(4).start,
        "code": vegetation[rows, cols],
        "vegetation": [VEGETATION[code] for code in vegetation[rows, cols]],
    }
    write_bytes(root / "plots.csv", pd.DataFrame(plots).to_csv(index=False).encode())
