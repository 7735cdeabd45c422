"""Simulated files say so, and appear whole or not at all."""

import json
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from rasterio.io import MemoryFile

from covercube.core.grid import Grid
from covercube.core.location import Location


def write_geotiff(path: Path, image: NDArray[Any], grid: Grid, nodata: float | None = None) -> None:
    """One band, in the 256-pixel deflated tiles that the USGS uses."""
    height, width = grid.shape
    placement = {"height": height, "width": width, "crs": grid.crs, "transform": grid.transform}
    encoding = {"tiled": True, "blockxsize": 256, "blockysize": 256, "compress": "deflate", "zlevel": 1, "predictor": 2}
    with MemoryFile() as memory:
        with memory.open(driver="GTiff", count=1, dtype=image.dtype, nodata=nodata, **placement, **encoding) as file:
            file.update_tags(simulated="true")
            file.write(image, 1)
        write_bytes(path, memory.read())


def write_json(path: Path, document: dict[str, Any]) -> None:
    write_bytes(path, json.dumps(document, indent=1).encode())


def write_bytes(path: Path, data: bytes) -> None:
    """A file that would not change keeps its time, so a cube made from it has nothing to redo."""
    location = Location(str(path))
    if location.read() != data:
        location.write(data)
