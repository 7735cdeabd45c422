"""Decides which model a run uses: the one that the output holds, one from elsewhere, or a new one."""

from typing import Any

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.forecast.adopt import Adopt, check_applicable, named_model, origin
from covercube.forecast.card import FOLDER, Card, area_of
from covercube.forecast.fit import Fit
from covercube.forecast.history import step_of
from covercube.forecast.section import Forecast
from covercube.forecast.split import check_trainable
from covercube.job import Job
from covercube.learn.files import ModelFile
from covercube.store import Published


def current_model(job: Job, cube: Published, section: Forecast) -> ModelFile:
    """The model is fixed at the first run. With --overwrite, it is trained again only if it is out of date."""
    model = usable_model(job.output, cube, section, job.overwrite)
    if model is None or (job.overwrite and not section.trained and _revised(Card.of(model), cube)):
        return new_model(job, cube, section)
    if model == ModelFile.find(job.output / FOLDER) and Card.of(model).split.area == area_of(cube):
        return model
    job.lease.check()
    return job.runner.map([Adopt(job.output, section, model)], "test sites")[0]


def usable_model(output: Location, cube: Published, section: Forecast, overwrite: bool) -> ModelFile | None:
    """The model to apply, or None if one is to be trained. It goes by the cube's layout alone."""
    held = ModelFile.find(output / FOLDER)
    if section.trained:
        source = named_model(section.trained)
        adopted = held is not None and held.description.get("origin") == origin(source, cube, section)
        model = held if held and adopted else source
        check_applicable(model, cube, section, anew=not adopted)
        return model
    misfit = held and _outdated(held, cube, section)
    if held is None or (misfit and overwrite):
        check_trainable(cube, section)
        return None
    if misfit:
        raise InputError(
            f"The model in {held.folder} does not fit: {misfit}. Undo that change, or fit a new one with "
            "`covercube train`. Earlier issues are kept."
        )
    if not overwrite and Card.of(held).split.area != area_of(cube):
        check_applicable(held, cube, section, anew=True)
    return held


def new_model(job: Job, cube: Published, section: Forecast) -> ModelFile:
    check_trainable(cube, section)
    job.lease.check()
    threads = None if job.runner.scheduler else job.runner.threads
    return job.runner.map([Fit(job.output, section, threads)], "training", gpu=True)[0]


def _outdated(model: ModelFile, cube: Published, section: Forecast) -> str | None:
    """Why an output's own model no longer suits its recipe or its cube."""
    card = Card.of(model)
    if misfit := card.misfit(cube, section):
        return misfit
    before, now = _learning(card.settings), _learning(section.lessons)
    for key in before | now:
        if before.get(key) != now.get(key):
            return f"`forecast.{key}` has changed since it was trained"
    for layer in card.layers:
        if layer.definition not in (None, fingerprint(cube.variable(layer.name).definition)):
            return f"the definition of '{layer.name}' has changed since it was trained"
    return None if "origin" in model.description else card.hindsight(cube)


def _learning(settings: dict[str, Any]) -> dict[str, Any]:
    """How much memory training may use changes nothing that it learns."""
    training = {key: value for key, value in settings.get("training", {}).items() if key != "memory_gb"}
    return {**settings, "training": training}


def _revised(card: Card, cube: Published) -> bool:
    """Whether the values that the model learned from have changed."""
    steps = range(step_of(cube, card.split.trained_until))
    return card.data != cube.token([layer.name for layer in card.layers], steps)
