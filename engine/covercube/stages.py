"""The order of the stages, and a run through them. What a stage needs is imported only when it is reached."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from covercube.core.errors import InputError

if TYPE_CHECKING:
    from covercube.job import Outcome
    from covercube.recipe import Recipe
    from covercube.store import Layout

STAGES = ("cube", "forecast", "benchmark", "classify", "change", "zones", "report")
_SUMMARIES = ("zones", "report")  # they read every stage before them
_READING_ZONES = {"benchmark", "change", "zones"}


def run(
    recipe: "Recipe",
    command: str | None,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    on_finish: Callable[["Outcome"], None] | None = None,
) -> "dict[str, Outcome]":
    """One command after the stages that it reads from or, without a command, every stage."""
    from covercube.access.stac import update_catalog
    from covercube.core.location import Location
    from covercube.job import Job
    from covercube.running import running

    steps, output, outcomes = _steps(recipe, command), Location(recipe.output), {}
    replaced = [step for step in steps if overwrite and command in (None, step)]
    foresee = _foresight(recipe, steps, replaced)
    with running(output, command or "run", scheduler, workers) as (lease, runner):
        for step in steps:
            job = Job(output, runner, lease, recipe.record, recipe.zones, step in replaced, _left_behind(recipe))
            function = getattr(_module(step), "train" if step == "train" else "run")
            outcomes[step] = function(job, recipe, foresee) if step == "cube" else function(job, _section(recipe, step))
            if outcomes[step].computed or step == steps[-1]:
                lease.check()
                update_catalog(output)
            if on_finish:
                on_finish(outcomes[step])
    return outcomes


def plan(recipe: "Recipe", overwrite: bool) -> "Outcome":
    from covercube.core.location import Location
    from covercube.cube.survey import survey

    steps = _steps(recipe, None)
    return survey(recipe, Location(recipe.output), overwrite, _foresight(recipe, steps, steps if overwrite else ()))


def _steps(recipe: "Recipe", command: str | None) -> list[str]:
    present = [stage for stage in STAGES if stage == "cube" or getattr(recipe, stage) is not None]
    if command is None:
        return present
    if _stage(command) not in present:
        raise InputError(f"The recipe has no `{_stage(command)}` section. Add one; docs/recipe.md lists its keys.")
    if command in _SUMMARIES:
        return present[: present.index(command) + 1]
    return list(dict.fromkeys(["cube", *["classify"] * (command == "change" and _classified(recipe)), command]))


def _foresight(recipe: "Recipe", steps: Sequence[str], replaced: Sequence[str]) -> "Callable[[Layout], None]":
    """Refuses at once what needs no search of an archive. The cube stage calls the result, with its planned layout."""
    recipe.check_names(map(_stage, steps))
    if recipe.zones and _READING_ZONES.intersection(steps):
        recipe.zones.polygons  # noqa: B018
    later = [step for step in steps[1:] if not (step == "change" and _classified(recipe))]
    return partial(_foresee, recipe, later, replaced)


def _foresee(recipe: "Recipe", steps: Sequence[str], replaced: Sequence[str], layout: "Layout") -> None:
    from covercube.core.location import Location
    from covercube.prospect import Prospect
    from covercube.store import Published

    output = Location(recipe.output)
    cube = Published(output / "cube.zarr", layout, {}, {})
    for step in steps:
        prospect = Prospect(cube, output, recipe.zones, step in replaced or step == "train")
        _module(step).foresee(prospect, _section(recipe, step))


def _left_behind(recipe: "Recipe") -> frozenset[str]:
    classes = recipe.classify or (recipe.change and recipe.change.of == "classes")
    sections = {"benchmark": recipe.benchmark, "classes": classes, "change": recipe.change}
    return frozenset(store for store, section in sections.items() if not section)


def _classified(recipe: "Recipe") -> bool:
    """Whether the change stage reads the classify stage's maps, rather than the cube's."""
    return bool(recipe.change and recipe.change.of == "classes" and recipe.classify)


def _stage(step: str) -> str:
    return "forecast" if step == "train" else step


def _module(step: str) -> Any:
    return import_module(f"covercube.{_stage(step)}.stage")


def _section(recipe: "Recipe", step: str) -> Any:
    return getattr(recipe, _stage(step))
