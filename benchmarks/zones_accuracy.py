"""How often zones' intervals hold on real records (set COVERCUBE_SAMPLES), beside the mean of pixel quantiles."""

import os
from pathlib import Path

import geopandas
import numpy as np

import covercube
from benchmarks.forecast_accuracy import NAMES, recipe
from benchmarks.measure import SCRATCH, table
from covercube.core.grid import Grid

SIDE = 8
FOLDER = SCRATCH / "zone-intervals"


def squares(grid: Grid, side: int) -> geopandas.GeoDataFrame:
    return geopandas.GeoDataFrame(
        geometry=[grid.crop(cell).extent.geom for cell in grid.window.split(side)], crs=grid.crs
    )


def score(name: str, samples: Path) -> dict[str, object]:
    """One season ahead, on the hindcasts that had enough earlier errors for an interval."""
    output, path = FOLDER / name, FOLDER / f"{name}.gpkg"
    settings = recipe(name, samples, output)
    squares(covercube.cube(settings).store.grid, SIDE).to_file(path)
    covercube.zones(settings | {"zones": str(path)})
    rows = covercube.open(output, "zone_forecasts").query("lead == 1").dropna(subset=["q05", "observed_mean"])
    pixels = covercube.query(output, path, store="hindcast", layers=["value_q05", "value_q95"]).query("lead == 1")
    rows = rows.join(pixels.pivot(index=["zone", "issued"], columns="layer", values="mean"), on=["zone", "issued"])
    figures = {"record": name, "zones": rows["zone"].nunique(), "issues": rows["issued"].nunique()}
    for method, low, high in (("calibrated", "q05", "q95"), ("pixel quantiles", "value_q05", "value_q95")):
        held = rows["observed_mean"].between(rows[low], rows[high]).mean()
        figures |= {f"{method}: held": f"{held:.0%}", f"{method}: width": f"{np.mean(rows[high] - rows[low]):.3g}"}
    return figures


def main() -> None:
    if not os.environ.get("COVERCUBE_SAMPLES"):
        print("Skipped: set COVERCUBE_SAMPLES to the folder of real sample data.")
        return
    samples = Path(os.environ["COVERCUBE_SAMPLES"]).resolve()
    table("90% intervals of a zone's mean, one season ahead", (score(name, samples) for name in NAMES))
