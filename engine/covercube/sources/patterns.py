"""File patterns: {time:FORMAT}, {end:FORMAT}, {asset}, {platform} and the wildcards *, ** and ?."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from covercube.core.errors import InputError
from covercube.core.periods import add_months, midnight
from covercube.sources.scene import TIMELESS, Observation

_TOKEN = re.compile(r"(\{(?:time|end)(?::[^{}]*)?\}|\{asset\}|\{platform\}|\*\*/|\*|\?)")
_FIELDS = {
    "Y": r"(?:1[89]|20)\d\d",
    "y": r"\d\d",
    "m": r"0[1-9]|1[0-2]",
    "b": r"[A-Za-z]{3}",
    "d": r"0[1-9]|[12]\d|3[01]",
    "j": r"[0-3]\d\d",
    "H": r"[01]\d|2[0-3]",
    "M": r"[0-5]\d",
    "S": r"[0-5]\d",
}


@dataclass(frozen=True)
class Match:
    observation: Observation
    asset: str | None
    platform: str


class Pattern:
    def __init__(self, text: str, assets: Sequence[str], where: str) -> None:
        self.text, self._assets, self._where = text, sorted(set(assets), key=len, reverse=True), where
        self._parts = _TOKEN.split(text)
        self._formats = {
            kind: "".join(_format(part) for part in self._parts[1::2] if part.startswith(f"{{{kind}"))
            for kind in ("time", "end")
        }
        if unknown := re.search(r"\{[^{}/]*\}", "".join(self._parts[::2]).rpartition("/")[2]):
            raise InputError(f"{where}: {unknown[0]} is not a placeholder. Use {{time:%Y%m%d}}, {{asset}} and *.")
        self._readings = [re.compile(self._regex(lazy)) for lazy in ("?", "")]

    @property
    def dated(self) -> bool:
        return bool(self._formats["time"])

    @property
    def by_asset(self) -> bool:
        return "{asset}" in self._parts

    @property
    def wild(self) -> bool:
        return any(part[0] != "{" or part == "{platform}" for part in self._parts[1::2])

    @property
    def glob(self) -> str:
        """A shell pattern that finds at least the files that match."""
        tokens = (
            glob.escape(part) if n % 2 == 0 else "*" + "/*" * part.count("/") if part[0] == "{" else part
            for n, part in enumerate(self._parts)
        )
        return re.sub(r"(?<![*/])\*+|\*\*+(?!/)", "*", "".join(tokens))

    @property
    def months(self) -> int | None:
        """The months that a date stands for, if it names no day."""
        fields = self._formats["time"]
        return None if "%d" in fields or "%j" in fields else 1 if "%m" in fields or "%b" in fields else 12

    def match(self, href: str) -> Match | None:
        found = [match for reading in self._readings if (match := reading.fullmatch(href))]
        readings = {each: match for match in found if (each := self._observation(match.groupdict())) is not None}
        if len(readings) > 1:
            dates = " or ".join(str(each.start.date()) for each in readings)
            raise InputError(
                f"{self._where}: {href} can be read as {dates}. Spell out more of the name round {{time}}."
            )
        for observation, match in readings.items():
            return Match(observation, match.groupdict().get("asset"), match.groupdict().get("platform") or "")
        return None

    def spell(self, start: date, end: date, months: int | None) -> Iterator[str]:
        """Every name from `start` up to `end`, for a server that cannot be listed. One lasts `months`, or a day."""
        day = start if months is None else add_months(start, -((start.month - (3 if months == 3 else 1)) % months))
        while day < end:
            following = day + timedelta(1) if months is None else add_months(day, months)
            dates = {"time": day, "end": following - timedelta(1)}
            for asset in self._assets if self.by_asset else [""]:
                yield "".join(
                    part
                    if n % 2 == 0
                    else asset
                    if part == "{asset}"
                    else dates[re.split("[:}]", part[1:])[0]].strftime(_format(part))
                    for n, part in enumerate(self._parts)
                )
            if not self.dated:
                return
            day = following

    def _regex(self, lazy: str) -> str:
        named: set[str] = set()

        def group(name: str, body: str) -> str:
            """A field that is given twice must be the same twice."""
            repeated = name in named
            named.add(name)
            return f"(?P={name})" if repeated else f"(?P<{name}>{body})"

        def token(part: str) -> str:
            if part == "{asset}":
                return group("asset", "|".join(map(re.escape, self._assets)) or "[^/]+")
            if part == "{platform}":
                return group("platform", "[^/]+?")
            if part[0] != "{":
                return {"**/": f"(?:[^/]+/)*{lazy}", "*": f"[^/]*{lazy}", "?": "[^/]"}[part]
            pieces = re.split("%(.?)", _format(part))
            if wrong := set(pieces[1::2]) - _FIELDS.keys():
                raise InputError(f"{self._where}: %{min(wrong)} is not a date field. Use %{' %'.join(_FIELDS)}.")
            return "".join(
                group(f"{part[1]}{piece}", _FIELDS[piece]) if n % 2 else re.escape(piece)
                for n, piece in enumerate(pieces)
            )

        regex = "".join(token(part) if n % 2 else re.escape(part) for n, part in enumerate(self._parts))
        if self.dated and not named & {"tY", "ty"}:
            raise InputError(f"{self._where}: {{time}} has no year. Add %Y to its format.")
        return regex

    def _observation(self, groups: dict[str, str]) -> Observation | None:
        if not self.dated:
            return TIMELESS
        try:
            start, last = (_moment(groups, kind) for kind in "te")
        except ValueError:
            return None
        if "eY" in groups or "ey" in groups:
            daily = "ed" in groups or "ej" in groups
            months = 1 if "em" in groups or "eb" in groups else 12
            return Observation(start, last + timedelta(1) if daily else midnight(add_months(last, months)))
        return Observation(start, midnight(add_months(start, 12)) if self.months == 12 else None)


def _format(token: str) -> str:
    return token[1:-1].partition(":")[2] or "%Y-%m-%d"


def _moment(groups: dict[str, str], kind: str) -> datetime:
    fields = {name[1]: text for name, text in groups.items() if len(name) == 2 and name[0] == kind}
    return datetime.strptime(" ".join(fields.values()), " ".join(f"%{field}" for field in fields))
