"""A file or folder on any fsspec file system, with the few operations that stores need."""

import mimetypes
import os
import shutil
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from covercube.core import meter
from covercube.core.errors import CovercubeError, InputError
from covercube.core.retry import retried
from covercube.core.threads import shared_pool

T = TypeVar("T")

_REQUESTS = 32


def is_local(href: str) -> bool:
    return "://" not in href


def requests() -> Executor:
    """The threads that wait on remote file systems."""
    return shared_pool("store", _REQUESTS)


@cache
def _file_system(root: str, process: int) -> Any:
    """One for all threads. Other processes write here too, so a cached listing would be wrong."""
    return fsspec.core.url_to_fs(root, use_listings_cache=False)[0]


def _media_type(url: str) -> dict[str, Any]:
    """Without one, a browser downloads a page from a bucket rather than showing it."""
    kind = mimetypes.guess_type(url)[0]
    google, azure = {"content_type": kind}, {"content_settings": {"content_type": kind}}
    options: dict[str, Any] = {"s3": {"ContentType": kind}, "gs": google, "gcs": google, "az": azure, "abfs": azure}
    return dict(options.get(url.partition("://")[0], {})) if kind else {}


@dataclass(frozen=True)
class Location:
    """An absolute local path or a URL. A reader sees a write whole or not at all."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    @property
    def local(self) -> bool:
        return is_local(self.url)

    @property
    def _fs(self) -> Any:
        return _file_system("/" if self.local else "/".join(self.url.split("/")[:3]), os.getpid())

    def _remote(self, call: Callable[[Any], T]) -> T:
        """Call with the file system, again after each fault that may pass."""
        try:
            return retried(lambda: call(self._fs), lambda error: not isinstance(error, ValueError))
        except (FileNotFoundError, FileExistsError):
            raise
        except ImportError as error:
            raise InputError(f"{self.url} needs another package: {error}.") from None
        except Exception as error:
            cause = str(error) or type(error).__name__
            raise CovercubeError(
                f"Cannot reach {self.url}: {cause}. Check the address and the credentials, then run again."
            ) from None

    def exists(self) -> bool:
        return os.path.exists(self.url) if self.local else bool(self._remote(lambda fs: fs.exists(self.url)))

    def read(self) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        try:
            data = Path(self.url).read_bytes() if self.local else bytes(self._remote(lambda fs: fs.cat_file(self.url)))
        except FileNotFoundError:
            return None
        meter.count("bytes_read", len(data))
        return data

    def read_all(self, names: Sequence[str]) -> list[bytes | None]:
        """Several files of this folder, fetched side by side where they are remote."""
        return self._each(lambda name: (self / name).read(), names)

    def write(self, data: bytes) -> None:
        meter.count("bytes_written", len(data))
        if self.local:
            os.replace(self._write_beside(data), self.url)
        else:
            self._remote(lambda fs: fs.pipe_file(self.url, data, **_media_type(self.url)))

    def upload(self, path: Path) -> None:
        """Copy a file of any size to this remote place."""
        self._remote(lambda fs: fs.put_file(str(path), self.url))

    def create(self, data: bytes) -> bool:
        """Write the file only if it does not exist. Of racing callers with different data, one gets True."""

        def attempt(fs: Any) -> None:
            try:
                fs.pipe_file(self.url, data, mode="create")
            except OSError:  # S3 servers disagree on the error for a failed precondition
                if not fs.exists(self.url):
                    raise

        if not self.local:
            self._remote(attempt)
            return self.read() == data  # the reply to a write that succeeded may have been lost
        Path(self.url).parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(self.url, "xb") as file:
                file.write(data)
        except FileExistsError:
            return False
        return True

    def files(self) -> list[str]:
        """The names of all files below this folder, relative to it, in order."""
        paths = self._fs.find(self.url) if self.local else self._remote(lambda fs: fs.find(self.url))
        root = self._fs._strip_protocol(self.url).rstrip("/")
        names = (path[len(root) + 1 :] for path in paths)
        return sorted(name for name in names if name and not name.endswith((".partial", "/")))

    def move(self, names: Sequence[str], target: "Location") -> None:
        """Move these files of this folder over those of the same names in another."""

        def one(name: str) -> None:
            old, new = self / name, target / name
            if self.local:
                Path(new.url).parent.mkdir(parents=True, exist_ok=True)
                os.replace(old.url, new.url)
            else:
                self._remote(lambda fs: fs.cp_file(old.url, new.url))
                old.unlink()

        self._each(one, names)

    def unlink(self) -> None:
        """Delete this file, if it exists."""
        with suppress(FileNotFoundError):
            if self.local:
                os.unlink(self.url)
            else:
                self._remote(lambda fs: fs.rm_file(self.url))

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        if not self.local:
            self._each(lambda name: (self / name).unlink(), self.files())
        if self.local and os.path.isdir(self.url):
            shutil.rmtree(self.url)
        else:
            self.unlink()

    def _each(self, call: Callable[[str], T], names: Sequence[str]) -> list[T]:
        each: Any = map if self.local or len(names) < 2 else requests().map
        return list(each(call, names))

    def sweep(self) -> None:
        """Delete what a killed process had half written in this folder. Only its sole writer may call this."""
        for draft in Path(self.url).rglob("*.????????.partial") if self.local else ():
            draft.unlink(missing_ok=True)

    def _write_beside(self, data: bytes) -> Path:
        draft = Path(f"{self.url}.{uuid.uuid4().hex[:8]}.partial")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        return draft
