"""The benchmark stage. What reads pixels is imported only when there is such work."""

from typing import Any

from covercube.benchmark.ratings import Rated, read_ratings
from covercube.benchmark.section import Benchmark
from covercube.benchmark.study import Study
from covercube.benchmark.summary import Summary
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.zones import outlines
from covercube.job import Job, Outcome
from covercube.learn.files import ModelFile
from covercube.prospect import Prospect
from covercube.store import Published


def foresee(prospect: Prospect, section: Benchmark) -> None:
    """Before the first model, the radius is checked against the most that the cube's tiles can hold."""
    store, study, zones, _ = _checked(prospect, prospect.cube, section)
    if store is None and study.radius:
        from covercube.benchmark.circle import Circle
        from covercube.benchmark.footprint import Footprint, check_grid

        check_grid(circle := Circle.of(study.grid, study.radius))
        Footprint.of_tiles(circle, prospect.cube.tiles).check(zones)


def run(job: Job, section: Benchmark) -> Outcome:
    """Rank each year's change in cover against what the weather and the land predict."""
    cube, folder = job.open("cube"), job.output / "models" / "benchmark"
    store, study, zones, rated = _checked(job, cube, section)
    notes, computed = {"inputs": _inputs(cube, study), "zones": None if zones is None else outlines(zones)}, 0
    if store is None or store.revising or not notes.items() <= store.notes.items():
        from covercube.benchmark.layers import layout
        from covercube.benchmark.plan import Plan
        from covercube.benchmark.training import kept_or_trained

        draft = job.draft("benchmark", layout(cube, study))
        model = kept_or_trained(job, cube, study, zones, folder, store)
        Plan(cube, study, model, draft, job.output / ".work" / "benchmark").build(job.runner)
        store = job.publish(draft, notes | {"model": model.id, "train": model.description["train"]})
        computed = draft.computed
    return Summary(store, study, ModelFile(folder, store.notes["model"]), zones, rated).write(job, computed)


def _checked(
    job: Job | Prospect, cube: Published, section: Benchmark
) -> tuple[Published | None, Study, Any, Rated | None]:
    """The store to extend, the study, the zones and their ratings."""
    store = None if job.overwrite else job.find("benchmark")
    study, zones = Study.of(cube, section, store.notes["train"] if store else None), _zones(job, cube)
    return store, study, zones, _ratings(job, study, zones)


def _inputs(cube: Published, study: Study) -> str:
    """All that the store depends on, besides its model."""
    place = cube.grid.to_json(), cube.layout.definition, cube.periods
    return fingerprint(study.definition, study.scored, study.section.mean_years, cube.token(study.arrays), place)


def _zones(job: Job | Prospect, cube: Published) -> Any:
    if job.zones is None:
        return None
    zones = job.zones.on(cube.grid)
    if not zones.intersects(cube.grid.geobox.extent.geom).any():
        raise InputError(f"zones.path: no polygon of {job.zones.path} lies in the cube. Check its CRS, and `area`.")
    return zones


def _ratings(job: Job | Prospect, study: Study, zones: Any) -> Rated | None:
    if study.section.ratings is None:
        return None
    if job.zones is None:
        raise InputError("benchmark.ratings: ratings are of zones, and the recipe has none. Add `zones`.")
    return read_ratings(study.section.ratings, zones["zone"].tolist(), job.zones.id, study.scored)
