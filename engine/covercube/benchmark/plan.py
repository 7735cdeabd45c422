"""The pieces of benchmark.zarr, in the order that they need each other, each with what it depends on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from covercube.benchmark import annual, history
from covercube.benchmark.circle import Circle
from covercube.benchmark.neighbours import Comparison
from covercube.benchmark.study import LATEST_YEARS, Study
from covercube.core.digest import fingerprint
from covercube.core.location import Location
from covercube.learn.files import ModelFile
from covercube.runner import Runner
from covercube.store import Draft, Piece, Published


@dataclass(frozen=True)
class Plan:
    """`scratch` is where tiles leave their summaries for each other."""

    cube: Published
    study: Study
    model: ModelFile
    draft: Draft
    scratch: Location

    def build(self, runner: Runner) -> None:
        self.draft.build(runner, self._histories, "histories")
        self.draft.build(runner, self._assessments, "benchmark")
        if self.study.radius:
            self._compare(runner)
        self.draft.build(runner, self._recent_means, "means")

    def _histories(self) -> Iterator[Piece]:
        study, cube = self.study, self.cube
        for feature in (feature for feature in study.features if feature.kind == "mean"):
            inputs = study.token(cube, [feature.layer], study.periods(study.train))
            for tile in cube.tiles:
                yield Piece([feature.name], [0], tile, inputs, partial(history.long_term_mean, study, feature, tile))
        if study.rain:
            periods = study.periods(range(min(study.assessed) - 1, max(study.assessed) + 1))
            inputs = study.token(cube, [study.section.target, study.rain, *study.masks], periods)
            for tile in cube.tiles:
                yield Piece(history.TRENDS, [0], tile, inputs, partial(history.trend, study, study.rain, tile))
        for step, year in enumerate(study.scored):
            inputs = study.token(cube, [study.section.target], map(study.period, (*study.baseline, year)))
            for tile in cube.tiles:
                yield Piece(["decile"], [step], tile, inputs, partial(history.decile, study, year, tile))

    def _assessments(self) -> Iterator[Piece]:
        study = self.study
        means = {feature.name: self.draft.array(feature.name) for feature in study.features if feature.kind == "mean"}
        for step, year in enumerate(study.scored):
            inputs = self._inputs(year)
            for tile in self.cube.tiles:
                compute = partial(annual.assess, study, self.model, means, year, tile)
                yield Piece(annual.outputs(study), [step], tile, inputs, compute)

    def _compare(self, runner: Runner) -> None:
        study, arrays = self.study, {name: self.draft.array(name) for name in ("change", "expected")}
        limits = tuple(self.model.description["limits"])
        comparison = Comparison(study, Circle.of(study.grid, study.radius), self.model, arrays, limits, self.scratch)
        pieces = partial(self._comparisons, comparison)
        years = sorted({study.scored[piece.steps[0]] for piece in self.draft.outdated(pieces())})
        tasks = (partial(comparison.summarise, year, tile) for year in years for tile in self.cube.tiles)
        for _ in runner.run(tasks, "neighbourhoods", len(years) * len(self.cube.tiles)):
            pass
        self.draft.build(runner, pieces, "comparisons")
        self.scratch.remove()

    def _comparisons(self, comparison: Comparison) -> Iterator[Piece]:
        tiles, inputs = set(self.cube.tiles), [self._inputs(year) for year in self.study.scored]
        for tile in self.cube.tiles:
            neighbours = [other for other in comparison.reached(tile) if other in tiles]
            for step, year in enumerate(self.study.scored):
                compute = partial(comparison.compare, year, tile, neighbours)
                yield Piece(comparison.outputs, [step], tile, inputs[step], compute)

    def _recent_means(self) -> Iterator[Piece]:
        scored, quantile = self.study.scored, self.draft.array("quantile")
        for last, year in enumerate(scored):
            steps = [step for step in range(last + 1) if scored[step] > year - self.study.section.mean_years]
            for tile in self.cube.tiles:
                inputs = fingerprint([self.draft.digest("quantile", step, tile) for step in steps])
                yield Piece(
                    ["quantile_mean"], [last], tile, inputs, partial(history.recent_mean, quantile, steps, tile)
                )

    def _inputs(self, year: int) -> str:
        """The model, and the periods of the cube that a year's benchmarks read."""
        study, section = self.study, self.study.section
        read = [
            (f.layer, study.periods(study.train) if f.kind == "mean" else [study.period(year).shift(-f.lag)])
            for f in study.features
        ]
        read += [(section.target, [study.period(year)])]
        recent = study.periods(range(year - LATEST_YEARS, year + 1))
        read += [(name, recent) for name in (section.land_types, *study.masks) if name]
        return fingerprint(self.model.id, [study.token(self.cube, [name], periods) for name, periods in read])
