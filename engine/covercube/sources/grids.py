"""The scenes of a `grids` source. Variables make one scene when they share their times and place."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from covercube.core.errors import InputError, choices
from covercube.core.location import is_local
from covercube.core.periods import Span
from covercube.sources.files import File, matching, within
from covercube.sources.headers import Header, Headers, lattice_of, observations_of
from covercube.sources.scene import TIMELESS, Asset, Extent, Scene, mask_key
from covercube.sources.section import Source
from covercube.sources.timing import for_running_totals


def scenes(name: str, source: Source, bands: tuple[str, ...], span: Span, headers: Headers) -> tuple[list[Scene], bool]:
    """The scenes that hold these stored bands, and whether any file says that it is simulated."""
    wanted = {band: str(source.bands[band].asset or band) for band in bands}
    wanted |= {mask_key(index): str(mask.asset) for index, mask in enumerate(source.mask)}
    totals = {source.bands[band].running_total for band in bands}
    if len(totals) > 1:
        raise InputError(f"sources.{name}: a running total cannot share a layer with other bands. Give it its own.")
    alike: dict[object, dict[str, list[Scene]]] = defaultdict(lambda: defaultdict(list))
    offered: Header = {}
    for file, variables in _described(name, source, list(wanted.values()), span, headers):
        offered |= variables
        for key, variable in wanted.items():
            variable = next(iter(variables)) if variable == "value" and len(variables) == 1 else variable
            if variable in variables:
                part = _part(name, source, file, key, variable, variables[variable])
                alike[part.extent, part.observations][key].append(part)
    for key, variable in wanted.items():
        if not any(key in parts for parts in alike.values()):
            raise InputError(
                f"sources.{name}: no file has a map called '{variable}'. {choices(variable, offered)} "
                "Name one as the band's `asset`."
            )
    joined = [scene for parts in alike.values() for scene in _join(parts, wanted)]
    simulated = any(header.get("simulated") for header in offered.values())
    return [for_running_totals(scene) for scene in joined] if True in totals else joined, simulated


def _described(
    name: str, source: Source, assets: list[str], span: Span, headers: Headers
) -> Iterator[tuple[File, Header]]:
    """Each file with its variables.

    A remote archive of a file a day is too slow to open whole, so its first file speaks for the rest.
    """
    for pattern, found in matching(name, source, span, assets):
        if pattern.months is None and not is_local(pattern.text):
            found = [file for file in found if within(file[2].observation, span)]
        daily: dict[str | None, Header] = {}
        for file in found:
            href, version, match = file
            variables = {}
            with headers.skipping(source):
                variables = daily.get(match.asset) or headers.of_grids(href, version, source)
            single = all(len(header.get("times", ())) == 1 for header in variables.values())
            if single and source.every == "day" and pattern.months is None and not is_local(href):
                seconds = (match.observation.start - datetime(1970, 1, 1)).total_seconds()
                variables = {key: header | {"times": [(seconds, None)]} for key, header in variables.items()}
                daily[match.asset] = variables
            yield file, variables


def _part(name: str, source: Source, file: File, key: str, variable: str, header: Header) -> Scene:
    if "problem" in header:
        raise InputError(header["problem"])
    href, version, match = file
    if source.static and len(header["times"] or ()) > 1:
        raise InputError(f"sources.{name} is static, but '{variable}' in {href} has many times. Remove `static`.")
    observations = (
        (TIMELESS,) if source.static else observations_of(header) if header["times"] else (match.observation,)
    )
    asset = Asset(href, version, variable, units=header["units"], itemsize=header["itemsize"])
    lattice = lattice_of(header)
    return Scene(name, href.rpartition("/")[2], {key: asset}, observations, Extent.of(lattice), lattice, match.platform)


def _join(parts: dict[str, list[Scene]], wanted: dict[str, str]) -> list[Scene]:
    first = next(iter(parts.values()))[0]
    for key, variable in wanted.items():
        if len(parts[key]) != len(next(iter(parts.values()))):
            raise InputError(
                f"sources.{first.source}: no '{variable}' has the same times and place as {first.id}. "
                "Add that file, or give the variables separate layers."
            )
    return [
        replace(together[0], assets={key: part.assets[key] for key, part in zip(wanted, together, strict=True)})
        for together in zip(*(parts[key] for key in wanted), strict=True)
    ]
