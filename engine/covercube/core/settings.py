"""The base class and the field types of every recipe section."""

import os
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from covercube.core.errors import choices
from covercube.core.location import is_local
from covercube.core.periods import Span

T = TypeVar("T")


class Settings(BaseModel):
    """A frozen part of a recipe. Its validators raise ValueError; the loader adds the key's path."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
    )

    shorthand: ClassVar[str | None] = None
    """The key that a bare value stands for, as `zones: paddocks.gpkg` does for `path`."""

    @classmethod
    def in_full(cls, given: Any) -> Any:
        """What was typed, with its keys in lower case and a bare value under the key that it stands for."""
        if isinstance(given, dict):
            return {str(key).strip().lower(): value for key, value in given.items()}
        return {cls.shorthand: given} if cls.shorthand and not isinstance(given, cls) else given

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        tidy = cls.in_full(given)
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in tidy if isinstance(tidy, dict) else ():
            if key not in valid:
                raise ValueError(f"unknown key '{key}'. {choices(key, valid)}")
        return tidy

    def definition(self, *, without: set[str] | None = None) -> dict[str, Any]:
        """What was set to other than its default, so that a later release's new keys change nothing."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=without)


def overlaid(kind: Any, given: Any, changes: Any) -> Any:
    """`given`, a setting of this type, with `changes` laid over it. It keeps the rest, however that was typed."""
    if not isinstance(changes, dict):
        return changes
    kind = _mapping_in(kind)
    if isinstance(kind, type) and issubclass(kind, Settings):
        given, changes = given and kind.in_full(given), kind.in_full(changes)
        kinds = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    else:
        given, changes = (
            {str(key): value for key, value in each.items()} if isinstance(each, dict) else each
            for each in (given, changes)
        )  # a class code is a number in YAML, and text in a path
        kinds = dict.fromkeys(changes, get_args(kind)[1] if kind else None)
    given = given if isinstance(given, dict) else {}
    changed = {key: overlaid(kinds.get(key), given.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in (given | changed).items() if value is not None or key not in changes}


def _mapping_in(kind: Any) -> Any:
    """The section or dict that a field's type allows, if any."""
    if get_origin(kind) is dict or (isinstance(kind, type) and issubclass(kind, Settings)):
        return kind
    return next(filter(None, map(_mapping_in, get_args(kind))), None)


def _locate(href: str, info: ValidationInfo) -> str:
    if not href:
        raise ValueError("is empty; give a path or a URL")
    href = unquote(href.removeprefix("file://")) if href.startswith("file://") else href
    folder = (info.context or {}).get("folder") or os.getcwd()
    if not is_local(href):
        return href
    if not is_local(folder) and not os.path.isabs(href):
        return f"{folder}/{href}"
    return os.path.normpath(os.path.join(folder, os.path.expanduser(href)))


def _name(name: str) -> str:
    if not (name.isidentifier() and name.isascii()) or name.startswith("_"):
        raise ValueError(f"'{name}' cannot be a name. Start with a letter, then use letters, digits and _")
    return name


def lowered(value: Any) -> Any:
    """A validator for a choice among fixed words, which may be typed in any case."""
    return value.strip().lower() if isinstance(value, str) else value


Href = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v), AfterValidator(_locate)
]
"""A URL, or a path that is made absolute from the recipe's folder."""

When = Annotated[Span, PlainValidator(Span.parse), PlainSerializer(str)]
"""A year, a month or a day."""

Name = Annotated[str, AfterValidator(_name)]
"""The name of a source, band or layer: usable in an expression and as a Zarr variable."""

Word = Annotated[T, BeforeValidator(lowered)]
"""One of a Literal's words."""

Several = Annotated[tuple[T, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
"""A list, or one value standing for a list of one."""
