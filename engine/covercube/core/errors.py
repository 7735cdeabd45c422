"""The errors that reach a user as one message, without a traceback."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

_URL = re.compile(r"(?P<scheme>\b[a-z][a-z0-9+]*://)(?:[^/\s@]*@)?(?P<path>[^\s?'\"]*)(?:\?[^\s'\"]*)?")


class CovercubeError(Exception):
    """A run that failed. The message names the cause and the remedy."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class InputError(CovercubeError):
    """A recipe, file or argument that cannot give a right result."""

    exit_status = 2


class ReadError(CovercubeError):
    """An asset or a catalog that could not be read, even after retries. `files` gives the cause for each href."""

    def __init__(self, message: str, files: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.files = dict(files or {})


def redact(text: str) -> str:
    """Drop the user, password and query from each URL in the text: that is where credentials travel."""
    return _URL.sub(r"\g<scheme>\g<path>", text)


def choices(wrong: str, valid: Iterable[str]) -> str:
    """The end of a message about a name that does not exist: the nearest valid one, then all of them."""
    names = list(valid)
    nearest = get_close_matches(wrong.lower(), names, n=1, cutoff=0.5)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}It has: {', '.join(names) or 'none'}."
