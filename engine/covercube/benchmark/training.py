"""Draws the sample, fits the section's model to it, and saves it."""

from typing import Any

import numpy as np
import shapely
from threadpoolctl import threadpool_limits

from covercube.benchmark.circle import Circle
from covercube.benchmark.footprint import Footprint, check_grid
from covercube.benchmark.model import Model
from covercube.benchmark.samples import Samples, draw_samples
from covercube.benchmark.study import Study
from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.job import Job
from covercube.learn.files import ModelFile
from covercube.runner import Runner
from covercube.store import Published


def kept_or_trained(
    job: Job, cube: Published, study: Study, zones: Any, folder: Location, earlier: Published | None
) -> ModelFile:
    """The model of the first run, which later ones keep."""
    inputs = fingerprint(study.definition, cube.token(study.arrays))
    model = ModelFile(folder, earlier.notes["model"]) if earlier else ModelFile.find(folder)
    if model is None or not (earlier or (model.description["inputs"] == inputs and not job.overwrite)):
        return _train(cube, study, zones, job.runner, folder, inputs)
    if study.radius:
        Footprint(Circle.of(study.grid, study.radius), shapely.from_wkb(model.description["footprint"])).check(zones)
    return model


def _train(cube: Published, study: Study, zones: Any, runner: Runner, folder: Location, inputs: str) -> ModelFile:
    """`inputs` is kept with the model, so that a run which is interrupted later need not fit it again."""
    circle = Circle.of(study.grid, study.radius)
    if study.radius:
        check_grid(circle)
    samples = draw_samples(study, cube.tiles, runner)
    if not np.ptp(samples.change):
        raise InputError(f"benchmark.target: '{study.section.target}' never changes, so there is nothing to rank.")
    footprint = Footprint.of_samples(circle, samples)
    if study.radius:
        footprint.check(zones)
    model, scores = _fit(study, samples, footprint.outline.area, None if runner.scheduler else runner.threads)
    description = {
        "method": study.section.method,
        "simulated": cube.layout.simulated,
        "inputs": inputs,
        "features": [feature.name for feature in study.features],
        "train": [study.train[0], study.train[-1]],
        "points": len(samples),
        "limits": _limits(study, samples),
        "thirds": np.quantile(samples.features[0], [1 / 3, 2 / 3]).tolist(),
        "footprint": footprint.outline.wkb_hex,
    }
    return ModelFile.save(folder, model.arrays(), description, scores)


def _fit(study: Study, samples: Samples, area: float, threads: int | None) -> tuple[Model, dict[str, Any]]:
    """Each method imports only its own library. The samples are here, so the fit is too, even with a cluster."""
    if study.section.method == "paper":
        from covercube.benchmark.paper import fit_paper

        return fit_paper(study, samples, threads or -1)
    from covercube.benchmark.conditional import fit_conditional

    with threadpool_limits(1, "blas"):  # its matrices are too small to share out, and idle threads spin
        return fit_conditional(study, samples, area, threads)


def _limits(study: Study, samples: Samples) -> list[float]:
    """The range of the target that regional comparison resolves: wider than history's, but not than is valid."""
    attrs = study.arrays[study.section.target].variable.attrs
    ends = np.concatenate([samples.features[0], samples.features[0] + samples.change])
    low, high = np.quantile(ends, [0.001, 0.999])
    margin = (high - low) / 2 or np.ptp(ends)
    return [
        max(float(low - margin), attrs.get("valid_min", -np.inf)),
        min(float(high + margin), attrs.get("valid_max", np.inf)),
    ]
