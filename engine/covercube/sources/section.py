"""A source: where its rasters are, what their values mean, and which pixels to trust."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from covercube.core.errors import choices
from covercube.core.expression import Expression
from covercube.core.periods import MONTHS
from covercube.core.settings import Href, Name, Settings, Several, When, Word, lowered, overlaid
from covercube.sources.catalog import entry

Formula = Annotated[Expression, PlainValidator(lambda text: Expression(str(text))), PlainSerializer(str)]
Bit = Annotated[int, Field(ge=0, le=31)]
AssetKey = str | dict[str, str]
"""An asset's key, or one for each sensor: by its platform, or by how the scene's id or file name starts."""

_LOCATIONS = ("stac", "files", "grids")


def _every(text: str) -> str:
    if text not in (*MONTHS, "scene") and not re.fullmatch(r"([1-9]\d* )?(hour|day)s?", text):
        raise ValueError(f"'{text}' is not a duration. Use hour, day, '16 days', month, season, year or scene")
    return text


def _bit_range(text: str) -> str:
    if not re.fullmatch(r"\d\d?-\d\d?|\d\d?", text):
        raise ValueError(f"'{text}' is not a range of bits. Write it as 6-7")
    return text


def _named(bands: Any) -> Any:
    """A list of names stands for bands that are each their own asset."""
    return {str(name): {} for name in bands} if isinstance(bands, list) else bands


class Band(Settings):
    """Stored values become physical ones as value * scale + offset; `valid` and `expect` are physical."""

    shorthand = "asset"

    asset: AssetKey | None = None
    index: int = Field(1, ge=1)
    scale: float | None = None
    offset: float | None = None
    nodata: Several[Annotated[float, Field(allow_inf_nan=True)]] = ()
    valid: tuple[float, float] | None = None
    expect: tuple[float, float] | None = None
    units: str | None = None
    classes: dict[int, str] | None = None
    categorical: bool = False
    running_total: bool = False
    expr: Formula | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.expr and (self.asset or self.scale is not None or self.offset is not None or self.nodata):
            raise ValueError("a band with `expr` is computed from other bands, so it has no asset, scale or nodata")
        if self.scale == 0:
            raise ValueError("a scale of 0 would erase the values. Leave it out, or use 1")
        for limits in (self.valid, self.expect):
            if limits and limits[0] > limits[1]:
                raise ValueError(f"the range {list(limits)} is empty. Put the lower limit first")
        return self

    @property
    def is_classes(self) -> bool:
        return self.categorical or self.classes is not None


class Mask(Settings):
    """A pixel is clear if it passes every test given. `buffer` widens what fails, other than fill."""

    asset: AssetKey
    index: int = Field(1, ge=1)
    keep: Several[int] = ()
    reject: Several[int] = ()
    reject_bits: Several[Bit] = ()
    reject_fields: dict[Annotated[str, AfterValidator(_bit_range)], Several[int]] = {}
    nodata: Several[int] = ()
    buffer: int = Field(0, ge=0, le=100)
    collection: str | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if not (self.keep or self.reject or self.reject_bits or self.reject_fields):
            raise ValueError("a mask needs `keep`, `reject`, `reject_bits` or `reject_fields`")
        return self


class Stac(Settings):
    """A STAC API or a static catalog. `where` keeps items by their properties."""

    shorthand = "url"

    url: Href
    collection: Several[str] = ()
    where: dict[str, Any] = {}
    page: int = Field(100, ge=1, le=10_000)


class Access(Settings):
    """How to be let in. Secrets are named here, and read from the environment where they are used."""

    sign: Word[Literal["planetary-computer"]] | None = None
    anonymous: bool = False
    requester_pays: bool | None = None
    region: str | None = None
    endpoint: str | None = None
    key_env: str | None = None
    secret_env: str | None = None
    user: str | None = None
    password_env: str | None = None
    token_env: str | None = None


class Source(Settings):
    """A catalog entry has these same fields; `use` starts from one and overrides any of them."""

    shorthand = "use"

    use: str | None = None
    title: str | None = None
    stac: Stac | None = None
    files: Several[Href] = ()
    grids: Several[Href] = ()
    pattern: str | None = None
    bands: Annotated[dict[Name, Band], BeforeValidator(_named)] = {"value": Band()}
    mask: Several[Mask] = ()
    access: Access = Access()
    crs: str | None = None
    first: When | None = None
    last: When | None = None
    static: bool = False
    every: Annotated[str, BeforeValidator(lowered), AfterValidator(_every)] | None = None
    dates: Annotated[tuple[When, ...] | Literal["bands"] | Href, Field(union_mode="left_to_right")] = ()
    latency: int = Field(0, ge=0, le=3660)
    skip_unreadable: bool = False
    simulated: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_catalog(cls, given: Any) -> Any:
        given = cls.in_full(given)
        if not (isinstance(given, dict) and given.get("use")):
            return given
        base = entry(str(given["use"]))
        if any(key in given and key not in base for key in _LOCATIONS):
            base = {key: value for key, value in base.items() if key not in (*_LOCATIONS, "access")}
        return overlaid(cls, base, given)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if sum(bool(getattr(self, key)) for key in _LOCATIONS) != 1:
            wanted = f"'{self.use}' describes files of your own: say where with `files` or `grids`"
            raise ValueError(wanted if self.use else "give exactly one of `use`, `stac`, `files` and `grids`")
        if self.access.requester_pays is False:
            raise ValueError(
                "this archive bills your AWS account for each read. "
                "To accept that, add `access: {requester_pays: true}`"
            )
        for name, band in self.bands.items():
            earlier = list(self.bands)[: list(self.bands).index(name)]
            for used in band.expr.names if band.expr else ():
                if used not in earlier and (used not in self.bands or self.bands[used].expr):
                    raise ValueError(f"band '{name}' uses '{used}', not a band before it. {choices(used, earlier)}")
        return self

    def stored(self, names: "tuple[str, ...] | None" = None) -> tuple[str, ...]:
        """The bands on disk that these bands, or all, are read or computed from."""
        found: list[str] = []
        for name in self.bands if names is None else names:
            expr = self.bands[name].expr
            found += self.stored(expr.names) if expr else [name]
        return tuple(dict.fromkeys(found))

    def meaning(self, names: tuple[str, ...]) -> dict[str, Any]:
        """What decides these bands' values, apart from where the files are and how to reach them."""
        bands = {}
        for name in names:
            band = self.bands[name]
            bands[name] = band.definition(without={"expect", "classes"})
            bands.update(self.meaning(band.expr.names)["bands"] if band.expr else {})
        return {
            "bands": bands,
            **self.model_dump(mode="json", exclude_defaults=True, include={"mask", "crs", "every"}),
        }
