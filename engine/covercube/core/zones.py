"""The recipe's `zones`: paddocks, parcels or any other named polygons."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from covercube.core.area import Crs
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError, choices, redact
from covercube.core.logs import log
from covercube.core.settings import Href, Name, Settings, Several
from covercube.core.vectors import mended, read_vectors

if TYPE_CHECKING:
    from covercube.core.grid import Grid

NAMES = ("name", "paddock", "plot", "site", "id")
_STRAIGHT_METRES, _EARTH_RADIUS = 5000, 6_371_000


class Zones(Settings):
    """`layer` is the file's, and `layers` are the cube's."""

    shorthand = "path"

    path: Href
    id: str | None = None
    group: str | None = None
    layer: str | None = None
    crs: Crs | None = None
    layers: Several[Name] = ()
    thresholds: dict[Name, Several[float]] = {}

    def on(self, grid: "Grid") -> Any:
        """A GeoDataFrame in the grid's coordinates, with the text columns `zone` and, if there are groups, `group`."""
        if grid.crs not in self._placed:
            self._placed[grid.crs] = placed(self.polygons, grid.crs, self.path)
        return turned(self._placed[grid.crs].copy(), grid)

    @cached_property
    def _placed(self) -> dict[str, Any]:
        return {}

    @cached_property
    def polygons(self) -> Any:
        """As `on`, in the file's own CRS. The stages of a run share one reading."""
        features = read_vectors(self.path, crs=self.crs, layer=self.layer)
        return as_zones(features, self.path, self.id, self.group, "zones.")


def as_zones(features: Any, href: str, id: str | None, group: str | None = None, section: str = "") -> Any:
    """The polygons among the features, with their names."""
    features = _polygons(features, href).reset_index(drop=True)
    zones = features.geometry.to_frame("geometry")
    zones["zone"] = names(features, id, f"{section}id", href)
    if group:
        zones["group"] = _labels(features, group, f"{section}group", href)
    return zones


def placed(zones: Any, crs: str, href: str) -> Any:
    """The zones in another CRS. A long edge is straight in the file's own, so it is cut up to follow its curve."""
    if zones.crs.equals(crs, ignore_axis_order=True):
        return zones.set_crs(crs, allow_override=True)
    unit = zones.crs.axis_info[0].unit_conversion_factor * (_EARTH_RADIUS if zones.crs.is_geographic else 1)
    moved = zones.geometry.segmentize(_STRAIGHT_METRES / unit).to_crs(crs)
    if not (moved.bounds.abs() < 1e12).all(axis=None):
        raise InputError(f"{href} holds a polygon that the grid's CRS cannot show. Check the file's CRS.")
    return zones.set_geometry(mended(moved))


def turned(zones: Any, grid: "Grid") -> Any:
    """A grid may count longitudes from 0 to 360. What lies a whole circle west of it is moved onto it."""
    import shapely

    edge = grid.geobox.boundingbox.right - 360
    if not (zones.crs.is_geographic and zones.total_bounds[0] < edge):
        return zones
    beyond = shapely.box(-360, -90, edge, 90)
    return zones.set_geometry(zones.difference(beyond).union(zones.intersection(beyond).translate(360)))


def names(features: Any, id: str | None, key: str, href: str) -> Any:
    """Each feature's own name. Without `id`, that is a column of unique names if there is one, or else a number."""
    if id is None:
        given = [_texts(features[name]) for usual in NAMES for name in features if str(name).strip().lower() == usual]
        given = [texts for texts in given if texts.astype(bool).any()]
        for texts in (texts for texts in given if texts.is_unique and texts.astype(bool).all()):
            return texts
        if given:
            log.warning(
                "%s: '%s' has blanks or repeats, so features are numbered instead.", redact(href), given[0].name
            )
        return (features.index.to_series() + 1).astype(str)
    labels = _labels(features, id, key, href)
    if (repeated := labels[labels.duplicated()]).size:
        raise InputError(
            f"{key}: '{repeated.iloc[0]}' names more than one feature of {href}. "
            "Merge them, or choose a column whose values are unique."
        )
    return labels


def outlines(zones: Any) -> str:
    """A digest of the zones' shapes and names."""
    return fingerprint(zones.to_wkb(hex=True).to_dict("list"))


def _polygons(features: Any, href: str) -> Any:
    """A farm's map holds gates and tracks too, and Google Earth pins a label to a polygon."""
    import shapely

    shapes = features.geometry.to_numpy().copy()
    for place in (features.geom_type == "GeometryCollection").to_numpy().nonzero()[0]:
        shapes[place] = shapely.union_all([part for part in shapes[place].geoms if part.area])
    kept = shapely.area(shapes) > 0
    if not kept.any():
        raise InputError(f"{href} holds only points or lines. Zones must be polygons.")
    if not kept.all():
        log.warning("%s: left out %d points and lines, which enclose no land.", redact(href), (~kept).sum())
    return features.set_geometry(shapes, crs=features.crs)[kept]


def _labels(features: Any, name: str, key: str, href: str) -> Any:
    labels = _texts(column(features, name, f"{key}: {href}"))
    if blank := (labels == "").sum():
        raise InputError(f"{key}: '{name}' is blank for {blank} of the features of {href}. Fill it in.")
    return labels


def _texts(values: Any) -> Any:
    return values.convert_dtypes().astype(str).where(values.notna(), "").str.strip().str.normalize("NFC")


def column(table: Any, name: str, where: str) -> Any:
    """A column by its name, in any letter case."""
    names = [str(other) for other in table.columns if other != "geometry"]
    matches = [name] if name in names else [other for other in names if other.strip().lower() == name.lower()]
    if not matches:
        raise InputError(f"{where} has no column '{name}'. {choices(name, names)}")
    return table[matches[0]]
