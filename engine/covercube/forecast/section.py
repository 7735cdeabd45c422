"""The recipe's `forecast` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from covercube.core.settings import Href, Name, Settings, Several, When, Word

Kind = Literal["default", "convlstm", "predrnn", "twin"]
Scenario = Literal["dry", "median", "wet", "observed"]


def _odd(kernel: int) -> int:
    if kernel % 2 == 0:
        raise ValueError(f"a kernel of {kernel} has no centre. Use an odd size, such as {kernel + 1}")
    return kernel


Layers = Annotated[int, Field(ge=1, le=8)]
Filters = Annotated[int, Field(ge=1, le=512)]
Kernel = Annotated[int, Field(ge=1, le=11), AfterValidator(_odd)]


class Network(Settings):
    """The size of a convlstm, predrnn or twin."""

    layers: Layers = 3
    filters: Filters = 64
    kernel: Kernel = 3
    batch_norm: bool = False


class Search(Settings):
    """A random search for the network's size."""

    shorthand = "trials"

    trials: int = Field(8, ge=1, le=100)
    layers: Several[Layers] = Field((1, 3, 5), min_length=1)
    filters: Several[Filters] = Field((32, 64, 128), min_length=1)
    kernel: Several[Kernel] = Field((3, 5, 7), min_length=1)


class Training(Settings):
    """What is left out takes the model's own default."""

    epochs: int | None = Field(None, ge=1)
    patience: int | None = Field(None, ge=1)
    batch: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0)
    min_valid: float = Field(0.1, ge=0, le=1)
    memory_gb: float = Field(2, gt=0)


class Forecast(Settings):
    shorthand = "target"

    target: Several[Name] = Field(min_length=1, max_length=32)
    drivers: Several[Name] = Field((), max_length=32)
    horizon: int = Field(4, ge=1, le=24)
    thresholds: Several[float] | None = Field(None, max_length=16)
    scenarios: Several[Word[Scenario]] = ()
    coarsen: int = Field(1, ge=1, le=100)
    trained: Href | None = None

    model: Word[Kind] = "default"
    context: int = Field(8, ge=1, le=48)
    test_from: When | None = None
    split: Word[Literal["time", "sites"]] = "time"
    sites: int = Field(32, ge=1, le=1000)
    site_size: int = Field(128, ge=8, le=512)
    network: Network = Network()
    search: Search | None = None
    training: Training = Training()
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if twice := [name for name in self.layers if self.layers.count(name) > 1]:
            raise ValueError(f"'{twice[0]}' is named twice among `target` and `drivers`. Name it once")
        if self.scenarios and not self.drivers:
            raise ValueError("`scenarios` say what the drivers will do, so they need `drivers`")
        if self.model == "default" and (stray := self.model_fields_set & {"network", "search"}):
            raise ValueError(f"`{min(stray)}` sizes a convlstm, predrnn or twin. Choose one with `model`")
        if self.model == "twin" and (self.drivers or self.coarsen > 1 or self.split == "sites" or self.search):
            raise ValueError(
                "the twin learns each block of one grid from its images alone, "
                "so it takes no `drivers`, `coarsen`, `search` or `split: sites`"
            )
        if self.model == "twin" and self.site_size % 8:
            raise ValueError(f"the twin's `site_size` must be a multiple of 8, not {self.site_size}")
        return self

    @property
    def layers(self) -> tuple[str, ...]:
        return *self.target, *self.drivers

    @property
    def lessons(self) -> dict[str, Any]:
        """The settings that decide what a model learns, other than its layers and its horizon."""
        applied = {"target", "drivers", "horizon", "thresholds", "scenarios", "coarsen", "trained"}
        return self.definition(without=applied)
