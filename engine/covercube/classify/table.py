"""The pixel classifiers, compared on a table of samples."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.classify.models.base import Course, Examples, module
from covercube.classify.settings import Models
from covercube.core.documents import validate
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.core.zones import column
from covercube.learn.accuracy import Accuracy, confusion
from covercube.learn.files import ModelFile
from covercube.learn.splits import split_groups

_VALIDATION_SHARE = 0.15


def compare_classifiers(
    table: Any,
    *,
    features: Sequence[str],
    label: str,
    group: str | Sequence[str],
    model: str | Sequence[str] = ("forest", "lightgbm", "dnn"),
    folds: int = 5,
    **settings: Any,
) -> Any:
    """Cross-validate models on identical folds of a DataFrame, and return a DataFrame with one row a model.

    Samples that agree in the `group` columns, such as a place's longitude and latitude, stay in one fold.
    `settings` are the recipe's: `seed`, `forest`, `lightgbm` and `dnn`. `overall_se` is the standard error over folds.
    """
    models = validate(Models, {"model": model, **settings}, "compare_classifiers", "")
    if "unet" in models.model:
        raise InputError("A U-Net learns from images, not from a table. Use forest, lightgbm or dnn.")
    table = table.rename(columns=str).reset_index(drop=True)
    keys = _columns(table, label) + _columns(table, group)
    if any(key.isna().any() for key in keys):
        raise InputError("Some samples have no label or no group. Fill them in, or drop those rows.")
    values = _values(_columns(table, features))
    (classes, labels), groups = pd.factorize(keys[0], sort=True), table.groupby(keys[1:]).ngroup().to_numpy()
    places = pd.Series(groups).groupby(classes).nunique()
    if len(labels) < 2 or not 2 <= folds <= places.max():
        raise InputError(f"{len(labels)} classes in {groups.max() + 1} groups cannot be scored in {folds} folds.")
    for index in places.index[places < 2]:
        raise InputError(f"The class '{labels[index]}' is too rare to split: it is in one group. Merge or drop it.")
    fold = split_groups(groups, classes, [1 / folds] * folds, models.seed)
    return pd.DataFrame(_scores(Examples(values, classes), groups, fold, models))


def _columns(table: Any, names: str | Sequence[str]) -> list[Any]:
    return [column(table, str(name), "The table") for name in ([names] if isinstance(names, str) else names)]


def _values(columns: Sequence[Any]) -> NDArray[np.float32]:
    for one in (one for one in columns if not pd.api.types.is_numeric_dtype(one)):
        raise InputError(f"The feature '{one.name}' is not numeric. Convert it, or leave it out of `features`.")
    if not columns:
        raise InputError("`features` is empty. List the columns that the models should see.")
    values = np.stack([one.to_numpy(np.float32, na_value=np.nan) for one in columns])
    return np.where(np.isinf(values), np.float32(np.nan), values)


def _scores(samples: Examples, groups: NDArray[Any], fold: NDArray[Any], models: Models) -> Iterator[dict[str, Any]]:
    for kind in dict.fromkeys(models.model):
        started = time.monotonic()
        matrices = [_test(kind, samples, groups, fold == number, models) for number in np.unique(fold)]
        error = np.std([Accuracy(matrix).overall for matrix in matrices], ddof=1) / np.sqrt(len(matrices))
        scores = Accuracy(np.sum(matrices, 0)).scores()
        yield {"model": kind, **scores, "overall_se": error, "seconds": time.monotonic() - started}


def _test(
    kind: str, samples: Examples, groups: NDArray[Any], held: NDArray[np.bool_], models: Models
) -> NDArray[np.int64]:
    """Some of the training groups choose the settings, so the fold that is held out steers nothing."""
    known, classes = np.unique(samples.classes[~held], return_inverse=True)
    parts = split_groups(groups[~held], classes, [1 - _VALIDATION_SHARE, _VALIDATION_SHARE], models.seed)
    if not parts.any():
        raise InputError("There are too few groups to set some aside for validation. Use more folds, or more groups.")
    training, validation = (Examples(samples.values[:, ~held][:, parts == n], classes[parts == n]) for n in (0, 1))
    fitted = module(kind).fit(Course(training, validation, models))
    with tempfile.TemporaryDirectory() as folder:
        model = ModelFile.save(Location(folder), fitted.weights, {"design": fitted.design})
        mapped = known[module(kind).predict(model, samples.values[:, held]).argmax(0)]
    return confusion(mapped, samples.classes[held], samples.classes.max() + 1)
