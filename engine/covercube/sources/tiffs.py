"""A TIFF's header, fetched a page at a time from wherever in the file it lies."""

import io
from dataclasses import dataclass
from typing import Any

import tifffile

from covercube.sources import ranges
from covercube.sources.section import Access

_PAGE = 32_768  # enough for the index of a Landsat scene and its overviews, twice over
_MOST_PAGES = 8  # a continent's index is left to GDAL, which reads only the part that it needs


@dataclass(frozen=True)
class Header:
    """`image` is tifffile's first page, and `tags` its tags' bytes. `head` is the file's start, if all is in it."""

    image: Any
    tags: dict[int, bytes]
    little_endian: bool
    masked: bool
    head: bytes | None


class _Interrupted(BaseException):  # tifffile logs any Exception in a header, and carries on
    pass


class _Pages(io.BytesIO):
    """A file for tifffile. Of BytesIO it uses only the position."""

    def __init__(self, href: str, login: Access) -> None:
        super().__init__()
        self._href, self._login = href, login
        self.fetched: dict[int, bytes] = {}

    def read(self, size: int | None = -1, /) -> bytes:
        start = self.tell()
        data = self.take(start, size or 0)
        self.seek(start + len(data))
        return data

    def readinto(self, buffer: Any, /) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def take(self, start: int, size: int) -> bytes:
        pages = map(self._page, range(start // _PAGE, -(-(start + size) // _PAGE)))
        return b"".join(pages)[start % _PAGE :][:size]

    def _page(self, number: int) -> bytes:
        if number not in self.fetched:
            if len(self.fetched) == _MOST_PAGES:
                raise _Interrupted
            try:
                self.fetched[number] = bytes(ranges.fetch(self._href, self._login, [(number * _PAGE, _PAGE)])[0])
            except Exception as error:
                raise _Interrupted from error
        return self.fetched[number]


def read_header(href: str, login: Access) -> Header | None:
    """None if the file is no TIFF, or its header is too long or cannot be had by ranges."""
    pages = _Pages(href, login)
    try:
        with tifffile.TiffFile(pages, size=2**62) as file:
            images: list[Any] = list(file.pages)
            tags = {tag.code: pages.take(tag.valueoffset, tag.valuebytecount) for tag in images[0].tags}
    except _Interrupted as stop:
        cause = stop.__cause__
        if cause and (isinstance(cause, ranges.StatusError) or not isinstance(cause, OSError)):
            raise cause from None
        return None
    except (ValueError, IndexError):
        return None
    head = pages.fetched[0] if len(pages.fetched) == 1 else None
    return Header(images[0], tags, file.byteorder == "<", any(image.is_mask for image in images), head)
