"""The settings of each classifier."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from covercube.core.settings import Href, Settings, Several, Word

Kind = Literal["forest", "lightgbm", "dnn", "unet"]
Augmentation = Literal["flip", "turn", "affine", "perspective", "noise", "blur", "sharpen"]

Count = Annotated[int, Field(ge=1, le=100_000)]
Rate = Annotated[float, Field(gt=0, le=1)]


class Forest(Settings):
    """Every pair of `trees` and `depth` is tried on the validation pixels."""

    trees: Several[Count] = Field((50, 100), min_length=1)
    depth: Several[Count] = Field((10, 20, 30), min_length=1)
    balanced: bool = True


class LightGbm(Settings):
    """Without `min_leaf`, a leaf holds a hundredth of the samples, or 100 if that is fewer."""

    rounds: Count = 500
    rate: Rate = 0.05
    leaves: int = Field(64, ge=2, le=100_000)
    min_leaf: Count | None = None
    feature_share: Rate = 0.8
    sample_share: Rate = 0.8
    l1: float = Field(0.2, ge=0)
    l2: float = Field(0.2, ge=0)


class Dnn(Settings):
    layers: Several[Annotated[int, Field(ge=1, le=8192)]] = Field((512, 256, 128, 64, 32, 16, 16), min_length=1)
    epochs: Count = 20
    batch: int = Field(256, ge=4, le=100_000)
    rate: Rate = 0.001
    dropout: float = Field(0.5, ge=0, lt=1)
    plateau: Count = 3


class UNet(Settings):
    """`encoder` is a timm model's name, and `weights` may be a file of its weights.

    The network learns from `batches` of patches an epoch, and maps windows that overlap by `overlap` pixels.
    """

    encoder: str = "resnet50"
    weights: Annotated[Word[Literal["imagenet", "none"]] | Href, Field(union_mode="left_to_right")] = "imagenet"
    depth: int = Field(4, ge=2, le=5)
    patch: int = Field(64, ge=16, le=512)
    batch: int = Field(8, ge=2, le=1024)
    batches: Count | None = None
    epochs: Count = 20
    rate: Rate = 0.001
    decay: Rate = 0.85
    plateau: Count = 10
    dice: float = Field(1.0, ge=0)
    augment: Several[Word[Augmentation]] = get_args(Augmentation)
    window: int = Field(128, ge=16, le=1024)
    overlap: int = Field(16, ge=0)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.patch % 2**self.depth or self.window % 2**self.depth:
            raise ValueError(f"`patch` and `window` must be multiples of {2**self.depth} at a depth of {self.depth}")
        if self.overlap > self.window // 2:
            raise ValueError(f"`overlap` can be at most half of the `window`, which is {self.window} pixels")
        return self


class Models(Settings):
    """The models to compare, and the settings of each."""

    model: Several[Word[Kind]] = Field(("forest",), min_length=1)
    forest: Forest = Forest()
    lightgbm: LightGbm = LightGbm()
    dnn: Dnn = Dnn()
    unet: UNet = UNet()
    seed: int = Field(0, ge=0, lt=2**31)
