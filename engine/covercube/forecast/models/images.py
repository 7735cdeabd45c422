"""What the models that predict whole images have in common: validation, calibration and mosaics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.forecast.models import Course, Request
from covercube.forecast.record import Floats
from covercube.learn.tiling import Patches, Predict
from covercube.learn.training import Schedule
from covercube.learn.windows import Windows

_ERRORS_A_BATCH = 1024


@dataclass(frozen=True)
class Lessons:
    """Windows to learn from, and others whose last periods, at least, the network never sees."""

    train: Windows
    validation: Windows

    @staticmethod
    def in_time(course: Course, sites: Sequence[Window], ahead: int, min_valid: float) -> "Lessons":
        """The last third of the training periods validates, which is a quarter of the whole record.

        A training window reaches `ahead` periods past its context, and a validation window the whole horizon.
        """
        context, horizon, periods = course.card.context, course.card.horizon, course.periods
        cut = min(max(periods * 2 // 3, context + ahead), periods - horizon)
        return Lessons(
            course.windows(sites, range(cut), context + ahead, min_valid, 2 / 3),
            course.windows(sites, range(cut - context, periods), context + horizon, min_valid, 1 / 3),
        )


def schedule(course: Course, epochs: int, patience: int) -> Schedule:
    settings = course.section.training
    return Schedule(
        settings.epochs or epochs, settings.patience or patience, seed=course.section.seed, threads=course.threads
    )


def held_out_errors(pairs: Iterable[tuple[Floats, Floats]], seed: int) -> list[Floats]:
    """A sample of the errors in (forecast, truth) pairs of (window, lead, target, y, x), as (lead, case) by target.

    Each counts with both signs, so that a network's bias widens its intervals.
    """
    rng, samples = np.random.default_rng(seed), []
    for forecast, truth in pairs:
        errors = (truth - forecast).transpose(2, 1, 0, 3, 4).reshape(truth.shape[2], truth.shape[1], -1)
        samples.append(errors[..., rng.permutation(np.flatnonzero(np.isfinite(errors).any((0, 1))))[:_ERRORS_A_BATCH]])
    if not samples or not np.isfinite(sample := np.concatenate(samples, -1)).any(-1).all():
        raise nothing_to_validate()
    return list(np.concatenate([sample, -sample], -1))


def nothing_to_validate() -> InputError:
    return InputError(
        "forecast: the validation windows hold too few values. Lower `training.min_valid`, or lengthen the record."
    )


def mosaic(
    request: Request, patches: Patches, predict: Predict, window: Floats, wanted: Callable[[Window], bool], targets: int
) -> Floats:
    """Blend (patch, lead, target, y, x) predictions from a window over the patches' reach, as (target, lead, y, x)."""
    return patches.blend(predict, window, request.window, (request.horizon, targets), wanted=wanted).swapaxes(0, 1)
