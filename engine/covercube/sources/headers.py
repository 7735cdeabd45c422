"""What files say about themselves, remembered so that a later run opens only those that changed."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from affine import Affine

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError, ReadError
from covercube.core.location import Location
from covercube.sources.access import patiently
from covercube.sources.scene import Lattice, Observation
from covercube.sources.section import Source

Header = dict[str, Any]

_EPOCH, _SECOND = datetime(1970, 1, 1), timedelta(seconds=1)
_LAYOUT = 1  # raise it when a header gains a field


class Headers:
    def __init__(self, location: Location | None = None, *, afresh: bool = False) -> None:
        self._location = location
        data = location.read() if location and not afresh else None
        self._known: dict[str, Header] = json.loads(zlib.decompress(data)) if data else {}
        self._used: dict[str, Header] = {}
        self.unreadable: dict[str, str] = {}
        """The cause for each file that was passed over, where its source allows that."""

    @contextmanager
    def skipping(self, source: Source) -> Iterator[None]:
        try:
            yield
        except ReadError as error:
            if not source.skip_unreadable:
                raise
            self.unreadable |= error.files

    def of_raster(self, href: str, version: str, source: Source) -> Header:
        return self._recall(href, version, source, partial(_raster, href, source))

    def of_grids(self, href: str, version: str, source: Source) -> Header:
        """A header for each variable by name. One that cannot be used holds only the `problem`."""
        return self._recall(href, version, source, partial(_grids, href, version, source))

    def save(self) -> None:
        if self._location and self._used.keys() != self._known.keys():
            self._location.write(zlib.compress(json.dumps(self._used).encode(), 1))

    def _recall(self, href: str, version: str, source: Source, read: Callable[[], Header]) -> Header:
        key = fingerprint(_LAYOUT, href.partition("?")[0], version, source.crs)
        if key not in self._used:
            self._used[key] = self._known.get(key) or patiently(href, source.access, read)
        return self._used[key]


def lattice_of(header: Header) -> Lattice:
    height, width = header["shape"]
    return Lattice(header["crs"], Affine(*header["transform"]), (height, width))


def observations_of(header: Header) -> tuple[Observation, ...]:
    return tuple(
        Observation(_EPOCH + start * _SECOND, None if end is None else _EPOCH + end * _SECOND, place)
        for place, (start, end) in enumerate(header["times"])
    )


def _common(raster: Any) -> Header:
    crs, transform, shape = raster.lattice
    return {"crs": crs, "transform": transform[:6], "shape": shape, "itemsize": raster.dtype(0).itemsize}


def _raster(href: str, source: Source) -> Header:
    from covercube.sources.rasters import open_file

    with open_file(href, source.access, source.crs) as raster:
        dataset = raster.dataset
        simulated = "simulated" in {key.lower() for key in dataset.tags()}
        return {**_common(raster), "units": dataset.units, "names": dataset.descriptions, "simulated": simulated}


def _grids(href: str, version: str, source: Source) -> Header:
    from covercube.sources.gridded import open_grids

    def seconds(moment: datetime | None) -> int | None:
        return None if moment is None else (moment - _EPOCH) // _SECOND

    headers: Header = {}
    with open_grids(href, version, source) as grids:
        for name in grids.maps:
            try:
                variable = grids.variable(name)
                times = [(seconds(start), seconds(end)) for start, end, _ in variable.observations or ()]
                units = str(variable.attrs.get("units", "")) or None
                headers[name] = {**_common(variable), "units": units, "times": times, "simulated": grids.simulated}
            except InputError as problem:
                headers[name] = {"problem": str(problem)}
    return headers
