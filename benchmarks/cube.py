"""Seasonal composites beside odc-stac and odc-algo, on two threads, with the outputs compared."""

import shutil
import time
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from pathlib import Path

import bottleneck
import dask
import numpy as np
import odc.stac
import pystac
import rasterio
import xarray as xr
from odc.algo import geomedian_with_mads

from benchmarks.measure import SCRATCH, command, measure, table
from benchmarks.workload import ALBERS, BANDS, THREADS, composite, recipe, saved, scenes

TURNS = 3
SCALE, OFFSET = 2.75e-5, -0.2


def load(catalog: Path, like: xr.Dataset, chunks: dict[str, int]) -> tuple[xr.Dataset, xr.DataArray]:
    items = list(pystac.Catalog.from_file(catalog).get_items(recursive=True))
    stack = odc.stac.load(
        items, [*BANDS.values(), "qa_pixel"], geobox=like.odc.geobox, chunks=chunks, groupby="solar_day"
    )
    return stack[list(BANDS.values())], (stack.qa_pixel & 0b111111) == 0


def usual(catalog: Path, like: xr.Dataset) -> None:
    bands, clear = load(catalog, like, {"x": 1024, "y": 1024})
    write((bands.where(clear) * SCALE + OFFSET).resample(time="QS-DEC").median())


def hand_tuned(catalog: Path, like: xr.Dataset) -> None:
    bands, clear = load(catalog, like, {"time": 12, "x": 1024, "y": 1024})

    def median(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return bottleneck.nanmedian(np.where(seen, values, np.float32(np.nan)), axis=-1) * np.float32(
            SCALE
        ) + np.float32(OFFSET)

    reduce = partial(
        xr.apply_ufunc, median, input_core_dims=[["time"]] * 2, dask="parallelized", output_dtypes=["float32"]
    )
    write(
        xr.concat([reduce(season, clear.sel(time=season.time)) for _, season in bands.resample(time="QS-DEC")], "time")
    )


def odc_geomedian(catalog: Path, like: xr.Dataset) -> None:
    bands, clear = load(catalog, like, {"x": 1024, "y": 1024})
    masked = bands.where(clear, 0)
    options = {
        "compute_mads": False,
        "compute_count": False,
        "scale": SCALE,
        "offset": OFFSET,
        "reshape_strategy": "yxbt",
    }
    seasons = [
        geomedian_with_mads(season, work_chunks=(1024, 1024), **options) for _, season in masked.resample(time="QS-DEC")
    ]
    write(xr.concat(seasons, "time"))


def write(composite: xr.Dataset) -> None:
    with dask.config.set(scheduler="threads", num_workers=THREADS), warnings.catch_warnings(action="ignore"):
        composite.drop_encoding().to_zarr(SCRATCH / "cubes" / f"peer-{time.time_ns()}")


def decode(catalog: Path) -> None:
    def read(path: Path) -> None:
        with rasterio.open(path) as file:
            file.read()

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(read, catalog.parent.rglob("*.TIF")))


def agreement(cube: xr.Dataset, tolerance: float) -> float:
    """The share of values that are equal in the peer's output, or missing in both."""
    peer, shares = xr.open_zarr(max((SCRATCH / "cubes").glob("peer-*")), mask_and_scale=False), []
    for ours_name, peer_name in BANDS.items():
        theirs = peer[peer_name].values
        theirs = theirs if theirs.dtype.kind == "f" else np.where(theirs == 0, np.nan, theirs * SCALE + OFFSET)
        shares.append(np.isclose(cube[f"sr_{ours_name}"].values, theirs, rtol=0, atol=tolerance, equal_nan=True).mean())
    return float(np.mean(shares))


def compare(
    catalog: Path, reduce: str, peers: dict[str, object], tolerance: float, least: float, **changes: object
) -> list[dict]:
    """Contenders take turns, so that a slow minute on a shared machine falls on all alike."""
    ours, costs, shares = [], defaultdict(list), {}
    for turn in range(TURNS):
        ours.append(measure(partial(composite, catalog, reduce, **changes)))
        for name, peer in peers.items():
            costs[name].append(measure(partial(peer, catalog, ours[0].result)))
            shares[name] = shares[name] if turn else agreement(ours[0].result, tolerance)
    cost = min(ours, key=attrgetter("wall"))
    rows = [{"": "covercube", **cost.columns()}]
    for name, same in shares.items():
        theirs = min(costs[name], key=attrgetter("wall"))
        if same < least:
            raise RuntimeError(f"only {same:.2%} of the values equal those of {name}")
        rows.append(
            {"": name, **theirs.columns(), "times slower": theirs.wall / cost.wall, "same values": f"{same:.2%}"}
        )
    shutil.rmtree(SCRATCH / "cubes")
    typed = command("cube", saved(recipe(catalog, reduce, **changes)), "--workers", THREADS)
    # Calls in this process share its memory, so only the command's peak means anything.
    return [*({**row, "peak MB": ""} for row in rows), {"": "`covercube cube`, with imports", **typed.columns()}]


def main() -> None:
    tuned, algo = {"odc-stac, hand-tuned": hand_tuned}, {"odc-algo": odc_geomedian}
    for catalog, name in ((scenes(), "2048 x 2048"), (scenes((700, 610), seed=7), "700 x 610")):
        megabytes = sum(path.stat().st_size for path in catalog.parent.rglob("*.TIF")) / 1e6
        print(f"\n24 simulated scenes of {name} pixels, {megabytes:.0f} MB")
        floor = {"": "only decoding the files", **measure(partial(decode, catalog), 3).columns(), "peak MB": ""}
        peers = {**tuned, "odc-stac, the usual way": usual}
        table("Median, on the scenes' grid", [*compare(catalog, "median", peers, 1e-6, 1.0), floor])
        # GDAL places pixels to within an eighth of one, and so picks another neighbour for a few.
        table("Median, UTM to Albers", compare(catalog, "median", tuned, 1e-6, 0.9, grid=ALBERS))
        table("Geomedian, on the scenes' grid", compare(catalog, "geomedian", algo, 1e-3, 0.98))
