"""Vector files, as people save them, read into valid two-dimensional geometries."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit
from zipfile import BadZipFile, ZipFile

from covercube.core.errors import InputError, choices, redact
from covercube.core.location import Location
from covercube.core.logs import log

_ZIPPED = (".shp", ".gpkg", ".geojson", ".kml")
_SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
_MISREAD = re.compile("[!;]")  # pyogrio takes these for the syntax of a URL, in any path
_burning = threading.Lock()


def read_vectors(href: str, *, crs: str | None = None, layer: str | None = None) -> Any:
    """A GeoDataFrame of the features that have a geometry. `crs` is for a file that declares none."""
    import pyogrio.errors

    location = Location(href)
    if not location.exists():
        raise InputError(f"{href} does not exist. Relative paths start at the recipe's folder.")
    try:
        with _on_disk(location) as path:
            features = _read_layers(_unzipped(path), layer, href)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, BadZipFile) as error:
        raise InputError(f"{href} cannot be read as a vector file: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{href} holds text that is not UTF-8. Save it as UTF-8.") from None
    return tidy(features, href, crs)


def tidy(features: Any, href: str, crs: str | None = None) -> Any:
    """The features that have a geometry, made flat and valid. `href` names them in messages."""
    shapeless = features.geometry.isna() | features.geometry.is_empty
    if shapeless.all():
        raise InputError(f"{href} holds no features with a shape. Check the file, or name another `layer` in it.")
    if shapeless.any():
        log.warning("%s: left out %d features that have no readable shape.", redact(href), shapeless.sum())
    features = features[~shapeless]
    # A GeoPackage says "Undefined" for no CRS, and a GeoJSON file without one is taken for degrees.
    declared = features.crs is not None and not features.crs.name.startswith("Undefined")
    if not declared and crs is None:
        raise InputError(f"{href} has no CRS. Save it with one (a shapefile needs its .prj), or set `crs`.")
    if crs and (not declared or _off_the_earth(features)):
        features = features.set_crs(crs, allow_override=True)
    if _off_the_earth(features):
        raise InputError(
            f"{href} has latitudes beyond 90 degrees. Its coordinates are swapped or are not in degrees: "
            "save it with the right CRS, or set `crs`."
        )
    return features.set_geometry(mended(features.geometry.force_2d()))


def mended(geometries: Any) -> Any:
    """A GeoSeries in which a ring that crosses itself encloses all its loops, and overlapping parts count once."""
    geometries, broken = geometries.copy(), ~geometries.is_valid.to_numpy()
    geometries[broken] = geometries[broken].make_valid(method="structure").to_numpy()
    return geometries


def _off_the_earth(features: Any) -> bool:
    return bool(features.crs.is_geographic and abs(features.total_bounds[1::2]).max() > 90)


@contextmanager
def _on_disk(location: Location) -> Iterator[Path]:
    """A path that GDAL can open: the file's own, or that of a copy."""
    if location.local and not _MISREAD.search(location.url):
        yield Path(location.url)
        return
    name = os.path.basename(location.url if location.local else urlsplit(location.url).path)
    stem, suffix = os.path.splitext(name)
    before, _, after = location.url.rpartition(name)
    sidecars = {".shp": _SIDECARS, ".SHP": tuple(map(str.upper, _SIDECARS))}.get(suffix, ())
    with TemporaryDirectory() as folder:
        path = Path(folder, _MISREAD.sub("_", name))
        for each in (suffix, *sidecars):
            if (data := Location(f"{before}{stem}{each}{after}").read()) is not None:
                path.with_suffix(each).write_bytes(data)
        yield path


def _unzipped(path: Path) -> list[str]:
    """GDAL's names for what a file holds. By itself it looks only at the top of a zip archive."""
    if path.suffix.lower() != ".zip":
        return [str(path)]
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not Path(name).name.startswith("._")]
    return [f"/vsizip/{path}/{name}" for name in names if name.lower().endswith(_ZIPPED)] or [str(path)]


def _read_layers(files: list[str], wanted: str | None, href: str) -> Any:
    """The one layer that is meant. KML's layers are only folders, so they are read together."""
    import pandas
    import pyogrio

    layers = [(file, name, kind) for file in files for name, kind in pyogrio.list_layers(file) if kind]
    names = [name for _, name, _ in layers]
    if not layers:
        raise InputError(f"{href} holds no geometries. Give a GeoPackage, GeoJSON, shapefile or KML file.")
    if wanted and not (layers := [layer for layer in layers if layer[1].casefold() == wanted.casefold()]):
        raise InputError(f"{href} has no layer '{wanted}'. {choices(wanted, names)}")
    if len(layers) > 1 and not all(file.lower().endswith((".kml", ".kmz")) for file in files):
        raise InputError(f"{href} holds several layers: {', '.join(names)}. Choose one with `layer`.")
    tables = [pyogrio.read_dataframe(file, layer=name, on_invalid="fix") for file, name, _ in layers]
    filled = [table.dropna(axis=1, how="all") for table in tables if table.geometry.notna().any()]
    return pandas.concat(filled, ignore_index=True) if len(tables) > 1 and filled else tables[0]


def burn(geometries: Any, values: Any, geobox: Any, *, all_touched: bool = False) -> Any:
    """A float32 image of each geometry's value at the pixel centres it covers, later ones on top, else NaN."""
    import numpy as np
    from rasterio.features import rasterize

    image = np.full(geobox.shape, np.nan, np.float32)
    if len(geometries):
        with _burning:  # rasterio hides a warning of its own in a way that two threads can undo
            rasterize(zip(geometries, values, strict=True), out=image, transform=geobox.affine, all_touched=all_touched)
    return image
