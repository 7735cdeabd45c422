"""Byte ranges of a file on disk, on a web server or in S3, fetched side by side."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from covercube.core import meter
from covercube.core.location import is_local
from covercube.sources import access
from covercube.sources.section import Access

_GAP = 16_384  # ranges closer than this are fetched as one


class StatusError(OSError):
    """The server answered, with an error."""


def offered(href: str, login: Access) -> bool:
    """Other schemes, URLs that are signed one by one, and AWS profiles and roles are left to GDAL."""
    if href.startswith("s3://"):
        known = login.anonymous or login.key_env or "AWS_ACCESS_KEY_ID" in os.environ
        return bool(known and (login.region or access.s3_endpoint(login)))
    return os.path.isfile(href) if is_local(href) else href.startswith(("http://", "https://")) and "?" not in href


def fetch(href: str, login: Access, spans: Sequence[Sequence[int]]) -> list[Any]:
    """A buffer for each offset and length. One that passes the end of the file is cut short."""
    if not spans:
        return []
    buffers = _local(href, spans) if is_local(href) else _remote(href, login, *zip(*spans, strict=True))
    meter.count("bytes_read", sum(map(len, buffers)))
    return buffers


def _local(path: str, spans: Sequence[Sequence[int]]) -> list[Any]:
    """Neighbouring spans are read at once, since each call to the system hands the GIL to another thread."""
    runs: list[list[Sequence[int]]] = []
    for span in spans:
        if runs and 0 <= span[0] - sum(runs[-1][-1]) < _GAP:
            runs[-1].append(span)
        else:
            runs.append([span])
    buffers = []
    with open(path, "rb", buffering=0) as file:
        for run in runs:
            first = run[0][0]
            file.seek(first)
            data = memoryview(file.read(sum(run[-1]) - first))
            buffers += [data[start - first : start - first + length] for start, length in run]
    return buffers


def _remote(href: str, login: Access, starts: Sequence[int], lengths: Sequence[int]) -> list[Any]:
    url = urlsplit(access.signed(href, login))
    if url.scheme == "s3":
        usual = {"key": os.environ.get("AWS_ACCESS_KEY_ID"), "secret": os.environ.get("AWS_SECRET_ACCESS_KEY")}
        store = _bucket(url.netloc, login, access.s3_endpoint(login), access.TIMEOUT, **access.s3_keys(login) or usual)
        path = href.split("/", 3)[3]
    else:
        origin = url._replace(path="", fragment="").geturl()
        store, path = _server(origin, access.TIMEOUT, **access.headers(login)), unquote(url.path)
    try:
        return [memoryview(part) for part in store.get_ranges(path, starts=starts, lengths=lengths, coalesce=_GAP)]
    except Exception as error:  # its text is long, and holds paths and timings that could be taken for a status
        if status := re.search(r"status code: (\d{3}[\w ]*)", str(error)):
            raise StatusError(f"HTTP {status[1]}") from None
        raise OSError(str(error).splitlines()[0].rpartition(" - ")[2]) from None


def _options(timeout: float) -> dict[str, Any]:
    client = {"allow_http": True, "connect_timeout": "20s", "read_timeout": f"{timeout}s", "timeout": "1h"}
    return {"client_options": client, "retry_config": {"max_retries": 0}}  # `patiently` retries, with a new token


@lru_cache(maxsize=64)
def _server(origin: str, timeout: float, **headers: str) -> Any:
    from obstore.store import HTTPStore

    options = _options(timeout)
    options["client_options"]["default_headers"] = headers
    return HTTPStore(origin, **options)


@lru_cache(maxsize=64)
def _bucket(name: str, login: Access, endpoint: str | None, timeout: float, key: str | None, secret: str | None) -> Any:
    from obstore.store import S3Store

    config: dict[str, Any] = {
        "region": login.region,
        "endpoint": endpoint,
        "skip_signature": login.anonymous,
        "request_payer": login.requester_pays,
        "access_key_id": key,
        "secret_access_key": secret,
    }
    return S3Store(name, **{setting: value for setting, value in config.items() if value}, **_options(timeout))
