"""Items from a STAC API or a static catalog, whatever the server does to its pages."""

import json
import operator
from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from typing import Any
from urllib.parse import unquote

import fsspec

from covercube.core import retry
from covercube.core.errors import InputError, ReadError, choices
from covercube.core.location import is_local
from covercube.core.periods import Span
from covercube.sources import access
from covercube.sources.items import Item
from covercube.sources.listing import concurrently, web
from covercube.sources.section import Access, Stac

Bounds = tuple[float, float, float, float]

_TESTS = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
}
_FIRST_DAY = date(1800, 1, 1)
_AT_ONCE = 256


def search(stac: Stac, login: Access, collections: list[str], bounds: Bounds | None, span: Span) -> Iterator[Item]:
    """At least the items of these collections within the bounds and the span; perhaps others, and repeats."""
    root = _document(stac.url, login)
    endpoints = {link.get("method", "GET"): link["href"] for link in root.get("links", ()) if link["rel"] == "search"}
    if endpoints and bounds is None:
        raise InputError(f"{stac.url} is a STAC API, so the recipe needs an `area` to search.")
    if endpoints and not collections:
        raise InputError(f"{stac.url} is a STAC API. Name the `collection` to search.")
    if endpoints and bounds:
        method = "POST" if "POST" in endpoints else "GET"
        query = {
            "url": _absolute(endpoints[method], stac.url),
            "method": method,
            "collections": collections,
            "bbox": bounds,
        }
        items = _search(query, login, span, stac.page)
    else:
        items = _walk(stac.url, root, login, collections)
    # Servers have been seen to ignore a filter, or to return nothing for one, so it is applied only here.
    return (
        item for item in items if all(_holds(item["properties"].get(key), test) for key, test in stac.where.items())
    )


def _holds(value: Any, test: Any) -> bool:
    """An item that leaves the property out, or blank, is kept."""
    if value in (None, ""):
        return True
    if not isinstance(test, dict):
        return value in (test if isinstance(test, list) else [test])
    if wrong := test.keys() - _TESTS.keys():
        raise InputError(f"stac.where has no test '{min(wrong)}'. {choices(min(wrong), _TESTS)}")
    return all(_TESTS[name](value, limit) for name, limit in test.items())


def _document(href: str, login: Access) -> dict[str, Any]:
    def read() -> dict[str, Any]:
        if not href.startswith(("http://", "https://")):
            with fsspec.open(href, expand=False, **access.storage_options(href, login)) as file:
                return dict(json.load(file))
        reply = web().get(href, headers=access.headers(login), timeout=access.TIMEOUT)
        reply.raise_for_status()
        return dict(reply.json())

    return access.patiently(href, login, read)


def _absolute(href: str, base: str) -> str:
    from pystac.utils import make_absolute_href

    absolute = href if "://" in href else make_absolute_href(href, base)
    return unquote(absolute.removeprefix("file://")) if absolute.startswith("file://") else absolute


def _walk(href: str, document: dict[str, Any], login: Access, collections: list[str]) -> Iterator[Item]:
    """The items below a static document. A collection that is not wanted is not entered."""
    kind = document.get("type")
    for item in [document] if kind == "Feature" else document.get("features", ()):
        if not collections or item.get("collection") in (None, *collections):
            for asset in item["assets"].values():
                asset["href"] = _absolute(asset["href"], href)
            yield item
    links = [link for link in document.get("links", ()) if link["rel"] in ("item", "child")]
    if kind == "Collection" and collections and document["id"] not in collections:
        links = [link for link in links if link["rel"] == "child"]
    for first in range(0, len(links), _AT_ONCE):
        hrefs = [_absolute(link["href"], href) for link in links[first : first + _AT_ONCE]]
        below = (map if is_local(href) else concurrently)(partial(_document, login=login), hrefs)
        for child, content in zip(hrefs, below, strict=True):
            yield from _walk(child, content, login, collections)


def _search(query: dict[str, Any], login: Access, span: Span, page: int) -> Iterator[Item]:
    """Pages that fail are asked for again in smaller ones; a search that stops short is split in time."""
    from pystac_client.exceptions import APIError

    seen: set[tuple[str, str]] = set()
    matched = None
    try:
        for reply in _pages(query, login, span, page):
            matched = matched or reply.get("numberMatched") or reply.get("context", {}).get("matched")
            fresh = {(item.get("collection"), item["id"]): item for item in reply["features"]}
            if fresh.keys() <= seen and len(fresh) > 1:
                break  # it is going round in circles
            yield from (item for key, item in fresh.items() if key not in seen)
            seen.update(fresh)
        else:
            matched = matched or len(seen)
    except (APIError, json.JSONDecodeError) as error:
        if page <= 10 or 400 <= getattr(error, "status_code", 500) < 500:
            reason = " ".join(str(error).split())[:300]
            raise ReadError(
                f"The search of {query['url']} failed: {reason}. Check `stac`, or run again later."
            ) from None
        yield from _search(query, login, span, page // 4)
        return
    if matched is None or len(seen) < matched:
        yield from _search_halves(query, login, span, page, f"{len(seen)} of {matched or 'its'} items")


def _search_halves(query: dict[str, Any], login: Access, span: Span, page: int, shortfall: str) -> Iterator[Item]:
    start, end = max(span.start, _FIRST_DAY), min(span.end, date.today() + timedelta(2))
    if (end - start).days < 2:
        raise ReadError(f"{query['url']} returned only {shortfall} for {start}. Raise `stac.page`, or run again later.")
    middle = start + (end - start) // 2
    for half in (Span(start, middle), Span(middle, end)):
        yield from _search(query, login, half, page)


def _pages(query: dict[str, Any], login: Access, span: Span, page: int) -> Iterator[dict[str, Any]]:
    from pystac_client import ItemSearch
    from pystac_client.stac_api_io import StacApiIO
    from urllib3 import Retry

    patience = Retry(
        retry.ATTEMPTS - 1,
        backoff_factor=retry.FIRST_WAIT,
        status_forcelist=(429, 500, 502, 503, 504),
        allowed_methods=None,  # a search changes nothing, even as a POST
    )
    # Some servers read a bare end date as its first instant, so both ends are spelt in full.
    ends = [".." if day in (date.min, date.max) else f"{day}T00:00:00Z" for day in (span.start, span.end)]
    io = StacApiIO(headers=access.headers(login), timeout=access.TIMEOUT, max_retries=patience)
    return ItemSearch(
        **query, stac_io=io, limit=page, datetime=None if ends == ["..", ".."] else "/".join(ends)
    ).pages_as_dicts()
