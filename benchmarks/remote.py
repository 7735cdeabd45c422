"""The median cube over HTTP, from a loopback server that adds 50 ms to each request."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import requests
import xarray as xr

from benchmarks.growth import repeated
from benchmarks.measure import SCRATCH, measure, table
from benchmarks.workload import ALBERS, composite, scenes

DELAY = 0.05


def needed(catalog: Path) -> int:
    """The compressed bytes of each quality band, and of the other bands' blocks that hold a clear pixel."""
    total = 0
    for quality in catalog.parent.rglob("*QA_PIXEL.TIF"):
        with rasterio.open(quality) as file:
            clear = (file.read(1) & 0b111111) == 0
            blocks = [block for block, window in file.block_windows(1) if np.any(clear[window.toslices()])]
        total += quality.stat().st_size
        for band in quality.parent.glob("*SR_B?.TIF"):
            with rasterio.open(band) as file:
                total += sum(file.block_size(1, *block) for block in blocks)
    return total


def compare(catalog: Path, url: str, least: int, **changes: object) -> dict[str, object]:
    def sent() -> int:
        return int(requests.get(f"{url}/sent").text)

    served = catalog.with_name("served.json")
    served.write_text(catalog.read_text().replace(str(SCRATCH), url))
    local, before = measure(partial(composite, catalog, **changes), repeats=2), sent()
    remote = measure(partial(composite, f"{url}/{served.relative_to(SCRATCH)}", **changes), repeats=2)
    fetched = (sent() - before) / 2
    xr.testing.assert_equal(local.result, remote.result)
    shutil.rmtree(SCRATCH / "cubes")
    return {
        "local s": local.wall,
        "HTTP s": remote.wall,
        "times local": remote.wall / local.wall,
        "HTTP CPU s": remote.cpu,
        "MB fetched": round(fetched / 1e6),
        "times needed": fetched / least,
    }


def main() -> None:
    base, command = scenes((2048, 1024), seasons=1, seed=3), [sys.executable, "-m", "tests.server", SCRATCH, str(DELAY)]
    jobs = {
        "24 scenes of 2048 x 2048": (scenes(), needed(scenes())),
        "120 scenes of 2048 x 1024, side by side": (repeated(base, rows=2, cols=5), 10 * needed(base)),
    }
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            rows = [
                {"": job, "grid": name, **compare(catalog, url, least, grid=grid, time={"start": "2015-03"})}
                for job, (catalog, least) in jobs.items()
                for name, grid in (("the scenes'", {}), ("Albers", ALBERS))
            ]
        finally:
            server.kill()
    table("Simulated scenes. The server shares the cores.", rows)
