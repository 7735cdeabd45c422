"""The metrics and tables beside the store. They are replaced when anything that they were made from changes."""

from dataclasses import asdict, dataclass
from typing import Any

from covercube.benchmark.ratings import Rated
from covercube.benchmark.study import Study
from covercube.core.digest import fingerprint
from covercube.job import Job, Outcome, work_done
from covercube.learn.files import ModelFile
from covercube.store import Published

_ZONES, _RATINGS = "benchmark", "benchmark_ratings"
_TITLES = {
    "validation": "Expected change",
    "calibration": "Tails in the scored years",
    "ratings": "Against the ratings",
}


@dataclass(frozen=True)
class Summary:
    """`zones` is a GeoDataFrame, or None."""

    store: Published
    study: Study
    model: ModelFile
    zones: Any
    rated: Rated | None

    def write(self, job: Job, computed: int) -> Outcome:
        names = [name for name, made in ((_ZONES, self.zones is not None), (_RATINGS, self.rated)) if made]
        files = job.output / "metrics" / "benchmark.json", *job.table_files(names)
        inputs = fingerprint(self.store.manifest, self.rated)
        metrics = job.read_metrics("benchmark") or {}
        if metrics.get("inputs") != inputs or not all(file.exists() for file in files):
            job.withdraw_metrics("benchmark")
            metrics = self._measure(job) | {"inputs": inputs}
            for name in {_ZONES, _RATINGS} - set(names):
                job.write_table(name, None)
            job.write_metrics("benchmark", metrics)
        tables = {title: metrics[key] for key, title in _TITLES.items() if metrics.get(key)}
        return Outcome("benchmark", self._line(metrics["empty"], computed), computed, self.store, tables, files)

    def _measure(self, job: Job) -> dict[str, Any]:
        from covercube.benchmark.tallies import calibration, zone_means

        card = self.model.description
        metrics = {key: card[key] for key in ("method", "simulated", "train", "points", "thirds")}
        metrics |= {**card["training"], "model": self.model.id, "radius_km": self.study.radius / 1000 or None}
        metrics |= calibration(self.store, self.study, card["thirds"], job.runner)
        metrics["validation"] = [*metrics["validation"], metrics.pop("scored")]
        if self.zones is None:
            return metrics
        means = zone_means(self.store, self.study, self.zones, job.runner)
        self._write_table(job, _ZONES, means)
        if self.rated:
            from covercube.benchmark.agreement import agreement

            tests = agreement(means, self.rated, self.study.section.mean_years)
            self._write_table(job, _RATINGS, tests)
            metrics["rated"] = asdict(self.rated)
            metrics["ratings"] = [
                {key: cell for key, cell in row.items() if cell == cell} for row in tests.to_dict("records")
            ]
        return metrics

    def _write_table(self, job: Job, name: str, table: Any) -> None:
        job.write_table(name, table.assign(simulated=True) if self.store.layout.simulated else table)

    def _line(self, empty: list[int], computed: int) -> str:
        study = self.study
        scored, trained = (f"{years[0]} to {years[-1]}" for years in (study.scored, study.train))
        notes = [
            f"{study.section.target} in {scored}, by the {study.section.method} method, trained on {trained}",
            *([f"no pixel has all its inputs in {', '.join(map(str, empty))}"] if empty else []),
            *([] if study.rain else ["no trend, for want of a `rain` layer"]),
            work_done(computed),
        ]
        return "; ".join(notes)
