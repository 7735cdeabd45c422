"""The U-Net and how it learns. It needs only torch, NumPy and segmentation-models-pytorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import segmentation_models_pytorch as smp
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from covercube.classify.models.augment import augment
from covercube.learn.training import Arrays, Batch, Lesson, Schedule, feed

if TYPE_CHECKING:
    from covercube.classify.settings import UNet

Labelled = tuple[NDArray[np.float32], NDArray[np.int16]]
"""(band, y, x) standardised bands, and (y, x) classes with -1 where there is none."""

_DECODER = (256, 128, 64, 32, 16)
_FOCAL_POWER = 2
_BLOCKS_AT_ONCE = 16
_PATCHES_A_READ = 8
_FEWEST_BATCHES = 75
# Without these instructions a CPU only imitates bfloat16, which is slower than float32.
_NATIVE_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


class Segmenter(nn.Module):
    """(patch, band, y, x) standardised bands to (patch, class, y, x) logits."""

    def __init__(self, design: Mapping[str, Any], weights: str | None = None) -> None:
        """`weights` is "imagenet", the path of a timm encoder's file, or None for random ones."""
        super().__init__()
        source = {} if weights in (None, "imagenet") else {"pretrained_cfg_overlay": {"file": weights}}
        self.unet = smp.Unet(
            f"tu-{design['encoder']}",
            design["depth"],
            True if weights else None,
            decoder_channels=_DECODER[-design["depth"] :],
            in_channels=design["bands"],
            classes=design["outputs"],
            **source,
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=_NATIVE_BFLOAT16):
            logits: Tensor = self.unet(images)
        return logits.float()


def dice_focal(logits: Tensor, labels: Tensor, dice_weight: float = 1.0) -> Tensor:
    """Focal loss, plus 1 less the mean Dice score of the classes in the batch. A label of -1 is left out."""
    classes = torch.arange(logits.shape[1], device=logits.device)[:, None, None]
    truth, known = (labels[:, None] == classes).float(), (labels[:, None] >= 0).float()
    logs = logits.log_softmax(1)
    chances = logs.exp() * known
    focal = -(truth * (1 - chances) ** _FOCAL_POWER * logs).sum() / known.sum().clamp(min=1)
    overlap, true, mapped = (values.sum((0, 2, 3)) for values in (chances * truth, truth, chances))
    misses = (1 - 2 * overlap / (true + mapped).clamp(min=1e-6)) * (true > 0)
    return focal + dice_weight * misses.sum() / (true > 0).sum().clamp(min=1)


@dataclass(frozen=True)
class Blocks:
    """The labelled imagery, in blocks that each fit in memory.

    `read` gives a block's bands and training labels, with a margin of one patch all round. `labelled` counts each
    block's training pixels, margin left out.
    """

    read: Callable[[int], Labelled]
    labelled: NDArray[np.int64]


def lesson(
    design: Mapping[str, Any], settings: "UNet", blocks: Blocks, validation: Sequence[Arrays], seed: int
) -> tuple[Lesson[Segmenter], Schedule]:
    """`validation` holds batches of `images` and `labels`. The score is the share of those labels that is missed."""
    covering = int(blocks.labelled.sum()) // (settings.patch**2 * settings.batch)
    count = settings.batch * (settings.batches or max(_FEWEST_BATCHES, covering))

    def loss(network: Segmenter, batch: Batch) -> Tensor:
        images, labels = augment(batch["images"], batch["labels"], settings.augment)
        return dice_focal(network(images), labels, settings.dice)

    def validate(network: Segmenter) -> float:
        right = sum((network(b["images"]).argmax(1) == b["labels"]).sum().item() for b in feed(validation, network))
        return float(1 - right / sum((batch["labels"] >= 0).sum() for batch in validation))

    return Lesson(
        partial(Segmenter, design, None if settings.weights == "none" else settings.weights),
        partial(torch.optim.Adam, lr=settings.rate, fused=True),
        lambda _, rng: _batches(blocks, count, settings.patch, settings.batch, rng),
        loss,
        validate,
    ), Schedule(settings.epochs, plateau=settings.plateau, plateau_factor=0.1, decay=settings.decay, seed=seed)


def _batches(blocks: Blocks, count: int, side: int, batch: int, rng: np.random.Generator) -> Iterator[Arrays]:
    """About `count` patches, each placed at random over a training pixel. A few blocks are in memory at a time."""
    reads = rng.multinomial(-(-count // _PATCHES_A_READ), blocks.labelled / blocks.labelled.sum())
    order = rng.permutation(np.flatnonzero(reads))
    for group in np.array_split(order, -(-len(order) // _BLOCKS_AT_ONCE)):
        cuts = (_cut(blocks.read(index), int(reads[index]) * _PATCHES_A_READ, side, rng) for index in group.tolist())
        patches = list(chain.from_iterable(cuts))
        for chosen in np.array_split(rng.permutation(len(patches)), -(-len(patches) // batch)):
            images, labels = zip(*(patches[index] for index in chosen), strict=True)
            yield {"images": np.stack(images), "labels": np.stack(labels)}


def _cut(block: Labelled, count: int, side: int, rng: np.random.Generator) -> Iterator[Labelled]:
    image, labels = block
    anchors = rng.choice(np.argwhere(labels[side:-side, side:-side] >= 0), count)
    for row, col in anchors + rng.integers(side // 4, side - side // 4, (count, 2)):
        yield image[:, row : row + side, col : col + side], labels[row : row + side, col : col + side]
