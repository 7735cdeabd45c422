"""The U-Net on the cube: its patches for training, and its blended predictions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import timm
from numpy.typing import NDArray

from covercube.classify.features import Stack
from covercube.classify.models.base import Course, Fitted, scaled, scaling
from covercube.classify.models.segmenter import Blocks, Labelled, Segmenter, lesson
from covercube.classify.parts import TRAIN, VALIDATION
from covercube.classify.settings import UNet
from covercube.core.errors import CovercubeError, InputError
from covercube.core.grid import Window
from covercube.learn.files import ModelFile
from covercube.learn.inference import load_network, predicting, to_array
from covercube.learn.tiling import Patches
from covercube.learn.training import Arrays, train

if TYPE_CHECKING:
    from covercube.classify.samples import Cell

_CACHED_BYTES = 1 << 29
_VALIDATION_BYTES = 1 << 27
_CHECKPOINT_SECONDS = 120  # with its optimiser, a ResNet-50 U-Net is half a gigabyte


def fit(course: Course, cells: Sequence["Cell"], classes: NDArray[np.intp]) -> Fitted:
    """`classes` are the legend's indices that the network learns. The sampled pixels give only the bands' scaling."""
    settings, seed, bands = course.settings.unet, course.settings.seed, len(cells[0].stack.read(Window(0, 0, 1, 1))[0])
    if not timm.is_model(settings.encoder):
        raise InputError(f"classify.unet.encoder: timm has no model '{settings.encoder}'. Try resnet50 or resnet18.")
    design = settings.model_dump(include={"encoder", "depth", "window", "overlap"})
    design |= {"bands": bands, "outputs": len(classes), **scaling(course.training.values[:bands])}
    outputs = np.full(cells[0].counts.shape[1] + 1, -1, np.int16)
    outputs[classes] = np.arange(len(classes))

    def read(cell: "Cell", window: Window, part: int) -> Labelled:
        kinds, parts = cell.truth.read(window)
        return scaled(cell.stack.read(window)[0], design), np.where(parts == part, outputs[kinds], np.int16(-1))

    @lru_cache(max(1, _CACHED_BYTES // (4 * bands * cells[0].window.pad(settings.patch).size)))
    def block(index: int) -> Labelled:
        return read(cells[index], cells[index].window.pad(settings.patch), TRAIN)

    def validation() -> Iterator[Arrays]:
        holding, held = [cell for cell in cells if cell.counts[VALIDATION, classes].any()], 0
        for cell in (holding[index] for index in np.random.default_rng(seed).permutation(len(holding))):
            windows = list(cell.window.cells(settings.window, settings.window))
            image, labels = read(cell, reach := cell.window.pad(settings.window), VALIDATION)
            cuts = [window.inside(reach) for window in windows if (labels[window.inside(reach)] >= 0).any()]
            yield {"images": np.stack([image[cut] for cut in cuts]), "labels": np.stack([labels[cut] for cut in cuts])}
            if (held := held + 4 * bands * len(cuts) * settings.window**2) > _VALIDATION_BYTES:
                return

    blocks = Blocks(block, np.array([cell.counts[TRAIN].sum() for cell in cells]))
    plan, schedule = lesson(design, settings, blocks, list(validation()), seed)
    plan = replace(plan, network=partial(_start, plan.network, settings))
    schedule = replace(schedule, threads=course.threads, checkpoint_seconds=_CHECKPOINT_SECONDS)
    trained = train(plan, schedule, course.checkpoint)
    return Fitted(trained.weights, design, trained.summary)


def _start(build: Callable[[], Segmenter], settings: UNet) -> Segmenter:
    try:
        return build()
    except Exception as error:  # timm, the hub's client and safetensors share no narrower class
        raise CovercubeError(
            f"The encoder '{settings.encoder}' could not be built with the weights '{settings.weights}': {error} "
            "Without the model hub, set `classify.unet.weights` to a file of the encoder's weights, or to none."
        ) from None


def predict_window(
    model: ModelFile, stack: Stack, window: Window, wanted: NDArray[np.bool_] | None = None
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The (class, pixel) probabilities of the wanted pixels that are seen, and a mask of which those are."""
    design, network = model.description["design"], load_network(model, _saved)
    patches = Patches(stack.grid.shape, design["window"], design["overlap"])
    values, seen = stack.read(reach := patches.reach(window))
    chosen = seen[window.inside(reach)] & (True if wanted is None else wanted)
    with predicting(network) as tensor:
        chances = patches.blend(
            lambda images, _: to_array(network(tensor(images)).softmax(1)),
            scaled(values, design),
            window,
            (design["outputs"],),
            batch=64 if next(network.parameters()).is_cuda else 4,
            wanted=lambda patch: bool(chosen[(patch & window).inside(window)].any()),
        )
    return np.compress(chosen.ravel(), chances.reshape(len(chances), -1), axis=1), chosen


def _saved(description: Mapping[str, Any]) -> Segmenter:
    return Segmenter(description["design"])
