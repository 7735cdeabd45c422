"""The task that trains a model. It needs only the output's location, so it can run on any worker."""

import time
from dataclasses import dataclass

from covercube.core.digest import fingerprint
from covercube.core.location import Location
from covercube.forecast.card import FOLDER, Card
from covercube.forecast.checks import check_thresholds
from covercube.forecast.distribution import calibrate
from covercube.forecast.history import step_of
from covercube.forecast.models import Course, model_named
from covercube.forecast.section import Forecast
from covercube.forecast.split import choose
from covercube.learn.files import ModelFile
from covercube.store import Published


@dataclass(frozen=True)
class Fit:
    output: Location
    section: Forecast
    threads: int | None

    def __call__(self) -> ModelFile:
        from covercube.forecast.baselines import fit_damping
        from covercube.forecast.sample import draw_sample

        cube, section, model = Published.open(self.output / "cube.zarr"), self.section, model_named(self.section.model)
        started, worked, split = time.monotonic(), time.process_time(), choose(cube, section)
        periods, targets = step_of(cube, split.trained_until), len(section.target)
        sample, layers = draw_sample(cube, section, split.train, periods, self.threads)
        check_thresholds(section.thresholds or (), layers[:targets])
        per_year = cube.periods[0].per_year
        card = Card(
            model=section.model,
            step=cube.periods[0].step,
            targets=layers[:targets],
            drivers=layers[targets:],
            horizon=section.horizon,
            context=section.context,
            site_size=section.site_size,
            network=None,
            settings=section.lessons,
            data=cube.token([layer.name for layer in layers], range(periods)),
            split=split,
            simulated=cube.layout.simulated,
            damping=[fit_damping(series[:, 1, 1::3], section.horizon, per_year) for series in sample[:targets]],
        )
        folder = self.output / FOLDER
        checkpoints = folder / "checkpoints" / fingerprint(card.model_dump(mode="json"))
        fitted = model.fit(Course(cube, section, card, periods, sample, checkpoints, self.threads))
        errors = [[calibrate(lead) for lead in target] for target in fitted.errors]
        card = card.model_copy(update={"network": fitted.network, "errors": errors})
        training = {
            **fitted.training,
            "seconds": time.monotonic() - started,
            "cpu_seconds": time.process_time() - worked,
        }
        saved = ModelFile.save(folder, fitted.weights, card.model_dump(mode="json"), training)
        (folder / "checkpoints").remove()
        return saved
