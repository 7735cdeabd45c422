"""The classify stage: learn vegetation classes from labels, map every period, and assess the map.

What needs vector files, tables or a model's library is imported only when there is such work.
"""

from collections.abc import Sequence
from typing import Any

from covercube.classify.eras import Plan, plan_eras
from covercube.classify.keeping import definition_of, identity, kept
from covercube.classify.legend import Legend
from covercube.classify.mapping import Models, map_classes, probability
from covercube.classify.report import outcome, write_report
from covercube.classify.section import Classify
from covercube.classify.smoothing import YEARLY_CHANGE, map_smoothly
from covercube.core.digest import fingerprint
from covercube.job import Job, Outcome
from covercube.prospect import Prospect
from covercube.store import Draft, Layout, Published


def run(job: Job, section: Classify) -> Outcome:
    """Models are fitted at the first run and kept. Later runs map only new or revised periods."""
    cube = job.open("cube")
    plans = plan_eras(cube, section)
    definition = definition_of(section, plans)
    if not (learned := kept(job, plans, definition)):
        from covercube.classify.learning import learn

        learned = learn(job, cube, section, plans, definition)
    legend, models = learned
    draft = _draft(job, cube, section, plans, legend, definition)
    if section.smooth:
        yearly = YEARLY_CHANGE if section.smooth is True else section.smooth
        computed, notes = map_smoothly(job, cube, draft, models, legend, yearly)
    else:
        computed, notes = map_classes(job, cube, draft, models, legend), {}
    store = job.publish(draft, notes | {"models": {plan.name: classifier.model.id for plan, classifier in models}})
    if not section.smooth:
        (job.output / "probabilities.zarr").remove()
    return outcome(job, store, computed, _metrics(job, store, section, models, legend))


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


def _draft(
    job: Job, cube: Published, section: Classify, plans: Sequence[Plan], legend: Legend, definition: Any
) -> Draft:
    variables = (
        legend.variable("classes", section.classes, definition=definition),
        probability("confidence", "probability of the mapped class"),
    )
    periods = tuple(sorted(period for plan in plans for period in plan.stacks))
    return job.draft("classes", Layout(cube.grid, cube.tiles, periods, variables, simulated=cube.layout.simulated))


def _metrics(job: Job, store: Published, section: Classify, models: Models, legend: Legend) -> dict[str, Any]:
    """Made again only if the map or the plots have changed."""
    plots = [plan.era.plots and identity(plan.era.plots.definition()) for plan, _ in models]
    inputs = fingerprint(store.token(["classes"]), store.notes, legend.names, plots, section.unscored)
    if metrics := job.current_metrics("classify", inputs):
        return metrics
    from covercube.classify.assessment import assess

    return write_report(job, store, assess(job, store, section, models, legend), inputs)
