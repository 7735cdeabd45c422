"""What a map was made from, so that it is extended only in the same way."""

from collections.abc import Sequence
from typing import Any

import fsspec
import numpy as np

from covercube.classify.classifier import Classifier
from covercube.classify.eras import Plan
from covercube.classify.legend import Legend
from covercube.classify.mapping import Models
from covercube.classify.section import Classify, Era
from covercube.core.digest import checksum, fingerprint
from covercube.core.errors import InputError
from covercube.job import Job
from covercube.learn.files import ModelFile

_STAMPED_BYTES = 1 << 25


def definition_of(section: Classify, plans: Sequence[Plan]) -> dict[str, Any]:
    """What the map's values mean. Colours, plots and the periods that an era reaches may change under it."""
    eras = {plan.name: _era_definition(plan) for plan in plans}
    shared = section.definition(without={*Era.model_fields, "eras", "classes", "unscored"})
    names = {str(code): kind.name for code, kind in section.classes.items()}
    return {**identity(shared), "classes": names, "seed": section.seed, **eras.get("", {"eras": eras})}


def _era_definition(plan: Plan) -> dict[str, Any]:
    fields = plan.era.definition(without={*Classify.model_fields.keys() - Era.model_fields, "first", "last", "plots"})
    trained = {"trained": Classifier.borrow(plan).model.id} if plan.era.trained else {}
    layers = [array.variable.definition for array in plan.stacks[min(plan.stacks)].arrays]
    return {**identity(fields), "features": fingerprint(plan.features, layers), **trained}


def kept(job: Job, plans: Sequence[Plan], definition: Any) -> tuple[Legend, Models] | None:
    """The legend and the models of the published map, if it is to be extended."""
    store = None if job.overwrite else job.find("classes")
    if store is None:
        return None
    variable = store.variable("classes")
    for key in {**definition, **variable.definition}:
        if fingerprint(definition.get(key)) != fingerprint(variable.definition.get(key)):
            raise InputError(
                f"{store.location} was mapped with other settings or files: `classify.{key}` has changed. "
                "Undo that change, choose another `output`, or map again with `covercube classify --overwrite`."
            )
    files = [ModelFile(plan.folder(job.output), store.notes["models"][plan.name]) for plan in plans]
    return Legend.of(variable.classes), list(zip(plans, map(Classifier, files), strict=True))


def identity(settings: Any) -> Any:
    """A definition with each file named by its contents, so that it survives a move but not an edit."""
    if not isinstance(settings, dict):
        return settings
    files = {key for key in ("path", "weights") if isinstance(settings.get(key), str) and "/" in settings[key]}
    return {key: _stamp(value) if key in files else identity(value) for key, value in settings.items()}


def _stamp(href: str) -> str:
    """A digest of a file's size and of both its ends, which for most files is all of it."""
    parts: list[object] = []
    for name in (href, f"{href[:-4]}.dbf") if href.endswith(".shp") else (href,):
        try:
            with fsspec.open(name, expand=False) as file:
                head, size = file.read(_STAMPED_BYTES), file.seek(0, 2)
                file.seek(max(len(head), size - _STAMPED_BYTES))
                parts += size, checksum(np.frombuffer(head + file.read(), np.uint8))
        except (FileNotFoundError, IsADirectoryError):
            raise InputError(
                f"classify: there is no file {name}. Relative paths start at the recipe's folder."
            ) from None
    return fingerprint(parts)
