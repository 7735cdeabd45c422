"""The variables of benchmark.zarr."""

from collections.abc import Iterator
from typing import Any

from covercube.benchmark.reader import FLAGS
from covercube.benchmark.study import Study
from covercube.store import Layout, Published, Variable


def layout(cube: Published, study: Study) -> Layout:
    periods = tuple(study.assessed[year] for year in study.scored)
    definition = {**cube.layout.definition, **study.definition}
    variables = tuple(_variables(study))
    return Layout(cube.grid, cube.tiles, periods, variables, definition=definition, simulated=cube.layout.simulated)


def _variables(study: Study) -> Iterator[Variable]:
    section, within = study.section, f"within {study.radius / 1000:g} km"
    target, units = section.target, _units(study, section.target)
    yield _amount("change", f"change in {target} since the year before", units)
    yield _amount("expected", "change that the start, the weather and the land predict", units)
    yield _percentile("quantile", "quantile of the observed change; higher is better kept")
    yield _percentile("quantile_mean", f"mean quantile of the last {section.mean_years} years")
    if section.method == "default":
        yield _amount("swing", f"mean of change less expected {within}", units)
        yield _percentile("quantile_unadjusted", "quantile of the observed change before the swing is taken out")
    yield Variable.of_classes("flags", FLAGS, attrs={"long_name": "why a pixel has no quantile"})
    history = f"{study.baseline[0]} to {study.baseline[-1]}"
    yield Variable("decile", "uint8", 255, 1.0, attrs={"long_name": f"decile of {target} in {history}", "units": "1"})
    if study.radius:
        peers = "the same land type" if section.land_types else "all land"
        yield _percentile("regional", f"percentile of {target} among {peers} {within}")
    if study.rain:
        yield _amount("trend", f"yearly trend in {target} that rain does not explain", units and f"{units} yr-1", True)
        yield _amount("trend_p", "chance of so steep a trend where there is none", "1", True)
        yield _amount("trend_rain_r", f"correlation of {target} with the best run of rain", "1", True)
    for feature in study.features:
        if feature.kind == "mean":
            meaning = f"mean {feature.layer} of a period in the training years"
            yield _amount(feature.name, meaning, _units(study, feature.layer), True)


def _units(study: Study, layer: str) -> Any:
    return study.arrays[layer].variable.attrs.get("units")


def _amount(name: str, meaning: str, units: str | None, static: bool = False) -> Variable:
    return Variable(name, static=static, attrs={"long_name": meaning, **({"units": units} if units else {})})


def _percentile(name: str, meaning: str) -> Variable:
    return Variable(name, "uint16", 65535, 0.1, attrs={"long_name": meaning, "units": "%"})
