"""The report stage. Templates, tables and pixels are touched only when something has changed."""

from importlib.metadata import version

from covercube.access.stores import current_stores
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.job import Job, Outcome, work_done
from covercube.prospect import Prospect
from covercube.report.section import Report
from covercube.report.subject import Subject
from covercube.report.words import count

_STORES = {"forecast": "forecast", "benchmark": "benchmark", "classify": "classes", "change": "change"}


def foresee(prospect: Prospect, section: Report) -> None:
    Subject.of({"cube": prospect.cube}, section, None, {})


def run(job: Job, section: Report) -> Outcome:
    """Write report/index.html, and a dated file for each group of zones."""
    stores, folder = current_stores(job), job.output / "report"
    metrics = {stage: job.read_metrics(stage) or {} if store in stores else {} for stage, store in _STORES.items()}
    if job.zones and not (zones := job.read_metrics("zones")):
        raise InputError(f"{job.output} has no tables of its zones. Run the zones stage first.")
    subject = Subject.of(stores, section, job.zones, metrics["change"])
    manifests = [store.manifest for store in stores.values()]
    inputs = fingerprint(
        manifests, metrics, job.zones and zones, section.definition(), job.recipe, version("covercube")
    )
    made, before = job.read_metrics("report") or {}, job.runner.counts["tasks"]
    if job.overwrite or made.get("inputs") != inputs or not set(made["files"]) <= set(folder.files()):
        from covercube.report.build import build

        job.withdraw_metrics("report")
        made = {"inputs": inputs, "simulated": subject.simulated, "files": build(job, subject, section.title, metrics)}
        job.write_metrics("report", made)
    computed = job.runner.counts["tasks"] - before
    properties = sum(name.startswith("properties/") for name in made["files"])
    notes = [
        *(["simulated data"] if subject.simulated else []),
        *([f"{count(properties, 'property file')} in report/properties"] if properties else []),
        work_done(computed),
    ]
    return Outcome("report", "; ".join(notes), computed, files=(folder / "index.html",))
