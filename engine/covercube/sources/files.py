"""Files that match a pattern, described as STAC items so that one reader serves them and catalogs alike."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from covercube.core.errors import InputError
from covercube.core.location import Location, is_local
from covercube.core.periods import Span, midnight
from covercube.core.sheets import decoded
from covercube.sources import listing
from covercube.sources.headers import Headers
from covercube.sources.items import Item, asset_keys
from covercube.sources.patterns import Match, Pattern
from covercube.sources.scene import TIMELESS, Observation
from covercube.sources.section import Source

File = tuple[str, str, Match]
"""An href, its version, and what its name says."""

_MARGIN = timedelta(1)  # a UTC time may belong to the solar day before or after


def matching(name: str, source: Source, span: Span, assets: list[str]) -> list[tuple[Pattern, list[File]]]:
    """Each pattern of a `files` or `grids` source, with its files. Raises if there are none."""
    where = f"sources.{name}.{'files' if source.files else 'grids'}"
    found = []
    for text in source.files or source.grids:
        text = text.rstrip("/")
        if source.pattern and not re.search(r"[*?]|\{(time|asset)", text) and not os.path.isfile(text):
            text = f"{text}/{source.pattern}"
        pattern = Pattern(text, assets, where)
        versions = listing.find(pattern, source, span, where)
        found.append(
            (pattern, [(href, version, match) for href, version in versions.items() if (match := pattern.match(href))])
        )
        if not found[-1][1]:
            near = f" {next(iter(versions))} comes close, but its date or asset does not fit." if versions else ""
            raise InputError(
                f"{where}: no file matches {text}.{near} Check the pattern; "
                "relative paths start at the recipe's folder."
            )
    return found


def items(name: str, source: Source, span: Span, headers: Headers) -> Iterator[Item]:
    for pattern, files in matching(name, source, span, asset_keys(source)):
        if not pattern.by_asset and len(set(asset_keys(source, default=False))) > 1:
            raise InputError(
                f"sources.{name}.files: the bands and masks name several assets, so the pattern needs {{asset}}."
            )
        scenes = _group([file for file in files if within(file[2].observation, span)])
        each = map if is_local(pattern.text) else listing.concurrently
        yield from filter(None, each(partial(_readable, source, headers), scenes.items()))


def _readable(source: Source, headers: Headers, scene: tuple[str, list[File]]) -> Item | None:
    with headers.skipping(source):
        return _item(*scene, source, headers)
    return None


def within(observation: Observation, span: Span) -> bool:
    """Whether a file with this in its name may hold some of the span."""
    if observation == TIMELESS:
        return True
    first, last = observation.start.date(), (observation.end or observation.start).date()
    return span.start <= last + _MARGIN and first - _MARGIN < span.end


def _group(files: list[File]) -> dict[str, list[File]]:
    """A scene's files have one name but for the asset. Where names repeat, their folders tell scenes apart."""
    by_name: dict[tuple[Observation, str], list[File]] = defaultdict(list)
    for file in files:
        by_name[file[2].observation, _without_asset(file).rpartition("/")[2]].append(file)
    scenes: dict[str, list[File]] = defaultdict(list)
    for (observation, stem), named in by_name.items():
        repeated = len({match.asset for _, _, match in named}) < len(named)
        for file in named:
            folder = _without_asset(file).rpartition("/")[0] if repeated else ""
            scenes[f"{stem}\n{observation.start}\n{folder}"].append(file)
    return scenes


def _without_asset(file: File) -> str:
    href, _, match = file
    folder, _, name = href.rpartition("/")
    stem = name.rpartition(".")[0] or name
    if not match.asset:
        return f"{folder}/{stem}"
    return f"{folder.replace(match.asset, '')}/{''.join(stem.rsplit(match.asset, 1))}"


def _item(key: str, files: list[File], source: Source, headers: Headers) -> Item:
    href, version, match = next((file for file in files if file[2].asset == asset_keys(source)[0]), files[0])
    header = headers.of_raster(href, version, source)
    start, end, _ = match.observation
    properties = {
        "datetime": None if match.observation == TIMELESS else _landsat_time(href, start).isoformat(),
        "platform": match.platform,
        "proj:wkt2": header["crs"],
        "proj:transform": header["transform"],
        "proj:shape": header["shape"],
        "covercube:simulated": header["simulated"],
        **({"start_datetime": start.isoformat(), "end_datetime": end.isoformat()} if end else {}),
        **({"covercube:bands": _band_dates(href, header, source)} if source.dates else {}),
    }
    assets: dict[str, Any] = {}
    for file_href, file_version, file_match in files:
        # Only one header a scene is read, and only its own file is known to have these units.
        units = header["units"] if file_href == href else [None]
        bands = [{"unit": unit, "bits_per_sample": 8 * header["itemsize"]} for unit in units]
        for asset in [file_match.asset] if file_match.asset else asset_keys(source):
            assets[asset] = {"href": file_href, "raster:bands": bands, "covercube:version": file_version}
    stem, _, folder = key.split("\n")
    identifier = "/".join(filter(None, [stem.strip("._- "), folder.rpartition("/")[2]])) or href.rpartition("/")[2]
    return {"type": "Feature", "id": identifier, "properties": properties, "assets": assets}


def _landsat_time(href: str, day: datetime) -> datetime:
    """A Landsat file is named for its UTC date, which is not always its solar day; the MTL beside it has the time."""
    product = re.match(r".*L[CETO]0\d_L\w{3}_\d{6}_\d{8}_\d{8}_\d\d_\w\w(?=_[^/]*$)", href)
    text = Location(f"{product[0]}_MTL.txt").read() if product and is_local(href) else None
    found = re.search(rb'SCENE_CENTER_TIME = "?(\d\d):(\d\d):(\d\d)', text or b"")
    return day.replace(hour=int(found[1]), minute=int(found[2]), second=int(found[3])) if found else day


def _band_dates(href: str, header: dict[str, Any], source: Source) -> list[Observation]:
    """The date of each band: from the recipe's list, a text file with one a line, or the bands' own names."""
    dates: Any = source.dates
    if dates == "bands":
        dates = [_date_in(name or "", href) for name in header["names"]]
    elif isinstance(dates, str):
        if (data := Location(dates).read()) is None or (text := decoded(data)) is None:
            problem = "does not exist" if data is None else "is not text"
            raise InputError(f"{dates} {problem}. `dates` names a text file with one date a line.")
        dates = [_date_in(line, dates) for line in text.splitlines() if line.strip()]
    if len(dates) != len(header["names"]):
        raise InputError(
            f"{href} has {len(header['names'])} bands, but `dates` gives {len(dates)} dates. Give one a band."
        )
    whole = [span.end - span.start > timedelta(1) for span in dates]
    return [
        Observation(midnight(span.start), midnight(span.end) if whole[place] else None, place)
        for place, span in enumerate(dates)
    ]


def _date_in(text: str, where: str) -> Span:
    found = re.search(r"(?<![\d/.-])(\d{4})(?:[-/._](\d\d?)(?:[-/._](\d\d?))?|(\d\d)(\d\d))?(?![\d/-])", text)
    try:
        return Span.parse("-".join(filter(None, found.groups())) if found else text)
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None
