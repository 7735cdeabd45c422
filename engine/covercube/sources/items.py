"""STAC items, as plain JSON, turned into scenes: one of each acquisition, with just the assets in use."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from affine import Affine

from covercube.core.errors import InputError, choices
from covercube.core.location import is_local
from covercube.core.logs import log
from covercube.core.projection import LONLAT, short_name
from covercube.sources.listing import local_version
from covercube.sources.scene import TIMELESS, Asset, Extent, Lattice, Observation, Scene, mask_key
from covercube.sources.section import AssetKey, Source

Item = dict[str, Any]

_PRODUCT_IDS = (
    re.compile(r"(?P<platform>L[CETO]0\d)_L\w{3}_(?P<tile>\d{6})_\d{8}(?:_(?P<processed>\d{8}))?_\d\d_(?P<tier>\w\w)"),
    re.compile(r"(?P<platform>M[OYC]D)\w{4}\.A\d{7}\.(?P<tile>h\d\dv\d\d)\.(?P<processed>\d{3}(?:\.\d{13})?)"),
)
_MATURITY = {"nrt": 1, "RT": 1, "interim": 2}


def asset_keys(source: Source, default: bool = True) -> list[str]:
    """Every asset that the source may read. With `default`, a band that names none uses its own name."""
    stored = [source.bands[name].asset or (name if default else None) for name in source.stored()]
    keys = [key for key in (*stored, *(mask.asset for mask in source.mask)) if key]
    return [name for key in keys for name in ([key] if isinstance(key, str) else key.values())]


@dataclass(frozen=True, slots=True)
class _Found:
    scene: Scene
    acquisition: tuple[object, ...]
    rank: tuple[int, str]
    collection: str | None


class Scenes:
    """Collects the scenes of one source from its items, in any order and with any repeats."""

    def __init__(self, name: str, source: Source, bands: tuple[str, ...]) -> None:
        self._name, self._source = name, source
        wanted = {band: (None, source.bands[band].asset or band, source.bands[band].index) for band in bands}
        self._wanted: dict[str, tuple[str | None, AssetKey, int]] = {
            **wanted,
            **{mask_key(n): (mask.collection, mask.asset, mask.index) for n, mask in enumerate(source.mask)},
        }
        self.companions = {mask.collection for mask in source.mask if mask.collection}
        self._best: dict[tuple[object, ...], _Found] = {}
        self.simulated = False

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            found = self._describe(item)
            key = found.collection, *found.acquisition
            if key not in self._best or found.rank > self._best[key].rank:
                self._best[key] = found
            self.simulated |= bool(item["properties"].get("covercube:simulated"))

    def __iter__(self) -> Iterator[Scene]:
        """A scene whose mask is in another collection is unobserved until that mask exists."""
        unmasked = 0
        for found in (found for found in self._best.values() if found.collection is None):
            partners = [self._best.get((collection, *found.acquisition)) for collection in self.companions]
            masks = {key: asset for partner in partners if partner for key, asset in partner.scene.assets.items()}
            if None in partners:
                unmasked += 1
            else:
                yield replace(found.scene, assets={**found.scene.assets, **masks}) if masks else found.scene
        if unmasked:
            log.warning("sources.%s: %d scenes have no mask yet, and are left out", self._name, unmasked)

    def _describe(self, item: Item) -> _Found:
        properties, identifier = item["properties"], item["id"]
        known = next((match.groupdict() for form in _PRODUCT_IDS if (match := form.search(identifier))), {})
        platform = known.get("platform") or str(properties.get("platform") or "").lower().replace("_", "-")
        platform = sys.intern(f"landsat-{platform[-1]}" if "tier" in known else platform)
        collection = item.get("collection") if item.get("collection") in self.companions else None
        fields = {
            key: (self._asset(item, asset, platform), index)
            for key, (home, asset, index) in self._wanted.items()
            if home == collection
        }
        lattice = _lattice({**properties, **next(iter(fields.values()))[0]}, self._source.crs)
        observations = self._observations(item)
        assets = {key: _asset(asset, index, properties) for key, (asset, index) in fields.items()}
        scene = Scene(self._name, identifier, assets, observations, _extent(item, lattice), lattice, platform)
        tile = known.get("tile") or properties.get("odc:region_code")
        # Without a product's tile, only an identical place and name make two items the same acquisition.
        place = (platform, tile) if tile else (identifier, scene.extent)
        maturity = _MATURITY.get(properties.get("dea:dataset_maturity") or known.get("tier") or "", 3)
        stamps = known.get("processed"), *map(properties.get, ("odc:processing_datetime", "updated", "created"))
        moment = observations[0].start.date() if tile else observations[0].start
        return _Found(scene, (*place, moment), (maturity, f"{next(filter(None, stamps), '')} {identifier}"), collection)

    def _asset(self, item: Item, key: AssetKey, platform: str) -> dict[str, Any]:
        where, assets = f"sources.{self._name}", item["assets"]
        if isinstance(key, dict):
            names = platform.lower(), item["id"].lower()
            sensor = next((each for each in key if each.lower() == names[0] or names[1].startswith(each.lower())), None)
            if sensor is None:
                raise InputError(
                    f"{where}: scene {item['id']} is of none of the sensors {', '.join(key)}. Add its band map."
                )
            key = key[sensor]
        if key.startswith("role:"):
            key = min(
                (name for name, asset in assets.items() if key[5:] in asset.get("roles", ())),
                key=lambda name: not assets[name]["href"].endswith(".vrt"),  # a mosaic, rather than its parts
                default=key,
            )
        if key not in assets:
            lost = "`asset` must be the whole of {asset} in its name. If it is, restore the file or remove the scene."
            remedy = lost if self._source.files else choices(key, assets)
            raise InputError(f"{where}: scene {item['id']} has no asset '{key}'. {remedy}")
        return dict(assets[key])

    def _observations(self, item: Item) -> tuple[Observation, ...]:
        properties = item["properties"]
        if "covercube:bands" in properties:
            return tuple(properties["covercube:bands"])
        stamp, start, end = (_moment(properties.get(key)) for key in ("datetime", "start_datetime", "end_datetime"))
        if self._source.static or (self._source.files and stamp is None):
            return (TIMELESS,)
        if start and end and end - start > timedelta(hours=23):
            return (Observation(start, (end + timedelta(seconds=1)).replace(second=0, microsecond=0)),)
        if not (stamp or start):
            raise InputError(
                f"sources.{self._name}: item {item['id']} has no date. If it needs none, add `static: true`."
            )
        return (Observation(stamp or start or datetime.min),)


def _moment(text: str | None) -> datetime | None:
    if not text:
        return None
    moment = datetime.fromisoformat(text.upper())
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _asset(fields: dict[str, Any], index: int, properties: dict[str, Any]) -> Asset:
    """STAC 1.0 describes values in `raster:bands`; 1.1 does so in `bands`, or on the asset itself."""
    bands = fields.get("raster:bands") or fields.get("bands") or []
    band = {**fields, **(bands[index - 1] if index <= len(bands) else {})}
    scale, offset = (band.get(key, band.get(f"raster:{key}")) for key in ("scale", "offset"))
    href, nodata, kind = fields["href"], band.get("nodata"), band.get("data_type", "")
    version = fields.get("covercube:version") or (local_version(href) if is_local(href) else None)
    return Asset(
        href,
        version or fields.get("file:checksum") or properties.get("odc:processing_datetime") or "",
        packing=None if scale is None and offset is None else (scale or 1.0, offset or 0.0),
        nodata=() if nodata is None or np.isnan(float(nodata)) else (float(nodata),),
        units=band.get("unit"),
        itemsize=int(re.sub(r"\D", "", kind) or band.get("bits_per_sample", 32)) // 8,
    )


def _lattice(fields: dict[str, Any], crs: str | None) -> Lattice | None:
    code = fields.get("proj:code") or f"EPSG:{fields.get('proj:epsg')}"
    crs = crs or (fields.get("proj:wkt2") if code.endswith(":None") else code)
    if not (crs and fields.get("proj:transform") and fields.get("proj:shape")):
        return None
    height, width = fields["proj:shape"]
    return Lattice(short_name(crs), Affine(*fields["proj:transform"][:6]), (height, width))


def _extent(item: Item, lattice: Lattice | None) -> Extent:
    """The raster's own grid is trusted over a footprint, which can be wrapped wrongly at the antimeridian."""
    if lattice:
        return Extent.of(lattice)
    box: list[float] = item.get("bbox") or [-180, -90, 180, 90]
    west, south, east, north = box[:2] + box[len(box) // 2 :][:2]  # it may hold heights too
    margin = 0.02 * (north - south)
    return Extent(LONLAT, (west - margin, south - margin, east + (360 if east < west else 0) + margin, north + margin))
