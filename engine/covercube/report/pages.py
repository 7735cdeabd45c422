"""Fills the templates, and keeps the heavy parts of a page where it can fetch them."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from covercube.core.digest import fingerprint
from covercube.core.errors import ReadError
from covercube.core.location import Location
from covercube.report import words
from covercube.report.charts import packed
from covercube.report.story import Story

_CALL = "receive("


@dataclass(frozen=True)
class Part:
    """The content of the element with this id: in the page, or in a script that the page loads when it is wanted.

    A page opened from a folder may run a script that lies beside it, though it may not read any other file.
    """

    id: str
    size: int
    file: str = ""
    html: str = ""

    @staticmethod
    def of(id: str, html: str) -> "Part":
        return Part(id, len(html), html=html)

    @staticmethod
    def save(folder: Location, id: str, html: str) -> "Part":
        """The name follows the content, so a page never meets a part of another run."""
        file = f"parts/{fingerprint(id, html)}.js"
        (folder / file).write(f"{_CALL}{json.dumps([id, html])})".encode())
        return Part(id, len(html), file)

    def inline(self, folder: Location) -> "Part":
        if (script := (folder / self.file).read()) is None:
            raise ReadError(f"{folder / self.file} is missing. Run the report again.")
        return Part.of(*json.loads(script[len(_CALL) : -1]))


def render(template: str, story: Story, **fields: Any) -> str:
    subject = story.subject
    return (
        _environment()
        .get_template(f"{template}.html")
        .render(story=story, subject=subject, amount=subject.amount, **fields)
    )


@cache
def _environment() -> Environment:
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "auto_reload": False}
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, **options)
    environment.filters |= {
        name: getattr(words, name)
        for name in ("number", "hectares", "percent", "capital", "count", "when", "last_day", "slug")
    }
    environment.tests["known"] = words.known
    environment.globals |= {"static": _static, "plotly": _plotly, "METHODS": words.METHODS}
    return environment


def _static(name: str) -> Markup:
    return Markup((files(__package__) / "static" / name).read_text("utf-8"))


@cache
def _plotly() -> Markup:
    from plotly.offline import get_plotlyjs

    return Markup(packed(get_plotlyjs()))
