"""A saved model, applied to the cube."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.eras import Plan
from covercube.classify.features import Stack
from covercube.classify.legend import Legend
from covercube.classify.matching import weighted
from covercube.classify.models.base import is_network, module
from covercube.core.areas import pixel_metres
from covercube.core.errors import InputError
from covercube.core.grid import CHUNK, Window
from covercube.core.location import Location
from covercube.learn.files import ModelFile

_PIXELS_AT_ONCE = 1 << 15
_SCALES = 1.25  # as far as augmentation stretches a patch


@dataclass(frozen=True)
class Classifier:
    """Small and picklable: each process loads the model's files once. A pixel model predicts on `threads`."""

    model: ModelFile
    threads: int = 1

    @staticmethod
    def borrow(plan: Plan) -> "Classifier":
        """The model that the recipe names as `trained`, if it fits the era's features."""
        model, key = ModelFile.find(Location(str(plan.era.trained))), f"{plan.key}.trained"
        if model is None or model.description.get("stage") != "classify":
            raise InputError(f"{key}: {plan.era.trained} holds no classifier. Name an output's models/classify folder.")
        learned, given = (list(map(_feature, features)) for features in (model.description["features"], plan.features))
        if learned != given:
            raise InputError(
                f"{key}: the model was trained on other bands. It needs {_listed(learned, given)}, and "
                f"`features` gives {_listed(given, learned)}. Match their names, units and order, or train anew."
            )
        if model.description["step"] != (step := min(plan.stacks).step):
            raise InputError(f"{key}: the model was trained on {model.description['step']}s, and this maps {step}s.")
        if model.description["model"] == "unet" or model.description["focal"]:
            before, now = model.description["pixel_metres"], pixel_metres(plan.stacks[min(plan.stacks)].grid)
            if not 1 / _SCALES < now / before < _SCALES:
                raise InputError(
                    f"{key}: the model reads patterns in pixels of {before:.3g} m, and these are {now:.3g} m. "
                    "Change `grid.resolution`, or train anew."
                )
        return Classifier(model)

    def copy(self, folder: Location, **notes: Any) -> "Classifier":
        """The same model as the current one of another folder, with these notes added to those of its training."""
        description = {key: value for key, value in self.model.description.items() if key not in ("format", "id")}
        training = description.pop("training") | notes
        return Classifier(ModelFile.save(folder, self.model.weights, description, training))

    @property
    def kind(self) -> str:
        return str(self.model.description["model"])

    @property
    def wants_gpu(self) -> bool:
        return is_network(self.kind)

    @property
    def legend(self) -> Legend:
        """The classes that it can give, in the order of its probabilities."""
        return Legend.of({kind["code"]: kind["name"] for kind in self.model.description["classes"]})

    def chances(
        self, stack: Stack, window: Window, wanted: NDArray[np.bool_] | None = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
        """For the wanted pixels that are seen, some at a time: their flat places and (class, pixel) probabilities."""
        if self.kind == "unet":
            chances, chosen = module("unet").predict_window(self.model, stack, window, wanted)
            yield np.flatnonzero(chosen), chances
            return
        for cell in window.split(CHUNK):
            part = None if wanted is None else wanted[cell.inside(window)]
            values, chosen = stack.pixels(cell, self.model.description["focal"], part)
            rows, cols = np.nonzero(chosen)
            places = (rows + cell.row - window.row) * window.width + cols + cell.col - window.col
            slices = [slice(first, first + _PIXELS_AT_ONCE) for first in range(0, len(places), _PIXELS_AT_ONCE)]
            with ThreadPoolExecutor(self.threads) as pool:
                found = pool.map(self._predict, [values[:, some] for some in slices])
                yield from zip((places[some] for some in slices), found, strict=True)

    def _predict(self, values: NDArray[np.float32]) -> NDArray[Any]:
        chances, weights = module(self.kind).predict(self.model, values), self.model.description.get("class_weights")
        return weighted(chances, np.array(weights, np.float32)) if weights else np.asarray(chances)

    def classify(
        self, stack: Stack, window: Window, legend: Legend, wanted: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
        """Each pixel's index in the legend and the probability of that class: -1 and NaN where there is none."""
        classes, confidence = np.full(window.size, -1, np.int16), np.full(window.size, np.nan, np.float32)
        indices = legend.indices(np.array(self.legend.codes))
        for places, chances in self.chances(stack, window, wanted):
            best = chances.argmax(0)
            classes[places], confidence[places] = indices[best], np.take_along_axis(chances, best[None], 0)[0]
        return classes.reshape(window.shape), confidence.reshape(window.shape)


def _feature(feature: dict[str, Any]) -> str:
    return f"{feature['name']} ({feature['units']})" if feature["units"] else str(feature["name"])


def _listed(names: list[str], others: list[str]) -> str:
    """A long list is shown from where it parts from the other."""
    same = next((n for n, pair in enumerate(zip(names, others, strict=False)) if pair[0] != pair[1]), len(names))
    first = max(0, min(same, len(others), len(names) - 8))
    return "..., " * (first > 0) + ", ".join(names[first : first + 8]) + ", ..." * (first + 8 < len(names))
