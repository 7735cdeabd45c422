"""Makes the archive of this format's stores, from simulated data: `python -m tests.released.make`.

Run it once for each new format. The archive of a format that has been released is never made again.
"""

import hashlib
import json
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

import covercube
from covercube.simulate import Landscape
from covercube.simulate.files import write_geotiff
from covercube.store.published import FORMAT

RECIPE = """\
output: out
time: {start: 2014-03, end: 2024-08, step: season}
sources:
  maps:
    files: "data/{asset}_{time:%Y-%m}.tif"
    every: season
    bands: {cover: {units: "%", valid: [0, 100]}, rain: {units: mm}}
  land:
    files: data/types.tif
    bands: {value: {classes: {1: Open, 2: Dense}}}
layers: {cover: maps.cover, rain: maps.rain, land_type: land.value}
forecast: {target: cover, drivers: rain, horizon: 2, thresholds: 50, test_from: 2024-06}
benchmark: {target: cover, train: [2016, 2021], predictors: rain, radius_km: 0.9, points: 1000}
classify: {features: cover, step: year, first: 2021, labels: {path: data/types.tif, period: 2021}, smooth: true,
  forest: {trees: 3, depth: 3}}
change: {of: classes, order: ["2", "1"]}
"""
_REMADE = {".work", ".lock", "runs", "report", "tables", "forecast.png"}


def digests(folder):
    """Of every variable and coordinate of every store, as plain xarray decodes it."""
    return {
        f"{path.relative_to(folder)}:{name}": digest(variable.to_numpy())
        for path in sorted(folder.glob("*/*.zarr"))
        for name, variable in xr.open_zarr(path, chunks=None).variables.items()
    }


def digest(values):
    plain = values.astype("datetime64[D]").astype(np.int64) if values.dtype.kind == "M" else values
    plain = np.nan_to_num(plain.astype(np.float64), nan=-9999).round(4)
    return f"{plain.shape} {hashlib.sha256(plain.tobytes()).hexdigest()[:16]}"


def simulate(folder):
    """The data run one season past the recipe's end."""
    landscape = Landscape(shape=(12, 12), first="2014-03", resolution=240, paddock_side=3)
    for season in landscape.seasons():
        cover = season.cover.round()
        cover[0, :2] = np.nan
        for name, image in (("cover", cover), ("rain", season.rain.round())):
            write_geotiff(folder / f"data/{name}_{season.period}.tif", image, landscape.grid, nodata=np.nan)
        if str(season.period) == "2021-06":
            types = 1 + (season.cover > np.median(season.cover))
            write_geotiff(folder / "data/types.tif", types.astype(np.uint8), landscape.grid, nodata=0)
    wide = Landscape(shape=(8, 520), first="2024-09")
    write_geotiff(folder / "data/wide.tif", next(iter(wide.seasons())).cover.round(-1), wide.grid)


def main():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate(folder)
        (folder / "recipe.yaml").write_text(RECIPE)
        for stage in (covercube.forecast, covercube.benchmark, covercube.change):
            stage(folder / "recipe.yaml")
        for number in (2, 3):  # wider than a chunk, in both Zarr formats
            wide = {"sources": {"maps": {"files": "data/wide.tif"}}, "layers": {"cover": "maps.value"}}
            (folder / f"wide{number}.yaml").write_text(
                json.dumps({"output": f"wide{number}", "zarr_format": number, **wide})
            )
            covercube.cube(folder / f"wide{number}.yaml")
        (folder / "digests.json").write_text(json.dumps(digests(folder), indent=1))
        with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=lambda member: None if Path(member.name).name in _REMADE else member)


if __name__ == "__main__":
    main()
