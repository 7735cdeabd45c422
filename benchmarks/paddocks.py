"""Simulated seasonal cover and paddocks, for the zones and query benchmarks."""

import json
from datetime import date
from pathlib import Path

import geopandas
import numpy as np
import shapely

from benchmarks.measure import SCRATCH
from covercube.core.grid import Grid
from covercube.simulate.noise import smooth, stream
from tests.rasters import tif
from tests.stores import albers, periods


def landscape(shape: tuple[int, int], paddocks: int, seasons: int = 140, seed: int = 0) -> Path:
    """Cover with noise in every pixel and a tenth missing, and paddocks that tile it. Returns the recipe."""
    folder = SCRATCH / f"paddocks-{shape[0]}x{shape[1]}-{paddocks}-{seasons}-{seed}"
    if (folder / "recipe.yaml").exists():
        return folder / "recipe.yaml"
    grid, rng = albers(shape), stream(seed, "cover")
    land = 60 + 12 * smooth(rng, shape, 30)
    for period in periods(seasons, date(1990, 3, 1)):
        cover = land + 8 * smooth(rng, shape, 60) + 3 * rng.standard_normal(shape, np.float32)
        cover = np.where(smooth(rng, shape, 20) > 1.28, np.nan, cover.clip(0, 100))
        tif(folder / f"cover_{period}.tif", cover, crs=grid.crs, transform=grid.transform, tiled=True, nodata=np.nan)
    fence(folder / "paddocks.gpkg", grid, paddocks, rng)
    recipe = {
        "output": "out",
        "sources": {"maps": {"files": "cover_{time:%Y-%m}.tif", "every": "season"}},
        "layers": {"cover": {"from": "maps.value", "reduce": "mean", "units": "%"}},
        "zones": "paddocks.gpkg",
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return folder / "recipe.yaml"


def fence(path: Path, grid: Grid, paddocks: int, rng: np.random.Generator) -> str:
    """Write so many random paddocks that tile the grid."""
    extent = grid.geobox.extent.geom
    centres = shapely.multipoints(rng.uniform(extent.bounds[:2], extent.bounds[2:], (paddocks, 2)))
    fences = shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=extent)) & extent
    names = [f"Paddock {number}" for number in range(1, paddocks + 1)]
    geopandas.GeoDataFrame({"name": names}, geometry=fences, crs=grid.crs).to_file(path)
    return str(path)
