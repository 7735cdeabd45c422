"""Every command and Python function on a small simulated input, and on ten times the area, the years and the zones.

`python -m benchmarks.scaling zones query` times only the entries whose names start with those words.
"""

import json
import multiprocessing
import pkgutil
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import psutil

import covercube
from benchmarks.measure import SCRATCH, Cost, command, measure, table
from benchmarks.paddocks import fence
from covercube import simulate
from covercube.core.documents import parse_yaml
from covercube.simulate.noise import stream
from covercube.sources import catalog

SEED, ZONES_A_PROPERTY = 41, 4


@dataclass(frozen=True)
class Input:
    shape: tuple[int, int] = (173, 197)
    years: int = 10
    zones: int = 44

    @property
    def folder(self) -> Path:
        return SCRATCH / "scaling" / "{}x{}-{}-{}".format(*self.shape, self.years, self.zones)

    @property
    def landscape(self) -> dict[str, Any]:
        return {"seed": SEED, "shape": self.shape, "first": f"{2024 - self.years}-12", "scenes_per_season": 1}


INPUTS = {
    "small": Input(),
    "10 x area": Input(shape=(541, 630)),
    "10 x years": Input(years=100),
    "10 x zones": Input(zones=440),
}


@dataclass(frozen=True)
class Entry:
    """A command and its Python twin, or only a `call`. Later entries read what those that `build` leave."""

    function: str = ""
    arguments: tuple[object, ...] = ()
    options: dict[str, object] = field(default_factory=dict)
    call: Callable[[], object] | None = None
    builds: bool = False

    def as_command(self) -> Cost:
        return command(self.function, *self.arguments, *(f"--{key}={value}" for key, value in self.options.items()))

    def in_python(self) -> Cost:
        """In a process of its own that has the imports already. Memory is what the call adds."""
        call = self.call or partial(getattr(covercube, self.function), *self.arguments, **self.options)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(_added, call).result()


def _added(call: Callable[[], object]) -> Cost:
    before, cost = psutil.Process().memory_info().rss / 1e6, measure(call)
    return replace(cost, megabytes=max(0, cost.megabytes - before), result=None)


