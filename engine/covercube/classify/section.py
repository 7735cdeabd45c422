"""The recipe's `classify` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, field_validator, model_validator

from covercube.classify.settings import Models
from covercube.core.area import Area, Crs
from covercube.core.errors import choices
from covercube.core.periods import Step
from covercube.core.settings import Href, Name, Settings, Several, When, Word
from covercube.core.sheets import plain

MOST_CLASSES = 254
_ERA_KEYS = {"features", "labels", "trained", "plots", "focal", "samples", "match_areas", *Models.model_fields}

Where = dict[str, Several[str]]
"""For each column, the values to keep, or comparisons such as ">= 50" that must all hold."""


class Class(Settings):
    shorthand = "name"

    name: str = Field(min_length=1)
    colour: str | None = Field(None, pattern="^#[0-9a-fA-F]{6}$")


class Map(Settings):
    """A raster, a vector file or a table of points; or, with `from`, a class layer of the cube."""

    shorthand = "path"

    path: Href | None = None
    origin: Name | None = Field(None, alias="from")
    attribute: str | None = None
    where: Where = {}
    layer: str | None = None
    crs: Crs | None = None
    x: str | None = None
    y: str | None = None


class Rule(Settings):
    """A pixel has this class where each map named in `when` holds one of the values listed for it."""

    label: str = Field(alias="class")
    when: dict[Name, Several[str]] = {}


class Observed(Map):
    """Classes that were true in one `period`, or each at the time in its `date` column."""

    period: When | None = None
    date: str | None = None
    remap: dict[str, str] = {}

    @model_validator(mode="after")
    def _dated_once(self) -> Self:
        if self.period and self.date:
            raise ValueError("give either `period`, or the `date` column")
        return self


class Labels(Observed):
    """One map, or several `maps` that `rules` combine: the first rule that fits a pixel decides."""

    maps: dict[Name, Map] = {}
    rules: tuple[Rule, ...] = ()

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if bool(self.maps) != bool(self.rules):
            raise ValueError("`maps` and `rules` go together")
        if self.maps and (stray := self.model_fields_set - {"maps", "rules", "period"}):
            raise ValueError(f"`{min(stray).replace('origin', 'from')}` does not go with `maps`")
        if any((one.path is None) == (one.origin is None) for one in self.maps.values() or [self]):
            raise ValueError("a map of labels needs either `path`, or `from` and a class layer of the cube")
        for name in (name for rule in self.rules for name in rule.when if name not in self.maps):
            raise ValueError(f"a rule uses '{name}', which is not in `maps`. {choices(name, self.maps)}")
        return self


class Plots(Observed):
    """Survey plots. Each of the `subsets` is scored as well as the whole."""

    path: Href
    subsets: dict[str, Where] = {}


class Validation(Settings):
    """`share` of the labels chooses among models and settings, and `test` scores the map: a share, or an area."""

    shorthand = "split"

    split: Word[Literal["blocks", "random"]] = "blocks"
    share: float = Field(0.15, gt=0, le=0.45)
    test: float | Area = 0.15
    block_km: float | None = Field(None, gt=0)
    gap_km: float = Field(0, ge=0)

    @field_validator("test", mode="before")
    @classmethod
    def _share_or_area(cls, given: Any) -> Any:
        if isinstance(given, int | float) and not 0 < given <= 0.45:
            raise ValueError(f"a share of {given} is not above 0 and at most 0.45")
        return given

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.gap_km and self.split == "random" and not isinstance(self.test, Area):
            raise ValueError("a gap round random pixels would leave none to train on. Use blocks, or a `test` area")
        return self


class Era(Models):
    """The periods from `first` to `last`, mapped by one model: fitted to `labels`, or `trained` by another recipe."""

    first: When | None = None
    last: When | None = None
    features: Several[Name] = Field(min_length=1)
    focal: Several[Annotated[int, Field(ge=3, le=255)]] = ()
    labels: Labels | None = None
    trained: Href | None = None
    samples: int = Field(100_000, ge=100, le=10_000_000)
    match_areas: bool = True
    plots: Plots | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if any(side % 2 == 0 for side in self.focal):
            raise ValueError("`focal` lists the sides of windows centred on a pixel, so each must be odd")
        if getattr(self, "eras", None):
            return self
        if (self.labels is None) == (self.trained is None):
            raise ValueError("give either `labels` to learn from, or the folder of a model that is already `trained`")
        return self


class Classify(Era):
    """Each of the `eras` takes from here the keys that it does not set.

    Pixels of an `ignore`d class count as unlabelled. An `unscored` class is mapped, but left out of the scores.
    `smooth` is true, or the chance that a pixel really changes class in a year.
    """

    features: Several[Name] = ()
    eras: dict[Name, Era] = {}
    step: Word[Step] | None = None
    year_starts: int | None = Field(None, ge=1, le=12)
    min_valid: float = Field(0.5, gt=0, le=1)
    classes: dict[Annotated[int, Field(gt=-(2**24), lt=2**24)], Class] = Field({}, max_length=MOST_CLASSES)
    ignore: Several[str] = ()
    unscored: Several[str] = ()
    validation: Validation = Validation()
    smooth: StrictBool | Annotated[float, Field(gt=0, lt=1)] = False

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("eras"), dict)):
            return given
        shared = {key: value for key, value in given.items() if str(key).lower() in _ERA_KEYS}
        eras = {name: {**shared, **era} if isinstance(era, dict) else era for name, era in given["eras"].items()}
        return {**given, "eras": eras}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.eras or self.features):
            raise ValueError("`features` is missing. List the cube's layers that the model should see")
        if self.eras and (self.first or self.last):
            raise ValueError("with `eras`, `first` and `last` belong to each era")
        names = [plain(kind.name) for kind in self.classes.values()]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"two classes are called '{name}'. To merge them, use `labels.remap`")
        return self
