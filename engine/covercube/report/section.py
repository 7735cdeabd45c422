"""The recipe's `report` section, which may be left out."""

from pydantic import Field

from covercube.core.settings import Name, Settings, Several


class Report(Settings):
    """`main` is the layer that the report is about, `layers` are the others on its map, and `noun` names one zone."""

    shorthand = "title"

    title: str | None = Field(None, max_length=200)
    main: Name | None = None
    rain: Name | None = None
    layers: Several[Name] = Field((), max_length=20)
    noun: str = Field("paddock", min_length=1, max_length=30)
