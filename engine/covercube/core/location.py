"""A file or folder on any fsspec file system, with the few operations that stores need."""

import os
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec


def is_local(href: str) -> bool:
    return "://" not in href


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
        # Other processes write here too, so a cached listing would be wrong.
        options = {} if self.local else {"use_listings_cache": False}
        return fsspec.core.url_to_fs(self.url, **options)[0]

    def exists(self) -> bool:
        return bool(self._fs.exists(self.url))

    def read(self) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        try:
            return Path(self.url).read_bytes() if self.local else bytes(self._fs.cat_file(self.url))
        except FileNotFoundError:
            return None

    def read_all(self, names: Sequence[str]) -> list[bytes | None]:
        """Several files of this folder, fetched side by side where they are remote."""
        if self.local or len(names) < 2:
            return [(self / name).read() for name in names]
        urls = [(self / name).url for name in names]
        replies = self._fs.cat_ranges(urls, None, None, on_error="return")
        for reply in replies:
            if isinstance(reply, Exception) and not isinstance(reply, FileNotFoundError):
                raise reply
        return [None if isinstance(reply, Exception) else reply for reply in replies]

    def write(self, data: bytes) -> None:
        if not self.local:
            self._fs.pipe_file(self.url, data)
            return
        draft = self._write_beside(data)
        os.replace(draft, self.url)

    def create(self, data: bytes) -> bool:
        """Write the file only if it does not exist. Of two racing callers, one gets True."""
        if self.local:
            Path(self.url).parent.mkdir(parents=True, exist_ok=True)
        try:
            if self.local:
                with open(self.url, "xb") as file:
                    file.write(data)
            else:
                self._fs.pipe_file(self.url, data, mode="create")
        except OSError:
            # S3 servers disagree on the error for a failed precondition.
            if self.exists():
                return False
            raise
        return True

    def files(self) -> list[str]:
        """The names of all files below this folder, relative to it, in order."""
        fs = self._fs
        root = fs._strip_protocol(self.url).rstrip("/")
        names = (path[len(root) + 1 :] for path in fs.find(root))
        return sorted(name for name in names if name and not name.endswith(".partial"))

    def move(self, target: "Location") -> None:
        """Move this file over the target, or this folder to a target that does not exist."""
        if self.local:
            Path(target.url).parent.mkdir(parents=True, exist_ok=True)
            os.replace(self.url, target.url)
        else:
            self._fs.mv(self.url, target.url, recursive=True)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        with suppress(FileNotFoundError):
            if not self.local:
                self._fs.rm(self.url, recursive=True)
            elif os.path.isdir(self.url):
                shutil.rmtree(self.url)
            else:
                os.unlink(self.url)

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
