"""Applies a model that was trained elsewhere. The output gets a copy of it, with test sites in its own area."""

from dataclasses import dataclass
from typing import Any

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.forecast.card import FOLDER, Card, area_of
from covercube.forecast.history import step_of
from covercube.forecast.section import Forecast
from covercube.forecast.split import draw_sites
from covercube.learn.files import ModelFile
from covercube.store import Published


def named_model(href: str) -> ModelFile:
    """From another recipe's output, its models/forecast, or one model's file in that."""
    folder, _, name = href.rstrip("/").rpartition("/")
    if name.endswith((".json", ".safetensors")) and name != "current.json" and Location(href).exists():
        return ModelFile(Location(folder), name.rpartition(".")[0])
    place = Location(folder if name == "current.json" else href)
    if model := ModelFile.find(place / FOLDER) or ModelFile.find(place):
        return model
    raise InputError(f"forecast.trained: there is no model at {href}. Name an output where `covercube train` ran.")


def origin(source: ModelFile, cube: Published, section: Forecast) -> dict[str, Any]:
    """What a copy records, so that it is made once."""
    return {"model": source.id, "area": area_of(cube), "settings": section.lessons}


def check_applicable(model: ModelFile, cube: Published, section: Forecast, *, anew: bool) -> None:
    card = Card.of(model)
    misfit = card.misfit(cube, section) or (card.hindsight(cube) if anew else None)
    if card.model == "twin" and (card.split.area != area_of(cube) or section.coarsen > 1):
        misfit = "a twin knows only the blocks of the grid that it was trained on"
    if section.test_from and section.test_from.start < card.split.trained_until:
        misfit = f"it was trained on periods up to {card.split.trained_until}, which is after `test_from`"
    if len(cube.periods) < _history(card):
        misfit = f"it needs a history of {_history(card)} {card.step}s, and the cube has {len(cube.periods)}"
    if misfit:
        raise InputError(f"The model in {model.folder} cannot be applied: {misfit}. Train one for this recipe.")


@dataclass(frozen=True)
class Adopt:
    """The task that saves the copy."""

    output: Location
    section: Forecast
    source: ModelFile

    def __call__(self) -> ModelFile:
        cube, card = Published.open(self.output / "cube.zarr"), Card.of(self.source)
        test_from = self.section.test_from.start if self.section.test_from else card.split.trained_until
        test_from = max(test_from, cube.periods[_history(card) - 1].end)
        description = card.model_dump(mode="json") | {"origin": origin(self.source, cube, self.section)}
        description["split"] |= {"area": area_of(cube), "test_from": test_from.isoformat()}
        if card.model != "twin":
            sites, sampled = draw_sites(cube, self.section, step_of(cube, test_from))
            description["split"] |= {"train": (), "validation": (), "test": sites, "sampled": sampled}
        for layer in (*description["targets"], *description["drivers"]):
            layer["definition"] = fingerprint(cube.variable(layer["name"]).definition)
        training = self.source.description["training"]
        return ModelFile.save(self.output / FOLDER, self.source.weights, description, training)


def _history(card: Card) -> int:
    return 2 * card.per_year if card.model == "default" else card.context