def prepare(size: Input) -> None:
    """The demo's recipe on scenes of this size, less their last season, with paddocks, ratings and sites."""
    land = simulate.write(size.folder / "data", cloud=0.1, **size.landscape)
    rng, path = stream(SEED, "zones"), size.folder / "zones.gpkg"
    zones = geopandas.read_file(fence(size.folder / "fences.gpkg", land.grid, size.zones, rng))
    zones.assign(owner=(zones.hilbert_distance().rank(method="first") - 1) // ZONES_A_PROPERTY).to_file(path)
    ratings = {"management": rng.choice(["good", "poor"], size.zones), "condition": rng.choice([*"ABCD"], size.zones)}
    pd.DataFrame({"name": zones["name"], **ratings}).to_csv(size.folder / "ratings.csv", index=False)
    zones.centroid.to_crs(4326).get_coordinates().to_csv(size.folder / "sites.csv", index=False)
    recipe = parse_yaml(catalog.text("pipelines", "demo"), "demo")
    recipe |= {"time": {"end": "2024-08"}, "zones": {"path": "zones.gpkg", "id": "name", "group": "owner"}}
    recipe["sources"]["landsat"]["first"] = size.landscape["first"]
    recipe["benchmark"] |= {"train": None, "ratings": "ratings.csv", "radius_km": round(min(size.shape) * 0.012)}
    recipe["classify"]["labels"]["period"] = 2026 - size.years
    recipe["classify"]["plots"] |= {"date": None}
    for way in ("command", "python"):
        (size.folder / f"{way}.yaml").write_text(json.dumps(recipe | {"output": f"{way}/out"}))


def entries(size: Input, way: str) -> dict[str, Entry]:
    recipe, own = size.folder / f"{way}.yaml", size.folder / way
    output, zones, sites = own / "out", size.folder / "zones.gpkg", size.folder / "sites.csv"
    stages = ("cube", "train", "forecast", "benchmark", "classify", "change", "zones", "report")
    cover = {"layers": "cover"}
    return {
        "init": Entry("init", (own / "new.yaml",), {"area": zones}),
        "plan": Entry("plan", (recipe,)),
        **{stage: Entry(stage, (recipe,), builds=True) for stage in stages},
        "run, nothing new": Entry("run", (recipe,)),
        "run, one more season": Entry("run", (recipe,), {"set": "time.end=2024-11"}),
        "info": Entry("info", (output,)),
        "query, a point": Entry("query", (output,), {"at": "149.31,-23.11", "to": own / "point.csv"}),
        "query, a point in each zone": Entry("query", (output,), {"at": sites, "to": own / "sites.csv"}),
        "query, the zones": Entry("query", (output,), {"at": zones, "to": own / "zones.csv", **cover}),
        "export, GeoTIFFs": Entry("export", (output,), {"to": own / "maps", **cover}),
        "export, NetCDF": Entry("export", (output,), {"to": own / "cover.nc", **cover}),
        "open, and load a layer": Entry(call=partial(_load, output)),
        "scenes, and their median": Entry(call=partial(_median, recipe)),
        "compare_classifiers": Entry(call=partial(_compare, size)),
        "simulate.write": Entry(call=partial(simulate.write, own / "data", **size.landscape)),
    } | ({} if size != Input() else {"catalog": Entry("catalog"), "demo": Entry("demo", (own / "demo",))})


def _load(output: Path) -> object:
    return covercube.open(output)["cover"].load()


def _median(recipe: Path) -> object:
    return covercube.scenes(recipe, "sr").median("time").compute()


def _compare(size: Input) -> object:
    """Ten samples a zone, and a feature a year."""
    samples = pd.DataFrame(stream(SEED, "samples").normal(size=(10 * size.zones, size.years))).add_prefix("year")
    table = samples.assign(label=samples["year0"] > samples["year1"], place=np.arange(len(samples)) // 10)
    return covercube.compare_classifiers(
        table, features=list(samples), label="label", group="place", model="forest", folds=2
    )


def costs(size: Input, way: str, wanted: Sequence[str]) -> dict[str, Cost]:
    shutil.rmtree(size.folder / way, ignore_errors=True)
    every, found = entries(size, way), {}
    chosen = [
        name for name in every if name.startswith(tuple(wanted) or "") and (way == "python" or every[name].function)
    ]
    for name, entry in every.items():
        if len(found) == len(chosen):
            break
        if name in chosen:
            found[name] = entry.as_command() if way == "command" else entry.in_python()
        elif entry.builds:
            entry.in_python()
    shutil.rmtree(size.folder / way, ignore_errors=True)
    return found


def cell(typed: Cost | None, called: Cost) -> str:
    return (
        f"{typed.wall:.1f} ({called.wall:.2f}), {typed.megabytes:.0f}"
        if typed
        else f"({called.wall:.2f}), +{called.megabytes:.0f}"
    )


def main(wanted: Sequence[str] = ()) -> None:
    names = list(entries(Input(), ""))
    for word in (word for word in wanted if not any(name.startswith(word) for name in names)):
        sys.exit(f"No entry starts with '{word}'. There are: {'; '.join(names)}.")
    for module in pkgutil.walk_packages(covercube.__path__, "covercube."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    rows: dict[str, dict[str, str]] = {}
    for title, size in INPUTS.items():
        if not (size.folder / "python.yaml").exists():
            Entry(call=partial(prepare, size)).in_python()
        typed, called = (costs(size, way, wanted) for way in ("command", "python"))
        for name, cost in called.items():
            rows.setdefault(name, {"": name})[title] = cell(typed.get(name), cost)
    small = Input()
    table(
        f"Small is {small.shape[1]} x {small.shape[0]} simulated pixels, {small.years} years and {small.zones} zones. "
        "Seconds as a command (and from Python, without imports), then peak MB (or + what a call adds)",
        [*rows.values(), *([] if wanted else [{"": "--help", "small": f"{command('--help').wall:.2f}"}])],
    )


if __name__ == "__main__":
    main(sys.argv[1:])
