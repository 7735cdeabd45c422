"""One text for all the ways in which a file writes a name or a code."""

import re

from covercube.core.sheets import plain

_WHOLE = re.compile(r"(-?\d+)(?:\.0+|,00?)?")  # 1,000 may be a thousand


def spelling(value: object) -> str:
    """Forest and "forest " are alike. So are 007, 7, 7.0 and 7,0, which spreadsheets make of each other."""
    text = plain(str(value))
    return str(int(whole[1])) if (whole := _WHOLE.fullmatch(text)) else text
