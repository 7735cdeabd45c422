"""The first run's work: read the labels, settle the legend, and fit or borrow each era's model."""

from collections.abc import Sequence
from typing import Any

from covercube.classify.classifier import Classifier
from covercube.classify.eras import Plan
from covercube.classify.fitting import fit_era
from covercube.classify.labels import Labelling, read_labels
from covercube.classify.legend import Legend
from covercube.classify.mapping import Models
from covercube.classify.plots import Survey
from covercube.classify.section import Classify
from covercube.classify.truth import publish_labels
from covercube.core.errors import InputError
from covercube.core.spelling import spelling
from covercube.job import Job
from covercube.store import Published


def learn(
    job: Job, cube: Published, section: Classify, plans: Sequence[Plan], definition: dict[str, Any]
) -> tuple[Legend, Models]:
    """Every file is read and checked before the first model is fitted."""
    labelled = [(plan, read_labels(plan, plan.era.labels, cube, job.runner)) for plan in plans if plan.era.labels]
    legend = _legend(section, plans, [labelling for _, labelling in labelled])
    scored, models = legend.scored(section.unscored), {}
    for plan in plans:
        if plan.era.plots:
            Survey.read(plan, plan.era.plots, cube.grid, legend, section.ignore, warn=False)
    if labelled:
        learning = {key: value for key, value in definition.items() if key != "smooth"}
        labels = publish_labels(job, cube, section, labelled, legend, learning)
        models = {plan.name: fit_era(job, cube, plan, labels, scored, learning) for plan, _ in labelled}
    models |= {plan.name: Classifier.borrow(plan).copy(plan.folder(job.output)) for plan in plans if plan.era.trained}
    return legend, [(plan, models[plan.name]) for plan in plans]


def _legend(section: Classify, plans: Sequence[Plan], labellings: Sequence[Labelling]) -> Legend:
    known, found = _borrowed_classes(plans, {code: kind.name for code, kind in section.classes.items()}), set[str]()
    for labelling in () if section.classes else labellings:
        known, found = {**labelling.codes, **known}, found | labelling.classes(section.ignore)
    if not (legend := Legend.covering(found, known, section.ignore)):
        raise InputError("classify.ignore: it holds every class of the labels.")
    return legend


def _borrowed_classes(plans: Sequence[Plan], given: dict[int, str]) -> dict[int, str]:
    """A trained model keeps its codes. The recipe may rename one, but no two may mean different things by it."""
    borrowed = dict[int, str]()
    for plan in (plan for plan in plans if plan.era.trained):
        own = Classifier.borrow(plan).legend
        for code, name in zip(own.codes, own.names, strict=True):
            others = [(c, n) for c, n in borrowed.items() if (c == code) != (spelling(n) == spelling(name))]
            others += [(c, n) for c, n in given.items() if c != code and spelling(n) == spelling(name)]
            if others:
                raise InputError(
                    f"{plan.key}.trained: the model has {code} for '{name}', and the map has {others[0][0]} for "
                    f"'{others[0][1]}'. Give every model and recipe the same `classes`."
                )
            borrowed[code] = name
    return borrowed | given
