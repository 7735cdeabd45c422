"""Opening one asset, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager

from covercube.sources import cogs
from covercube.sources.rasters import Raster, open_file
from covercube.sources.scene import Asset
from covercube.sources.section import Source


@contextmanager
def open_asset(asset: Asset, source: Source, run: str) -> Iterator[Raster]:
    if asset.variable is not None:
        from covercube.sources.gridded import open_grids

        with open_grids(asset.href, asset.version, source) as grids:
            yield grids.variable(asset.variable)
    elif cog := cogs.find(asset, source, run):
        yield cog
    else:
        with open_file(asset.href, source.access, source.crs) as raster:
            yield raster
