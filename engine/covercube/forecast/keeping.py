"""Decides which model a run uses: the one that the output holds, one from elsewhere, or a new one."""

from collections.abc import Mapping
from dataclasses import dataclass

from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.forecast.card import Card
from covercube.forecast.fit import FOLDER, Fit
from covercube.forecast.section import Forecast
from covercube.forecast.split import area_of, draw_sites, step_of, training_periods
from covercube.job import Job
from covercube.learn.files import ModelFile
from covercube.store import Published


def current_model(job: Job, cube: Published, section: Forecast) -> ModelFile:
    """The model is fixed at the first run. With --overwrite, it is trained again only if it is out of date."""
    held = ModelFile.find(job.output / FOLDER)
    if section.trained:
        return _adopted(job, cube, section, _named(section.trained), held)
    if held is None:
        return new_model(job, cube, section)
    card = Card.of(held)
    misfit = card.misfit(cube, section) or _changed_setting(card, section)
    if job.overwrite and (misfit or card.data != _training_data(cube, card)):
        return new_model(job, cube, section)
    if misfit:
        raise InputError(
            f"The model in {held.folder} does not fit: {misfit}. Undo that change, or fit a new one with "
            "`covercube train`."
        )
    return held if card.split.area == area_of(cube) else _adopted(job, cube, section, held, None)


def new_model(job: Job, cube: Published, section: Forecast) -> ModelFile:
    training_periods(cube, section)  # refuses a short history before any worker starts
    job.lease.check()
    threads = None if job.runner.scheduler else job.runner.threads
    return job.runner.map([Fit(job.output, section, threads)], "training", gpu=True)[0]


def _changed_setting(card: Card, section: Forecast) -> str | None:
    lessons = section.lessons
    changed = [key for key in {**card.settings, **lessons} if card.settings.get(key) != lessons.get(key)]
    return f"`forecast.{changed[0]}` has changed since it was trained" if changed else None


def _training_data(cube: Published, card: Card) -> str:
    return cube.token([layer.name for layer in card.layers], range(step_of(cube, card.split.trained_until)))


def _named(href: str) -> ModelFile:
    """From another recipe's output, its models/forecast, or one model's file in that."""
    folder, _, name = href.rstrip("/").rpartition("/")
    if name.endswith((".json", ".safetensors")) and name != "current.json" and Location(href).exists():
        return ModelFile(Location(folder), name.rpartition(".")[0])
    place = Location(folder if name == "current.json" else href)
    if model := ModelFile.find(place / FOLDER) or ModelFile.find(place):
        return model
    raise InputError(f"forecast.trained: there is no model at {href}. Name an output where `covercube train` ran.")


def _adopted(job: Job, cube: Published, section: Forecast, source: ModelFile, held: ModelFile | None) -> ModelFile:
    """A copy of the model in this output, with test sites in this area."""
    card = Card.of(source)
    misfit = card.misfit(cube, section)
    if card.model == "twin" and (card.split.area != area_of(cube) or section.coarsen > 1):
        misfit = "a twin knows only the blocks of the grid that it was trained on"
    if section.test_from and section.test_from.start < card.split.trained_until:
        misfit = f"it was trained on periods up to {card.split.trained_until}, which is after `test_from`"
    if len(cube.periods) < _history(card):
        misfit = f"it needs a history of {_history(card)} {card.step}s, and the cube has {len(cube.periods)}"
    if misfit:
        raise InputError(f"The model in {source.folder} cannot be applied: {misfit}. Train one for this recipe.")
    origin = {"model": source.id, "area": area_of(cube), "settings": section.lessons}
    if held is not None and held.description.get("origin") == origin:
        return held
    return job.runner.map([_Adopt(job.output, section, source, origin)], "test sites")[0]


def _history(card: Card) -> int:
    return 2 * card.per_year if card.model == "default" else card.context


@dataclass(frozen=True)
class _Adopt:
    output: Location
    section: Forecast
    source: ModelFile
    origin: Mapping[str, object]

    def __call__(self) -> ModelFile:
        cube, card = Published.open(self.output / "cube.zarr"), Card.of(self.source)
        test_from = self.section.test_from.start if self.section.test_from else card.split.trained_until
        test_from = max(test_from, cube.periods[_history(card) - 1].end)
        changes: dict[str, object] = {"area": area_of(cube), "test_from": test_from}
        if card.model != "twin":
            sites, sampled = draw_sites(cube, self.section, step_of(cube, test_from))
            changes |= {"train": (), "validation": (), "test": sites, "sampled": sampled}
        description = card.model_copy(update={"split": card.split.model_copy(update=changes)}).model_dump(mode="json")
        training = self.source.description["training"]
        return ModelFile.save(
            self.output / FOLDER, self.source.weights, {**description, "origin": self.origin}, training
        )
