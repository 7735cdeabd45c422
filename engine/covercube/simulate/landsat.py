"""Scenes as Landsat Collection 2 Level 2 delivers them, with their STAC items."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pystac
from affine import Affine
from numpy.typing import NDArray

from covercube.core.grid import Grid
from covercube.simulate.files import write_geotiff, write_json
from covercube.simulate.noise import Image, smooth, stream

COLLECTION = "landsat-c2-l2"
BANDS = ("blue", "green", "red", "nir08", "swir16", "swir22")
SCALE, OFFSET = 2.75e-5, -0.2

# Reflectance in BANDS. The soils, by land type, were adjusted until fractionalcover3 unmixes them well.
_SOILS = np.array(
    [
        [0.090, 0.140, 0.193, 0.235, 0.288, 0.306],
        [0.080, 0.117, 0.152, 0.167, 0.194, 0.226],
        [0.070, 0.130, 0.217, 0.273, 0.344, 0.369],
        [0.110, 0.169, 0.234, 0.304, 0.380, 0.385],
    ],
    np.float32,
).T
_GREEN = (0.018, 0.033, 0.024, 0.217, 0.118, 0.034)
_DRY = (0.070, 0.103, 0.140, 0.214, 0.329, 0.221)
_CANOPY = (0.020, 0.036, 0.030, 0.205, 0.105, 0.042)
_CLOUD = (0.52, 0.52, 0.53, 0.58, 0.45, 0.34)

_FILL, _CLEAR, _CLOUDY, _SHADED = 1, 5440, 5896, 7504  # QA_PIXEL for TM and ETM+
_LOW_CIRRUS = 1 << 14  # which OLI adds
_MISSIONS = {
    "LT05": (date.min, date(2011, 11, 18)),
    "LE07": (date(1999, 7, 1), date(2022, 4, 6)),
    "LC08": (date(2013, 4, 11), date.max),
    "LC09": (date(2021, 10, 31), date.max),
}
_SCAN_LINE_FAULT = date(2003, 5, 31)
_PATH, _ROW = "092", "076"
_EXTENSIONS = [
    "https://stac-extensions.github.io/raster/v1.1.0/schema.json",
    "https://stac-extensions.github.io/projection/v1.1.0/schema.json",
    "https://stac-extensions.github.io/eo/v1.0.0/schema.json",
]


def landsat_grid(shape: tuple[int, int], resolution: int = 30) -> Grid:
    """Central Queensland as the USGS grids it: a northern UTM code, negative northings, and edges at 15 m."""
    return Grid("EPSG:32655", Affine(resolution, 0, 735_015, 0, -resolution, -2_555_985), shape)


@dataclass(frozen=True)
class Ground:
    """What a scene looks down on. Covers are percent of the pixel; all but `cover` may be one number."""

    cover: Image
    green: Image | float = 0
    trees: Image | float = 0
    types: NDArray[np.uint8] | int = 1

    def reflectance(self, band: int) -> Image:
        grass = (self.cover - self.green) * _DRY[band] + self.green * _GREEN[band]
        floor = (grass + (100 - self.cover) * _SOILS[band][self.types - 1]) / 100
        return np.asarray(floor + (_CANOPY[band] - floor) * self.trees / 100, np.float32)


def write_scene(
    folder: str | os.PathLike[str],
    ground: Ground,
    day: date,
    *,
    seed: int = 0,
    cloud: float = 0.3,
    noise: float = 0.003,
    mission: str | None = None,
    grid: Grid | None = None,
) -> Path:
    """Write one scene's seven GeoTIFFs, then its STAC item, whose path is returned.

    `day` is the local date: the pass is just before midnight UTC of the day before. `cloud` is the share
    under cloud or its shadow, and `noise` the standard deviation of reflectance. `mission`, such as LC08,
    defaults to one that was flying. A scene that is already whole is left alone.
    """
    grid = grid or landsat_grid(ground.cover.shape)
    flying = [name for name, (launch, end) in _MISSIONS.items() if launch <= day <= end]
    mission = mission or str(stream(seed, "mission", day).choice(flying))
    moment = datetime(day.year, day.month, day.day, tzinfo=UTC) - timedelta(seconds=127.436051)
    product = f"{mission}_L2SP_{_PATH}{_ROW}_{moment:%Y%m%d}_{moment + timedelta(9):%Y%m%d}_02_T1"
    path = Path(folder) / product / f"{product}_stac.json"
    if path.exists():
        return path
    rng, oli = stream(seed, "scene", day), mission.startswith("LC")
    cloudy, shaded = _sky(rng, grid.shape, cloud)
    gaps = _gaps(rng, grid.shape) & (mission == "LE07" and day > _SCAN_LINE_FAULT)
    numbers = (2, 3, 4, 5, 6, 7) if oli else (1, 2, 3, 4, 5, 7)
    files = {band: f"{product}_SR_B{number}.TIF" for band, number in zip(BANDS, numbers, strict=True)}
    for index, name in enumerate(files.values()):
        seen = np.where(cloudy, _CLOUD[index], ground.reflectance(index) * np.where(shaded, np.float32(0.35), 1))
        stored = np.rint((seen + noise * rng.standard_normal(grid.shape, np.float32) - OFFSET) / SCALE)
        write_geotiff(path.with_name(name), np.where(gaps, 0, stored.clip(1, 65535)).astype(np.uint16), grid, 0)
    files["qa_pixel"] = f"{product}_QA_PIXEL.TIF"
    quality = np.select([cloudy, shaded], [_CLOUDY, _SHADED], _CLEAR) + oli * _LOW_CIRRUS
    write_geotiff(path.with_name(files["qa_pixel"]), np.where(gaps, _FILL, quality).astype(np.uint16), grid, _FILL)
    write_json(path, _item(product, moment, grid, files, float(cloudy.mean())))
    return path


def write_catalog(folder: str | os.PathLike[str], items: Sequence[Path]) -> Path:
    """Write catalog.json, and collection.json in the one folder that the scenes were written to."""
    root, scenes = Path(folder), items[0].parents[1]
    description = "Simulated scenes in the form of Landsat Collection 2 Level 2."
    found = [pystac.Item.from_dict(json.loads(path.read_bytes())) for path in items]
    collection = pystac.Collection(COLLECTION, description, pystac.Extent.from_items(found), license="CC0-1.0")
    links = [_link("root", root / "catalog.json", scenes), *(_link("item", path, scenes) for path in items)]
    write_json(scenes / "collection.json", collection.to_dict(include_self_link=False) | {"links": links})
    links = [_link("root", root / "catalog.json", root), _link("child", scenes / "collection.json", root)]
    catalog = pystac.Catalog("simulated", description).to_dict(include_self_link=False)
    write_json(root / "catalog.json", catalog | {"links": links})
    return root / "catalog.json"


def _link(relation: str, target: Path, start: Path) -> dict[str, str]:
    return {"rel": relation, "href": Path(os.path.relpath(target, start)).as_posix(), "type": "application/json"}


def _sky(rng: np.random.Generator, shape: tuple[int, int], share: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Cloud, and its shadow to the south-west, which together hide exactly this share of the scene."""
    size, throw = max(4, min(shape) / 20), max(1, min(shape) // 40)
    padded = shape[0] + throw, shape[1] + throw
    depth = smooth(rng, padded, size) + 0.3 * smooth(rng, padded, size / 4)
    above, sunward = depth[throw:, :-throw], depth[:-throw, throw:]
    level = np.quantile(np.maximum(above, sunward), 1 - share) if share < 1 else -np.inf
    return above > level, (sunward > level) & (above <= level)


def _gaps(rng: np.random.Generator, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Slanting wedges that widen away from the track, and lose about 22% of the scene."""
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    return np.asarray((rows - 0.15 * cols + rng.uniform(0, 32)) % 32 < 4 + 6 * cols / shape[1])


def _item(product: str, moment: datetime, grid: Grid, files: dict[str, str], cloud: float) -> dict[str, Any]:
    parts, footprint = product.split("_"), grid.geobox.extent.to_crs("EPSG:4326").geom
    properties = {
        "platform": f"landsat-{parts[0][-1]}",
        "gsd": grid.transform.a,
        "eo:cloud_cover": round(100 * cloud, 2),
        "proj:epsg": int(grid.crs.removeprefix("EPSG:")),
        "proj:shape": list(grid.shape),
        "proj:transform": list(grid.transform[:6]),
        "landsat:wrs_path": _PATH,
        "landsat:wrs_row": _ROW,
        "landsat:correction": "L2SP",
        "landsat:collection_number": "02",
        "landsat:collection_category": "T1",
        "covercube:simulated": True,
    }
    name = "_".join(parts[:4] + parts[5:])  # an item's id leaves out the date of processing
    item = pystac.Item(name, footprint.__geo_interface__, list(footprint.bounds), moment, properties)
    item.collection_id, item.stac_extensions = COLLECTION, list(_EXTENSIONS)
    for key, file in files.items():
        values = {"scale": SCALE, "offset": OFFSET, "nodata": 0} if key in BANDS else {"nodata": _FILL}
        fields = {"raster:bands": [{**values, "data_type": "uint16", "spatial_resolution": grid.transform.a}]}
        roles = ["data", "reflectance"] if key in BANDS else ["cloud", "cloud-shadow"]
        asset = pystac.Asset(f"./{file}", media_type=pystac.MediaType.GEOTIFF, roles=roles, extra_fields=fields)
        item.add_asset(key, asset)
    return item.to_dict(include_self_link=False) | {
        "links": [_link("collection", Path("collection.json"), Path(product))]
    }
