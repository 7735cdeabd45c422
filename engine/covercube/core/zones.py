"""The recipe's `zones`: paddocks, parcels or any other named polygons."""

from typing import Any

from covercube.core.errors import InputError, choices
from covercube.core.settings import Href, Settings
from covercube.core.vectors import read_vectors


class Zones(Settings):
    shorthand = "path"

    path: Href
    id: str | None = None
    group: str | None = None
    layer: str | None = None
    crs: str | None = None

    def read(self, crs: str) -> Any:
        """A GeoDataFrame in this CRS with the text columns `zone` and, if there are groups, `group`.

        Without `id`, zones are numbered from 1.
        """
        features = read_vectors(self.path, crs=self.crs, layer=self.layer).reset_index(drop=True)
        if not features.geom_type.str.endswith("Polygon").all():
            raise InputError(f"zones.path: {self.path} holds points or lines. Zones must be polygons.")
        zones = features[["geometry"]].to_crs(crs)
        zones["zone"] = self._labels(features, "id") if self.id else (zones.index + 1).astype(str)
        if self.group:
            zones["group"] = self._labels(features, "group")
        if (repeated := zones["zone"][zones["zone"].duplicated()]).size:
            raise InputError(
                f"zones.id: '{repeated.iloc[0]}' names more than one polygon in {self.path}. "
                "Merge them, or choose a column whose values are unique."
            )
        return zones

    def _labels(self, features: Any, key: str) -> Any:
        values = column(features, getattr(self, key), f"zones.{key}: {self.path}")
        if values.isna().any():
            raise InputError(f"zones.{key}: {values.isna().sum()} polygons of {self.path} have none. Fill it in.")
        return values.convert_dtypes().astype(str).str.strip()


def column(table: Any, name: str, where: str) -> Any:
    """A column by its name, in any letter case."""
    names = [str(other) for other in table.columns if other != "geometry"]
    matches = [name] if name in names else [other for other in names if other.strip().lower() == name.lower()]
    if not matches:
        raise InputError(f"{where} has no column '{name}'. {choices(name, names)}")
    return table[matches[0]]
