"""The zones stage beside exactextract called a season at a time, on simulated cover."""

import time
from pathlib import Path

import geopandas
import numpy as np
from exactextract import exact_extract
from exactextract.raster import NumPyRasterSource

import covercube
from benchmarks.measure import command, measure, table
from benchmarks.paddocks import landscape
from covercube.store import Published

FIGURES = ["count", "mean", *(f"quantile(q={level})" for level in (0.05, 0.25, 0.5, 0.75, 0.95))]


def peer(cube: Published, paddocks: geopandas.GeoDataFrame, figures: list[str]) -> tuple[dict[str, float], np.ndarray]:
    """Its times, and its (zone, season, figure) results. It is handed each image in memory, and that is not timed."""
    array, wall, cpu, results = cube.array("cover"), 0.0, 0.0, []
    for step in range(len(cube.periods)):
        image = NumPyRasterSource(array.read(step), *cube.grid.geobox.boundingbox)
        wall, cpu = wall - time.perf_counter(), cpu - time.process_time()
        results.append(exact_extract(image, paddocks, figures, output="pandas").to_numpy(float))
        wall, cpu = wall + time.perf_counter(), cpu + time.process_time()
    return {"wall s": wall, "CPU s": cpu}, np.stack(results, 1)


def compare(recipe: Path) -> None:
    cube, paddocks = covercube.cube(recipe).store, geopandas.read_file(recipe.parent / "paddocks.gpkg")
    ours = measure(lambda: covercube.zones(recipe, overwrite=True), repeats=2)
    theirs, expected = peer(cube, paddocks, FIGURES)
    found = covercube.open(recipe, "zones")[["valid_hectares", "mean", "p05", "p25", "p50", "p75", "p95"]]
    differences = np.abs(found.to_numpy().reshape(expected.shape) - expected * [0.09, *[1] * 6])
    rows = [
        {"": "exactextract", **theirs},
        {"": "covercube.zones()", **ours.columns()},
        {"": "the command", **command("zones", recipe, "--overwrite").columns()},
        {"": "the command, nothing new", **command("zones", recipe).columns()},
    ]
    for row in rows[1:3]:
        row |= {"times as fast": theirs["wall s"] / row["wall s"], "by CPU": theirs["CPU s"] / row["CPU s"]}
    table(f"{len(paddocks):,} paddocks on {cube.extent}", rows)
    areas, means, levels = differences[..., 0], differences[..., 1], differences[..., 2:]
    print(f"\nLargest differences: {np.nanmax(areas):.1e} ha, and {np.nanmax(means):.1e} in a mean.")
    print(f"Percentiles differ by {np.nanmedian(levels):.1e} at the median, and {np.nanmax(levels):.2f} at most.")


def main() -> None:
    compare(landscape((400, 530), 100, seed=1))
    compare(landscape((1024, 2048), 1000))
