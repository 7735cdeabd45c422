"""Labels from rasters, polygons, points and the cube's own layers, as classes on the grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from covercube.classify.eras import Plan
from covercube.classify.legend import Legend
from covercube.classify.records import NONE, Records, holds_records, misses_the_grid, read_records
from covercube.classify.section import MOST_CLASSES, Labels, Map
from covercube.core.errors import InputError, choices
from covercube.core.grid import Grid, Window
from covercube.core.periods import Period
from covercube.core.spelling import spelling
from covercube.core.vectors import burn
from covercube.runner import Runner
from covercube.sources.single import read_onto
from covercube.store import Array, Published

Image = NDArray[np.float32]
Rules = Sequence[tuple[str, Mapping[str, Sequence[float]]]]
"""In order: a class as the recipe or the file spells it, and for each map the numbers that it must hold."""


@dataclass(frozen=True)
class _Raster:
    path: str
    grid: Grid

    def read(self, tile: Window) -> Image:
        return read_onto(self.path, self.grid, tile)


@dataclass(frozen=True)
class _Layer:
    """The first class that a pixel has in any of the cube's `steps`."""

    array: Array
    steps: Sequence[int]

    def read(self, tile: Window) -> Image:
        image = self.array.read(self.steps[0], tile)
        for step in () if self.array.variable.static else self.steps[1:]:
            if (gaps := np.isnan(image)).any():
                image[gaps] = self.array.read(step, tile)[gaps]
        return image


@dataclass(frozen=True)
class _Shapes:
    geometries: NDArray[Any]
    numbers: NDArray[Any]
    grid: Grid

    def only(self, chosen: NDArray[Any]) -> "_Shapes":
        return replace(self, geometries=self.geometries[chosen], numbers=self.numbers[chosen])

    def read(self, tile: Window) -> Image:
        return np.asarray(burn(self.geometries, self.numbers, self.grid.crop(tile)), np.float32)


_Reader = _Raster | _Layer | _Shapes


@dataclass(frozen=True)
class Painter:
    """The maps of one period, and the rules that make classes of them. An ignored class has the index -1."""

    maps: Mapping[str, _Reader]
    rules: Sequence[tuple[int, Mapping[str, Sequence[float]]]]

    def by_tile(self, grid: Grid, tiles: Sequence[Window]) -> Iterator[tuple[Window, "Painter"]]:
        """A painter for each tile, which carries only the shapes that touch it."""
        shapes = {name: one for name, one in self.maps.items() if isinstance(one, _Shapes)}
        trees = {name: shapely.STRtree(one.geometries) for name, one in shapes.items()}
        for tile in tiles:
            near = {
                name: one.only(np.sort(trees[name].query(grid.crop(tile).extent.geom))) for name, one in shapes.items()
            }
            yield tile, replace(self, maps={**self.maps, **near})

    def paint(self, tile: Window) -> NDArray[np.int16]:
        """Each pixel's class index, or -1."""
        images = {name: one.read(tile) for name, one in self.maps.items()}
        classes = np.full(tile.shape, -1, np.int16)
        for index, wanted in reversed(self.rules):
            tests = [np.isin(images[name], numbers) for name, numbers in wanted.items()]
            # A rule without conditions takes what is left of the ground that any map covers.
            classes[np.all(tests, 0) if tests else ~np.isnan(list(images.values())).all(0)] = index
        return classes


@dataclass(frozen=True)
class Labelling:
    """An era's labels, before the legend is known. `codes` are those that a class layer of the cube lends."""

    key: str
    maps: Mapping[Period, Mapping[str, _Reader]]
    rules: Rules
    codes: Mapping[int, str] = field(default_factory=dict)

    def classes(self, ignore: Sequence[str]) -> set[str]:
        return {label for label, _ in self.rules if spelling(label) not in map(spelling, ignore)}

    def painters(self, legend: Legend, ignore: Sequence[str]) -> dict[Period, Painter]:
        rules = [(class_index(label, legend, ignore, self.key), wanted) for label, wanted in self.rules]
        return {period: Painter(maps, rules) for period, maps in self.maps.items()}


def class_index(label: str, legend: Legend, ignore: Sequence[str], key: str) -> int:
    """The class that a label stands for, or -1 if it is ignored by its name or its code."""
    if spelling(label) in map(spelling, ignore) or (spelling(label) == NONE and legend.find(label) is None):
        return -1
    index = legend.index(label, key, f"Add it to `classify.classes` or `classify.ignore`, or to `{key}.remap`.")
    return -1 if index in map(legend.find, ignore) else index


def remapped(values: Sequence[str], remap: Mapping[str, str]) -> list[str]:
    changes = {spelling(old): new for old, new in remap.items()}
    return [changes.get(spelling(value), value) for value in values]


def read_labels(plan: Plan, labels: Labels, cube: Published, runner: Runner) -> Labelling:
    key = f"{plan.key}.labels"
    if labels.maps:
        return _combine(plan, labels, cube, key)
    if labels.path and holds_records(labels.path):
        return _from_records(plan, labels, cube.grid, key)
    return _from_image(plan, labels, cube, runner, key)


