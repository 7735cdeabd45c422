"""The classify stage: learn vegetation classes from labels, map every period, and assess the map.

What needs vector files, tables or a model's library is imported only when there is such work.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from covercube.classify.classifier import Classifier
from covercube.classify.eras import Plan, plan_eras
from covercube.classify.keeping import definition_of, identity, kept
from covercube.classify.legend import Legend, spelling
from covercube.classify.mapping import YEARLY_CHANGE, Models, map_classes, map_smoothly, probability
from covercube.classify.report import files, outcome, write_report
from covercube.classify.section import Classify
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.job import Job, Outcome
from covercube.prospect import Prospect
from covercube.store import Draft, Layout, Published

if TYPE_CHECKING:
    from covercube.classify.labels import Labelling
    from covercube.classify.plots import Survey


def run(job: Job, section: Classify) -> Outcome:
    """Models are fitted at the first run and kept. Later runs map only new or revised periods."""
    cube = job.open("cube")
    plans = plan_eras(cube, section)
    definition = definition_of(section, plans)
    legend, models = kept(job, plans, definition) or _learn(job, cube, section, plans, definition)
    draft = _draft(job, cube, section, plans, legend, definition)
    if section.smooth:
        yearly = YEARLY_CHANGE if section.smooth is True else section.smooth
        computed = map_smoothly(job, cube, draft, models, legend, yearly)
    else:
        computed = map_classes(job, cube, draft, models, legend)
    store = job.publish(draft, {"models": {plan.name: classifier.model.id for plan, classifier in models}})
    if not section.smooth:
        (job.output / "probabilities.zarr").remove()
    return outcome(job, store, computed, _assess(job, cube, store, section, models, legend))


def foresee(prospect: Prospect, section: Classify) -> None:
    """Before the first map, the files of labels and plots are checked too."""
    plans = plan_eras(prospect.cube, section)
    if prospect.find("classes") and not prospect.overwrite:
        return
    from covercube.classify.labels import check_labels
    from covercube.classify.records import read_records

    definition_of(section, plans)
    for plan in plans:
        if plan.era.labels:
            check_labels(plan, plan.era.labels, prospect.cube)
        if plan.era.plots:
            read_records(plan.era.plots, prospect.cube.grid, f"{plan.key}.plots", warn=False)


def _learn(
    job: Job, cube: Published, section: Classify, plans: Sequence[Plan], definition: Any
) -> tuple[Legend, Models]:
    """Every file is read and checked before the first model is fitted."""
    from covercube.classify.fitting import fit_era
    from covercube.classify.truth import publish_labels

    legend, labelled = _read_labels(job, cube, section, plans)
    scored, models = _scored(section, legend), {}
    _surveys(cube, section, plans, legend)
    if labelled:
        learning = {key: value for key, value in definition.items() if key != "smooth"}
        labels = publish_labels(job, cube, section, labelled, legend, learning)
        models = {plan.name: fit_era(job, cube, plan, labels, scored, learning) for plan, _ in labelled}
    models |= {plan.name: Classifier.borrow(plan).copy(plan.folder(job.output)) for plan in plans if plan.era.trained}
    return legend, [(plan, models[plan.name]) for plan in plans]


def _read_labels(
    job: Job, cube: Published, section: Classify, plans: Sequence[Plan]
) -> "tuple[Legend, list[tuple[Plan, Labelling]]]":
    from covercube.classify.labels import read_labels

    labelled = [(plan, read_labels(plan, plan.era.labels, cube, job.runner)) for plan in plans if plan.era.labels]
    given, found = {code: kind.name for code, kind in section.classes.items()}, set[str]()
    known = _borrowed_classes(plans, given)
    for _, labelling in () if section.classes else labelled:
        known, found = {**labelling.codes, **known}, found | labelling.classes(section.ignore)
    if not (legend := Legend.covering(found, known, section.ignore)):
        raise InputError("classify.ignore: it holds every class of the labels.")
    return legend, labelled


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


def _draft(
    job: Job, cube: Published, section: Classify, plans: Sequence[Plan], legend: Legend, definition: Any
) -> Draft:
    variables = (
        legend.variable("classes", section.classes, definition=definition),
        probability("confidence", "probability of the mapped class"),
    )
    periods = tuple(sorted(period for plan in plans for period in plan.stacks))
    return job.draft("classes", Layout(cube.grid, cube.tiles, periods, variables, simulated=cube.layout.simulated))


def _scored(section: Classify, legend: Legend) -> NDArray[np.bool_]:
    left_out = [legend.index(name, "classify.unscored") for name in section.unscored]
    return ~np.isin(np.arange(len(legend)), left_out)


def _surveys(cube: Published, section: Classify, plans: Sequence[Plan], legend: Legend) -> "dict[str, Survey]":
    from covercube.classify.plots import Survey

    surveyed = ((plan, plan.era.plots) for plan in plans if plan.era.plots)
    return {plan.name: Survey.read(plan, plots, cube.grid, legend, section.ignore) for plan, plots in surveyed}


def _assess(
    job: Job, cube: Published, store: Published, section: Classify, models: Models, legend: Legend
) -> dict[str, Any]:
    """The stage's metrics, made again only if the map or the plots have changed."""
    plans = [plan for plan, _ in models]
    plots = [plan.era.plots and identity(plan.era.plots.definition()) for plan in plans]
    inputs = fingerprint(store.token(["classes"]), store.notes, legend.names, plots, section.unscored)
    metrics = None if job.overwrite else job.read_metrics("classify")
    if metrics and metrics["inputs"] == inputs and all(file.exists() for file in files(job, metrics)):
        return metrics
    from covercube.classify.assessment import Assessment

    labels = job.open("labels") if any(plan.era.labels for plan in plans) else None
    learned = {classifier.model.description["labels"] for plan, classifier in models if plan.era.labels}
    if labels and learned != {labels.token(sorted(labels.variables))}:
        raise InputError(f"{labels.location} is left from an --overwrite that did not finish. Run that again.")
    assessment = Assessment(store, labels, legend, _scored(section, legend), job.runner)
    surveys = _surveys(cube, section, plans, legend)
    rows = [
        (table, {"era": plan.name, **row} if plan.name else row)
        for plan, classifier in models
        for table, row in assessment.rows(plan, classifier, surveys.get(plan.name))
    ]
    return write_report(job, store, rows, inputs)
