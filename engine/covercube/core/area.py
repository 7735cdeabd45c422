"""An area of interest, as a recipe gives it."""

import re
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from covercube.core.errors import InputError
from covercube.core.settings import Href, Settings
from covercube.core.vectors import read_vectors


def _crs(text: str) -> str:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        crs = CRS(f"EPSG:{text}" if text.isdigit() else text)
    except CRSError:
        raise ValueError(f"'{text}' is not a known CRS. Give a code such as EPSG:3577, or WKT") from None
    return text.upper() if re.fullmatch(r"\w+:\d+", text) else f"EPSG:{text}" if text.isdigit() else crs.to_wkt()


Crs = Annotated[str, AfterValidator(_crs)]


class Area(Settings):
    """A vector file, or bounds as west, south, east, north: in degrees, unless `crs` says otherwise."""

    shorthand = "path"

    path: Href | None = None
    bounds: tuple[float, float, float, float] | None = None
    crs: Crs | None = None
    layer: str | None = None
    buffer_km: float = Field(0, ge=0, le=1000)

    @classmethod
    def in_full(cls, given: Any) -> Any:
        return {"bounds": given} if isinstance(given, list | tuple) else super().in_full(given)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.path is None) == (self.bounds is None):
            raise ValueError("give either `path` or `bounds`")
        if self.bounds is None:
            return self
        west, south, east, north = self.bounds
        if self.crs is None and not (-90 <= south <= 90 and -90 <= north <= 90 and west >= -180 and east <= 360):
            swapped = max(abs(west), abs(east)) <= 90 and max(abs(south), abs(north)) <= 180
            remedy = "Put each longitude before its latitude" if swapped else "For other units, add `crs`"
            raise ValueError(f"bounds are [west, south, east, north] in degrees. {remedy}")
        if self.crs is None and west > 0 > east:
            raise ValueError("the bounds cross the antimeridian. Make one cube for each side of 180 degrees")
        if west >= east or south >= north:
            raise ValueError(f"{list(self.bounds)} is empty. The order is west, south, east, north")
        return self

    def geometry(self, crs: str, key: str = "area") -> Any:
        """The area with its buffer, as one shapely geometry in this CRS. `key` names it in messages."""
        import shapely

        from covercube.core.projection import project

        shape, own = self._outline
        if shape.area == 0:
            raise InputError(f"{key}: {self.path} holds only points or lines. Add `buffer_km`, or give polygons.")
        if crs not in self._drawn:
            drawn = project(shape, own, crs)
            if not all(abs(edge) < 1e12 for edge in drawn.bounds):
                raise InputError(f"{key} cannot be drawn in the grid's CRS. Check its coordinates, and `grid.crs`.")
            valid = drawn is shape or drawn.is_valid
            self._drawn[crs] = drawn if valid else shapely.make_valid(drawn, method="structure")
        return self._drawn[crs]

    @cached_property
    def _drawn(self) -> dict[str, Any]:
        """A catchment's outline takes seconds to read and to project."""
        return {}

    @cached_property
    def _outline(self) -> tuple[Any, str]:
        """The buffered shape, and the CRS that it is in."""
        import shapely

        from covercube.core.projection import project

        if self.path:
            features = read_vectors(self.path, crs=self.crs, layer=self.layer)
            shape = features.union_all() if len(features) > 1 else features.geometry.iloc[0]
            own = features.crs.to_wkt()
        else:
            shape, own = shapely.box(*(self.bounds or ())), self.crs or "EPSG:4326"
        if not self.buffer_km:
            return shape, own
        centre = project(shape.centroid, own, "EPSG:4326")
        local = f"+proj=aeqd +lat_0={centre.y} +lon_0={centre.x} +datum=WGS84"
        metres = 1000 * self.buffer_km
        outline = shapely.union_all(shapely.get_parts(project(shape, own, local).simplify(metres / 200)))
        return outline.buffer(metres * 1.01), local  # so that chords and simplifying cut nothing off