def check_labels(plan: Plan, labels: Labels, cube: Published) -> None:
    """Refuse what can be refused without reading a raster."""
    key = f"{plan.key}.labels"
    if not (labels.date or labels.origin):
        plan.period(labels.period, key)
    for place, source in {f"{key}.maps.{name}": one for name, one in labels.maps.items()}.items() or [(key, labels)]:
        if source.path and holds_records(source.path):
            read_records(source, cube.grid, place, warn=False)
        else:
            _image(source, cube, (), place)


def _from_image(plan: Plan, labels: Labels, cube: Published, runner: Runner, key: str) -> Labelling:
    """A raster labels one period. So does a layer of the cube, or else all the periods that it has."""
    if labels.date:
        raise InputError(f"{key}.date: only a vector file or a table has dates. Give a raster's `period`.")
    variable = cube.variable(labels.origin, f"{key}.from") if labels.origin else None
    periods = plan.stacks if variable and not (labels.period or variable.static) else [plan.period(labels.period, key)]
    readers = {period: _image(labels, cube, plan.stacks[period].steps, key) for period in periods}
    tasks = [partial(_values_in, reader, tile) for reader in readers.values() for tile in cube.tiles]
    if not (numbers := sorted(set().union(*runner.map(tasks, "labels")))):
        raise misses_the_grid(labels.path or f"'{labels.origin}'", key, cube.grid)
    if any(number % 1 for number in numbers):
        raise InputError(f"{key}: {labels.path or labels.origin} holds fractions, so it is not a map of classes.")
    names = {int(number): str(int(number)) for number in numbers} | (variable.classes if variable else {})
    classes = {
        code: labels.remap.get(str(code)) or remapped([names[code]], labels.remap)[0] for code in map(int, numbers)
    }
    kept = {code: name for code, name in names.items() if spelling(name) in map(spelling, classes.values())}
    rules = [(label, {"": [code]}) for code, label in classes.items()]
    return Labelling(key, {period: {"": reader} for period, reader in readers.items()}, rules, kept if variable else {})


def _from_records(plan: Plan, labels: Labels, grid: Grid, key: str) -> Labelling:
    records = read_records(labels, grid, key)
    shapes, names = _shapes(records, remapped(records.values, labels.remap), grid)
    periods = records.periods(plan, labels, key)
    maps = {p: {"": shapes.only(np.array([other == p for other in periods]))} for p in plan.stacks if p in periods}
    return Labelling(key, maps, [(name, {"": [number]}) for number, name in enumerate(names)])


def _combine(plan: Plan, labels: Labels, cube: Published, key: str) -> Labelling:
    period, readers, words = plan.period(labels.period, key), dict[str, _Reader](), dict[str, dict[str, int]]()
    for name, source in labels.maps.items():
        if source.path and holds_records(source.path):
            records = read_records(source, cube.grid, f"{key}.maps.{name}")
            readers[name], values = _shapes(records, records.values, cube.grid)
            # A rule may name a value of the file that lies outside this area.
            words[name] = {spelling(cell): -1 for row in records.sheet.rows.values() for cell in row}
            words[name] |= {spelling(value): number for number, value in enumerate(values)}
        else:
            readers[name] = _image(source, cube, plan.stacks[period].steps, f"{key}.maps.{name}")
            named = cube.variable(source.origin).classes if source.origin else {}
            words[name] = {spelling(word): code for code, word in named.items()}

    def number(name: str, value: str) -> int:
        if (text := spelling(value)) in words[name]:
            return words[name][text]
        if not text.removeprefix("-").isdecimal():
            known = [word for word, number in words[name].items() if number >= 0] or ["only codes"]
            raise InputError(f"{key}.rules: the map '{name}' has no value '{value}'. {choices(value, known)}")
        return -1 if isinstance(readers[name], _Shapes) else int(text)

    rules = [
        (rule.label, {n: [number(n, v) for v in values] for n, values in rule.when.items()}) for rule in labels.rules
    ]
    return Labelling(key, {period: readers}, rules)


def _image(source: Map, cube: Published, steps: Sequence[int], key: str) -> _Raster | _Layer:
    if source.attribute or source.where:
        raise InputError(f"{key}: a raster has no columns, so `attribute` and `where` do not apply.")
    if source.origin is None:
        return _Raster(str(source.path), cube.grid)
    return _Layer(cube.array(cube.variable(source.origin, f"{key}.from").name), steps)


def _shapes(records: Records, values: Sequence[str], grid: Grid) -> tuple[_Shapes, list[str]]:
    """The shapes, numbered by their values; and the value that each number stands for."""
    _, first, numbers = np.unique([spelling(value) for value in values], return_index=True, return_inverse=True)
    return _Shapes(records.geometries, numbers, grid), [values[index] for index in first]


def _values_in(reader: _Reader, tile: Window) -> list[float]:
    """Enough of a tile's distinct values to show if there are too many."""
    image = reader.read(tile)
    return list(np.unique(image[~np.isnan(image)])[: 4 * MOST_CLASSES].tolist())
