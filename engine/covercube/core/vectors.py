"""Vector files, as people save them, read into valid two-dimensional geometries."""

import io
import threading
from pathlib import Path
from typing import Any

from covercube.core.errors import InputError
from covercube.core.location import Location

_burning = threading.Lock()


def read_vectors(href: str, *, crs: str | None = None, layer: str | None = None) -> Any:
    """A GeoDataFrame of the features that have a geometry. `crs` is for a file that declares none."""
    import geopandas
    import pyogrio.errors

    location = Location(href)
    if not location.exists():
        raise InputError(f"{href} does not exist. Relative paths start at the recipe's folder.")
    try:
        features = geopandas.read_file(
            Path(href) if location.local else io.BytesIO(location.read() or b""), layer=layer
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"{href} cannot be read as a vector file: {error}") from None
    if not isinstance(features, geopandas.GeoDataFrame):
        raise InputError(f"{href} holds no geometries. Give a GeoPackage, GeoJSON, shapefile or KML file.")
    features = features[~(features.geometry.isna() | features.geometry.is_empty)]
    if features.empty:
        raise InputError(f"{href} holds no features. Check the file, or name another `layer` in it.")
    if features.crs is None and crs is None:
        raise InputError(f"{href} has no CRS. Save it with one (a shapefile needs its .prj), or set `crs`.")
    if features.crs is None:
        features = features.set_crs(crs)
    if features.crs.is_geographic and abs(features.total_bounds[1::2]).max() > 90:
        raise InputError(
            f"{href} has latitudes beyond 90 degrees. Its coordinates are swapped or are not in degrees: "
            "save it with the right CRS."
        )
    return features.set_geometry(features.geometry.force_2d().make_valid(method="structure"))


def burn(geometries: Any, values: Any, geobox: Any, *, all_touched: bool = False) -> Any:
    """A float32 image of each geometry's value at the pixel centres it covers, later ones on top, else NaN."""
    import numpy as np
    from rasterio.features import rasterize

    image = np.full(geobox.shape, np.nan, np.float32)
    if len(geometries):
        with _burning:  # rasterio hides a warning of its own in a way that two threads can undo
            rasterize(zip(geometries, values, strict=True), out=image, transform=geobox.affine, all_touched=all_touched)
    return image
