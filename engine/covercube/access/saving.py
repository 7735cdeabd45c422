"""Files that a user asked for, at a path or a URL. Each appears whole, and replaces nothing unasked."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from covercube.core.errors import InputError
from covercube.core.location import Location


def check_free(files: Iterable[Location], overwrite: bool) -> None:
    for file in files:
        for parent in (parent for parent in Path(file.url).parents if file.local and parent.is_file()):
            raise InputError(f"{parent} is a file, not a folder. Choose another place.")
        if not overwrite and file.exists():
            raise InputError(f"{file} already exists. Choose another place, or replace it with --overwrite.")


@contextmanager
def drafted(file: Location) -> Iterator[Path]:
    """A path to write to, in a scratch folder of its own, for a file that may be too large for memory."""
    beside = Path(file.url).parent if file.local else None
    if beside:
        beside.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".covercube-", dir=beside) as folder:
        draft = Path(folder, "draft")
        yield draft
        if beside:
            os.replace(draft, file.url)
        else:
            file.upload(draft)
