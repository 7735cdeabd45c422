"""Credentials and retries. A source's settings travel with it, and secrets are read only at the point of use."""

import os
import re
import sys
import threading
from base64 import b64encode
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from covercube.core.errors import CovercubeError, InputError, ReadError, redact
from covercube.core.location import is_local
from covercube.core.retry import retried
from covercube.sources.section import Access

T = TypeVar("T")

TIMEOUT = 60

_GDAL = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "GTIFF_SRS_SOURCE": "GEOKEYS"}
_GDAL_REMOTE = _GDAL | {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1000",
    # GDAL would remember a failed request, and the header of a file that has since been replaced.
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",
}
_GONE = re.compile(r"\b404\b|does not exist|No such file")
_REFUSED = re.compile(r"\b(401|403|409)\b|Access ?Denied|Forbidden")
_signing = threading.Lock()


def patiently(href: str, access: Access, read: Callable[[], T]) -> T:
    """Call `read`, again after each passing fault of a remote file. A lasting one names the file."""

    def passing(error: Exception) -> bool:
        if _status(_REFUSED, error, href):
            _forget_tokens()
        return not _status(_GONE, error, href)

    try:
        return read() if is_local(href) else retried(read, passing)
    except (CovercubeError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(f"{href} needs another package: {error}.") from None
    except Exception as error:
        if is_local(href):
            remedy = "Replace or remove the file"
        elif _status(_REFUSED, error, href):
            remedy = "Check the source's `access` and its credentials"
        else:
            remedy = "Check that the service has it"
        raise ReadError(
            f"Cannot read {href}: {_cause(error)}. {remedy}, then run again.", {href: redact(_cause(error))}
        ) from None


def _cause(error: BaseException) -> str:
    """rasterio puts GDAL's reason at the end of a chain of causes."""
    while error.__cause__ is not None:
        error = error.__cause__
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")[:400]


def _status(pattern: re.Pattern[str], error: BaseException, href: str) -> bool:
    return bool(pattern.search(f"{error} {_cause(error)}".replace(href.partition("://")[2], "")))


def _forget_tokens() -> None:
    if sas := sys.modules.get("planetary_computer.sas"):
        sas.TOKEN_CACHE.clear()


def signed(href: str, access: Access) -> str:
    """The href with a token that is valid now, if its source needs one."""
    if not access.sign or is_local(href):
        return href
    from planetary_computer.sas import get_token

    url = urlsplit(href)
    with _signing:  # one request for a token, however many threads want it
        token = get_token((url.hostname or "").split(".")[0], url.path.split("/")[1], retry_total=0).token
    return f"{href.partition('?')[0]}?{token}"


def headers(access: Access) -> dict[str, str]:
    if access.password_env:
        login = f"{access.user or ''}:{_secret(access.password_env)}"
        return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}
    return {"Authorization": f"Bearer {_secret(access.token_env)}"} if access.token_env else {}


def gdal_options(href: str, access: Access) -> dict[str, str]:
    if is_local(href):
        return _GDAL
    options = {**_GDAL_REMOTE, "GDAL_HTTP_LOW_SPEED_TIME": str(TIMEOUT)}
    if access.password_env:
        options |= {
            "GDAL_HTTP_AUTH": "BASIC",
            "GDAL_HTTP_USERPWD": f"{access.user or ''}:{_secret(access.password_env)}",
        }
    elif access.token_env:
        options |= {"GDAL_HTTP_AUTH": "BEARER", "GDAL_HTTP_BEARER": _secret(access.token_env)}
    if href.startswith("s3://"):
        options["AWS_NO_SIGN_REQUEST"] = "YES" if access.anonymous else "NO"
        options["AWS_REQUEST_PAYER"] = "requester" if access.requester_pays else ""
        options |= {"AWS_REGION": access.region} if access.region else {}
        if endpoint := s3_endpoint(access):
            url = urlsplit(endpoint)
            secure = "YES" if url.scheme == "https" else "NO"
            options |= {"AWS_S3_ENDPOINT": url.netloc, "AWS_HTTPS": secure, "AWS_VIRTUAL_HOSTING": "FALSE"}
    return options


def s3_endpoint(access: Access) -> str | None:
    return access.endpoint or os.environ.get("AWS_ENDPOINT_URL")


def s3_keys(access: Access) -> dict[str, str]:
    """This source's own key pair, if it names one; otherwise the usual AWS variables apply."""
    if not access.key_env:
        return {}
    return {"key": _secret(access.key_env), "secret": _secret(access.secret_env or "AWS_SECRET_ACCESS_KEY")}


def storage_options(href: str, access: Access) -> dict[str, Any]:
    """Keyword arguments for fsspec."""
    if href.startswith("s3://"):
        where = {"endpoint_url": access.endpoint, "client_kwargs": {"region_name": access.region}}
        payment = {"anon": access.anonymous, "requester_pays": bool(access.requester_pays)}
        return {**where, **payment, **s3_keys(access), "use_listings_cache": False}
    if href.startswith(("http://", "https://")):
        token = dict(parse_qsl(urlsplit(signed(href, access)).query)) if access.sign else {}
        return {"headers": headers(access), "params": token, "client_kwargs": {"trust_env": True}}
    return {}


def _secret(variable: str) -> str:
    if not os.environ.get(variable):
        raise InputError(f"The environment variable {variable} is not set. A source reads its credential from there.")
    return os.environ[variable]
