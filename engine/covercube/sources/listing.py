"""Finding the files that match a pattern, each with a version that changes when the file does."""

import glob
import os
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import cache, partial
from typing import Any, TypeVar

import fsspec

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.location import is_local
from covercube.core.periods import Span
from covercube.core.threads import shared_pool
from covercube.sources import access
from covercube.sources.patterns import Pattern
from covercube.sources.section import Source
from covercube.sources.timing import parse_every

T = TypeVar("T")
U = TypeVar("U")

_REQUESTS = 32
_SIDECARS = (".aux.xml", ".ovr", ".msk", ".tfw", ".prj", ".hdr")


def concurrently(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    return list(shared_pool("discovery", _REQUESTS).map(function, items))


def find(pattern: Pattern, source: Source, span: Span, where: str) -> dict[str, str]:
    """The version of each file, by its href. `span` bounds the names to try where a server cannot be listed."""
    if is_local(pattern.text):
        paths = sorted(glob.glob(pattern.glob, recursive=True))
        return {path: local_version(path) for path in paths if not path.endswith(_SIDECARS)}
    if not pattern.text.startswith(("http://", "https://")):
        return access.patiently(pattern.text, source.access, partial(_list, pattern, source))
    if pattern.wild:
        raise InputError(
            f"{where}: a web server cannot be listed, so the pattern can hold only {{time}} and {{asset}}."
        )
    if pattern.dated and span.start == date.min:
        raise InputError(f"{where}: a web server cannot be listed. Give `time.start`, or the source's `first` date.")
    every = parse_every(source.every) if source.every else None
    months = pattern.months and max(pattern.months, every if isinstance(every, int) else 1)
    hrefs = list(pattern.spell(max(span.start, date(1800, 1, 1)), min(span.end, date.today() + timedelta(1)), months))
    versions = concurrently(lambda href: access.patiently(href, source.access, partial(_probe, href, source)), hrefs)
    return {href: version for href, version in zip(hrefs, versions, strict=True) if version is not None}


def local_version(path: str) -> str:
    """Size and time of change, of a file or of all in a folder. A file that is gone fails when it is read."""
    if os.path.isdir(path):
        files = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        return fingerprint(sorted(map(local_version, files)))
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _list(pattern: Pattern, source: Source) -> dict[str, str]:
    fs, _ = fsspec.url_to_fs(pattern.text, **access.storage_options(pattern.text, source.access))
    scheme, found = pattern.text.partition("://")[0], {}
    for path, details in sorted(fs.glob(pattern.glob, detail=True).items()):
        entries = fs.ls(path, detail=True) if details["type"] == "directory" else [details]
        stamps = [
            (entry.get("size"), *(entry.get(key) for key in ("ETag", "etag", "mtime", "created"))) for entry in entries
        ]
        found[f"{scheme}://{path.lstrip('/')}"] = fingerprint(stamps)
    return {href: version for href, version in found.items() if not href.endswith(_SIDECARS)}


@cache
def web() -> Any:
    """One pool of connections for catalogs and probes."""
    import requests

    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_REQUESTS))
    return session


def _probe(href: str, source: Source) -> str | None:
    """A file's version, or None if the server has no such file. A Zarr store is known by its root document."""
    for name in ("/zarr.json", "/.zmetadata") if href.endswith(".zarr") else ("",):
        url = access.signed(href + name, source.access)
        reply = web().head(url, headers=access.headers(source.access), timeout=access.TIMEOUT, allow_redirects=True)
        if reply.status_code != 404:
            reply.raise_for_status()
            return fingerprint([reply.headers.get(key) for key in ("ETag", "Last-Modified", "Content-Length")])
    return None
