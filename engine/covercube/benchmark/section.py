"""The recipe's `benchmark` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from covercube.core.settings import Href, Name, Settings, Several, Word

Year = Annotated[int, Field(ge=1800, le=2200)]

_MONTHS = "january february march april may june july august september october november december"
_FIRST_MONTHS = {"djf": 12, "mam": 3, "jja": 6, "son": 9} | {
    name: number for number, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3], str(number))
}


def _first_month(season: Any) -> int:
    if (word := str(season).strip().lower()) not in _FIRST_MONTHS:
        raise ValueError(f"'{season}' is not a season. Use DJF, MAM, JJA or SON, or a month for a monthly cube")
    return _FIRST_MONTHS[word]


def _first_and_last(years: tuple[int, ...]) -> tuple[int, int]:
    if not 1 <= len(years) <= 2 or years[0] > years[-1]:
        raise ValueError(f"{list(years)} is not a range of years. Give the first and the last, such as [1991, 2010]")
    return years[0], years[-1]


Years = Annotated[Several[Year], AfterValidator(_first_and_last)]


class Predictor(Settings):
    """A layer of the cube. One that varies enters at each of `lags` periods before, and as its long-term `mean`."""

    shorthand = "layer"

    layer: Name
    lags: Several[Annotated[int, Field(ge=0, le=120)]] | None = None
    mean: bool = True


class Woody(Settings):
    """`above` defaults to 15 for a layer in percent."""

    shorthand = "layer"

    layer: Name
    above: float | None = None


class Forest(Settings):
    """The paper's random forest. `trees` and `mtry` are tuned unless given."""

    trees: int | None = Field(None, ge=5, le=2000)
    mtry: int | None = Field(None, ge=1)
    select: bool = True
    selection_points: int = Field(5000, ge=100)


class Ratings(Settings):
    """A table of zones rated in `year`. `order` lists the condition classes from best to worst."""

    shorthand = "path"

    path: Href
    id: str | None = None
    management: str | None = None
    condition: str | None = None
    order: Several[str] = ()
    year: Year | None = None


class Benchmark(Settings):
    """`season` is held as its first month."""

    target: Name
    season: Annotated[int, BeforeValidator(_first_month)] = 9
    train: Years | None = None
    score: Years | None = None
    predictors: Annotated[Several[Predictor], Field(max_length=100)] = ()
    rain: Name | None = None
    method: Word[Literal["default", "paper"]] = "default"
    radius_km: float | None = Field(None, gt=0, le=5000)
    land_types: Name | None = None
    fire: Name | None = None
    woody: Woody | None = None
    baseline: Years | None = None
    mean_years: int = Field(5, ge=1, le=50)
    ratings: Ratings | None = None
    points: int = Field(125_000, ge=500, le=2_000_000)
    forest: Forest = Forest()
    seed: int = Field(0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.train and self.score and self.score[0] <= self.train[1] and self.train[0] <= self.score[1]:
            raise ValueError(
                f"`train` {list(self.train)} overlaps `score` {list(self.score)}. A model cannot judge the years "
                f"that it learned from: start `score` at {self.train[1] + 1}, or leave it out"
            )
        if self.forest != Forest() and self.method != "paper":
            raise ValueError("`forest` describes the paper's model, so it needs `method: paper`")
        layers = [predictor.layer for predictor in self.predictors]
        if repeated := [layer for layer in layers if layers.count(layer) > 1]:
            raise ValueError(f"`predictors` lists '{repeated[0]}' twice. Give it once, with all its `lags`")
        return self
