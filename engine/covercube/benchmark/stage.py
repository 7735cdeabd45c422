"""The benchmark stage."""

from typing import Any

import shapely

from covercube.benchmark.circle import Circle
from covercube.benchmark.footprint import Footprint
from covercube.benchmark.layers import layout
from covercube.benchmark.plan import Plan
from covercube.benchmark.ratings import Rated, read_ratings
from covercube.benchmark.section import Benchmark
from covercube.benchmark.study import Study
from covercube.benchmark.summary import Summary
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.zones import outlines
from covercube.job import Job, Outcome
from covercube.learn.files import ModelFile
from covercube.store import Published


def run(job: Job, section: Benchmark) -> Outcome:
    """Rank each year's change in cover against what the weather and the land predict."""
    cube = job.open("cube")
    earlier = None if job.overwrite else job.find("benchmark")
    study = Study.of(cube, section, earlier.notes["train"] if earlier else None)
    zones = _zones(job, cube)
    rated = _ratings(job, study, zones)
    draft = job.draft("benchmark", layout(cube, study))
    model = _model(job, cube, study, zones, earlier)
    Plan(cube, study, model, draft, job.output / ".work" / "benchmark").build(job.runner)
    store = job.publish(draft, {"model": model.id, "train": model.description["train"], "zones": _digest(zones)})
    return Summary(store, study, model, zones, rated).write(job, draft.computed)


def _model(job: Job, cube: Published, study: Study, zones: Any, earlier: Published | None) -> ModelFile:
    """The model of the first run, which later ones keep."""
    folder = job.output / "models" / "benchmark"
    inputs = fingerprint(study.definition, cube.token(study.arrays))
    model = ModelFile(folder, earlier.notes["model"]) if earlier else ModelFile.find(folder)
    if model is None or not (earlier or (model.description["inputs"] == inputs and not job.overwrite)):
        from covercube.benchmark.training import train

        return train(cube, study, zones, job.runner, folder, inputs)
    if study.radius and not (earlier and earlier.notes["zones"] == _digest(zones)):
        outline = shapely.from_wkb(model.description["footprint"])
        Footprint(Circle.of(study.grid, study.radius), outline).check(zones)
    return model


def _zones(job: Job, cube: Published) -> Any:
    if job.zones is None:
        return None
    zones = job.zones.read(cube.grid.crs)
    if not zones.intersects(cube.grid.geobox.extent.geom).any():
        raise InputError(f"zones.path: no polygon of {job.zones.path} lies in the cube. Check its CRS, and `area`.")
    return zones


def _digest(zones: Any) -> str | None:
    return None if zones is None else outlines(zones)


def _ratings(job: Job, study: Study, zones: Any) -> Rated | None:
    if study.section.ratings is None:
        return None
    if job.zones is None:
        raise InputError("benchmark.ratings: ratings are of zones, and the recipe has none. Add `zones`.")
    return read_ratings(study.section.ratings, zones["zone"].tolist(), job.zones.id, study.scored)
