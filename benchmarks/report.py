"""The report stage on simulated data: the demo, and districts that grow in area and in paddocks."""

import json
from pathlib import Path

import geopandas

import covercube
from benchmarks.measure import SCRATCH, command, measure, table
from benchmarks.paddocks import landscape

DISTRICTS = ((400, 530), 100, 140, 1), ((1024, 2048), 1000, 140, 0), ((4096, 5120), 5000, 14, 2)
PADDOCKS_A_PROPERTY = 25


def district(shape: tuple[int, int], paddocks: int, seasons: int, seed: int) -> Path:
    """The zones benchmark's landscape, with its paddocks grouped into properties of neighbours."""
    source = landscape(shape, paddocks, seasons, seed)
    if not (recipe := source.with_name("report.yaml")).exists():
        fences = geopandas.read_file(source.with_name("paddocks.gpkg"))
        order = fences.hilbert_distance().rank(method="first") - 1
        fences.assign(owner=order // PADDOCKS_A_PROPERTY).to_file(source.with_name("properties.gpkg"))
        changes = {"output": "reported", "zones": {"path": "properties.gpkg", "group": "owner"}}
        recipe.write_text(json.dumps(json.loads(source.read_text()) | changes))
    return recipe


def cases() -> dict[str, tuple[Path, Path]]:
    """Each recipe and its output, with the stages before the report up to date."""
    covercube.demo(demo := SCRATCH / "report-demo", only_data=True)
    found = {"the demo": (demo / "recipe.yaml", demo / "out")}
    for (height, width), paddocks, seasons, seed in DISTRICTS:
        recipe = district((height, width), paddocks, seasons, seed)
        found[f"{width} x {height}, {seasons} seasons, {paddocks} paddocks"] = recipe, recipe.with_name("reported")
    for recipe, _ in found.values():
        covercube.zones(recipe)
    return found


def sizes(folder: Path) -> dict[str, float]:
    def megabytes(pattern: str) -> list[float]:
        return [file.stat().st_size / 1e6 for file in folder.glob(pattern)]

    return {
        "index MB": megabytes("index.html")[0],
        "parts MB": float(sum(megabytes("parts/*"))),
        "largest property MB": max(megabytes("properties/*/*")),
    }


def main() -> None:
    made, rows = cases(), []
    for name, (recipe, output) in made.items():
        rows.append({"": name, **command("report", recipe, "--overwrite").columns(), **sizes(output / "report")})
    table("covercube report --overwrite", rows)
    recipe, _ = made["the demo"]
    costs = {"from Python": measure(lambda: covercube.report(recipe, overwrite=True))}
    costs["the command, nothing new"] = command("report", recipe)
    table("The demo", ({"": what, **cost.columns()} for what, cost in costs.items()))
