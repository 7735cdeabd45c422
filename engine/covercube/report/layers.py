"""The layers that a map can show: where each frame's pixels are, and what its colours mean."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from covercube.access.legends import legend_of
from covercube.access.stores import chances, has_classes, targets
from covercube.report.colours import Scale
from covercube.report.subject import Subject
from covercube.report.views import Images, View, sample
from covercube.report.words import Quantity, capital, when
from covercube.store import Array, Published, Variable

RECENT = 12
"""Periods on the slider, for a layer that does not show them all."""

_RANKS = (10, 30, 70, 90)
_KEPT = ("Much worse", "Worse", "As expected", "Better", "Much better")
_AMONG = ("Lowest tenth", "Below average", "Average", "Above average", "Highest tenth")
_DECILES = ("Decile 1", "2 to 3", "4 to 7", "8 to 9", "10")
_BENCHMARKS = {
    "quantile": ("Annual benchmark", "How well {} was kept over the year, given the weather and the land."),
    "quantile_mean": ("Benchmark over recent years", "The mean of the last few annual benchmarks."),
    "decile": ("Decile", "{} against the same place in earlier years. Decile 1 is the lowest tenth."),
    "regional": ("Against the district", "{} among similar land nearby."),
    "change": ("Change over the year", "{} less that of a year before."),
    "expected": ("Expected change", "What the weather and the land would predict."),
    "trend": ("Trend beyond rain", "The yearly trend in {} that rain does not explain."),
}
_CHANGES = {
    "direction": ("Direction of change", "From the first class seen to the last.", ("#b35806", "#f1efe9", "#2166ac")),
    "category": ("Amount of change", "By how often the class changed.", ("#f1efe9", "#bcbddc", "#807dba", "#3f007d")),
}


@dataclass(frozen=True)
class Reel:
    """Frames of one array, less those of another if there is one."""

    array: Array
    steps: Sequence[int]
    labels: Sequence[str]
    minus: "Reel | None" = None

    @staticmethod
    def of(store: Published, name: str, part: slice = slice(None)) -> "Reel":
        if store.variable(name).static:
            return Reel(store.array(name), [0], [""])
        return Reel(
            store.array(name), range(len(store.periods))[part], [when(period) for period in store.periods[part]]
        )

    def cut(self, part: slice) -> "Reel":
        """Some of the steps."""
        each = len(self.labels) // len(self.steps)
        labels = [self.labels[n * each + lead] for n in range(len(self.steps))[part] for lead in range(each)]
        return Reel(self.array, self.steps[part], labels, self.minus and self.minus.cut(part))

    def read(self, views: Sequence[View]) -> list[Images]:
        images = sample(self.array, self.steps, views)
        return (
            [one - other for one, other in zip(images, self.minus.read(views), strict=True)] if self.minus else images
        )


@dataclass(frozen=True)
class Layer:
    """The map opens at the first frame of `now`. A layer without a `scale` is a photograph of three reels."""

    key: str
    group: str
    title: str
    note: str
    scale: Scale | Callable[[Images], Scale] | None
    now: Reel
    before: Reel | None = None
    after: tuple[Reel, ...] = ()

    @staticmethod
    def of(
        key: str, group: str, title: str, note: str, scale: Scale | Callable[[Images], Scale], reel: Reel
    ) -> "Layer":
        return Layer(
            key, group, title, note, scale, reel.cut(slice(-1, None)), reel.cut(slice(-1)) if reel.steps[1:] else None
        )

    @property
    def reels(self) -> list[Reel]:
        return [*([self.before] if self.before else []), self.now, *self.after]

    def recent(self, frames: int = RECENT) -> "Layer":
        return replace(self, before=self.before.cut(slice(1 - frames, None)) if self.before and frames > 1 else None)

    def still(self) -> "Layer":
        """The opening frame alone."""
        now = replace(
            self.now, array=replace(self.now.array, leads=min(1, self.now.array.leads)), labels=self.now.labels[:1]
        )
        return replace(self, now=now, before=None, after=() if self.scale else self.after)


def layers_of(subject: Subject) -> dict[str, Layer]:
    """By key, in the order of the map's menu."""
    kinds = _outlook, _observed, _benchmark, _vegetation, _changes, _tests
    return {layer.key: layer for kind in kinds for layer in kind(subject)}


def tested(subject: Subject, name: str, target: str) -> tuple[Reel, Reel]:
    """A variable of the hindcast at its first lead, and the target as it was then observed."""
    hindcast = subject.stores["hindcast"]
    first = subject.periods.index(hindcast.periods[0]) + 1
    seen = Reel.of(subject.cube, target, slice(first, first + len(hindcast.periods)))
    return Reel(replace(hindcast.array(name), leads=1), range(len(seen.steps)), seen.labels), seen


def _scale(subject: Subject, variable: Variable) -> Scale | Callable[[Images], Scale]:
    units = Quantity.of(variable).units
    if has_classes(variable):
        return partial(_class_scale, variable)
    if variable.name == subject.main and subject.is_ground_cover and set(subject.thresholds) <= {*range(30, 100, 10)}:
        return Scale.stepped(range(30, 100, 10), "BrBG", units, min(subject.thresholds, default=50))
    if variable.name == subject.main and subject.thresholds:
        return partial(Scale.fitted, ramp="BrBG", units=units, centre=min(subject.thresholds))
    ramps: dict[str | None, str] = dict(zip(subject.fractions, ("YlGn", "Purples", "Oranges"), strict=False))
    ramps |= {subject.rain: "Blues", subject.main: "YlGn"}
    return partial(Scale.fitted, ramp=ramps.get(variable.name, "cividis"), units=units)


def _class_scale(variable: Variable, images: Images) -> Scale:
    present = [] if variable.classes else np.unique(images[np.isfinite(images)]).astype(int).tolist()
    return Scale.of_classes(legend_of(variable, present))


def _difference(units: str) -> Callable[[Images], Scale]:
    return partial(Scale.fitted, ramp="PuOr", units=units, centre=0)


def _ahead(forecast: Published, name: str, prefix: str = "") -> Reel:
    labels = [prefix + when(forecast.periods[-1].shift(lead + 1)) for lead in range(forecast.layout.leads)]
    return Reel(forecast.array(name), [len(forecast.periods) - 1], labels)


def _outlook(subject: Subject) -> Iterator[Layer]:
    if not (subject.forecast and subject.main):
        return
    forecast, main, amount, step = subject.forecast, subject.main, subject.amount, subject.step
    for place, (threshold, name) in enumerate(chances(forecast, main).items()):
        risk = Scale.stepped((0.1, 0.25, 0.5, 0.75, 0.9), "OrRd", "%", times=100)
        title = f"Chance of {amount.label} under {amount.exact(threshold)}"
        yield Layer(f"chance{place}", "Outlook", title, "Darker land is more at risk.", risk, _ahead(forecast, name))
    scale, note = _scale(subject, subject.cube.variable(main)), "As likely to be too high as too low."
    yield Layer("forecast", "Outlook", f"{amount.title} forecast", note, scale, _ahead(forecast, main))
    note = "It should be lower only one time in twenty."
    yield Layer("low", "Outlook", f"{amount.title} in a bad {step}", note, scale, _ahead(forecast, f"{main}_q05"))


def _observed(subject: Subject) -> Iterator[Layer]:
    cube, forecast = subject.cube, subject.stores.get("forecast")
    for name in filter(None, (subject.main, *subject.others)):
        variable = cube.variable(name)
        key, title = "main" if name == subject.main else f"cube-{name}", Quantity.of(variable).title
        layer = Layer.of(key, "Observed", title, "", _scale(subject, variable), Reel.of(cube, name))
        if forecast and name in targets(forecast):
            layer = replace(layer, after=(_ahead(forecast, name, "Forecast for "),), note="Slide on for the forecast.")
        yield layer if name == subject.main else layer.recent()
    if subject.colours:
        red, green, blue = (Reel.of(cube, name, slice(-1, None)) for name in subject.colours)
        yield Layer("photo", "Observed", "Satellite image", "In natural colours.", None, red, after=(green, blue))


def _benchmark(subject: Subject) -> Iterator[Layer]:
    if not (store := subject.stores.get("benchmark")):
        return
    amount = Quantity.of(replace(store.variable("change"), name=store.layout.definition["benchmark.target"]))
    kept, among = (Scale.worded(_RANKS, words, "RdYlBu") for words in (_KEPT, _AMONG))
    scales = {"quantile": kept, "quantile_mean": kept, "regional": among}
    scales["decile"] = Scale.worded((2, 4, 8, 10), _DECILES, "RdYlBu")
    for name, (title, note) in _BENCHMARKS.items():
        if name in store.variables:
            scale = scales.get(name) or _difference(f"{amount.gap_units}{' a year' * (name == 'trend')}".strip())
            note = capital(note.format(amount.label))
            yield Layer.of(f"benchmark-{name}", "Benchmarks", title, note, scale, Reel.of(store, name)).recent()
    names = ("Scored", "Burnt", "Burnt the year before", "Woody")
    flags = Scale.of_classes(dict(enumerate(zip(names, ("#f1efe9", "#882255", "#cc6677", "#117733"), strict=True))))
    if {"benchmark.fire", "benchmark.woody"} & store.layout.definition.keys():
        note = "Land that the benchmark leaves out."
        yield Layer.of("benchmark-flags", "Benchmarks", "Fire and trees", note, flags, Reel.of(store, "flags")).recent()


def _vegetation(subject: Subject) -> Iterator[Layer]:
    if subject.classes and (store := subject.class_store):
        variable = store.variable(subject.classes[1])
        title = "Vegetation classes" if subject.classes[0] == "classes" else Quantity.of(variable).title
        yield Layer.of("classes", "Classes", title, "", Scale.of_classes(subject.legend), Reel.of(store, variable.name))
    if store := subject.stores.get("classes"):
        scale, reel = Scale.stepped((0.5, 0.7, 0.8, 0.9), "Purples_r", "%", times=100), Reel.of(store, "confidence")
        yield Layer.of(
            "confidence", "Classes", "Confidence in the class", "Darker land is less sure.", scale, reel
        ).recent()


def _changes(subject: Subject) -> Iterator[Layer]:
    if not (store := subject.stores.get("change")):
        return
    for name in ("direction", "category")[not subject.ordered :]:
        title, note, colours = _CHANGES[name]
        named = zip(store.variable(name).classes.items(), colours, strict=True)
        scale = Scale.of_classes({code: (capital(word), colour) for (code, word), colour in named})
        yield Layer(f"change-{name}", "Classes", title, note, scale, Reel.of(store, name))


def _tests(subject: Subject) -> Iterator[Layer]:
    if subject.forecast and subject.main and "hindcast" in subject.stores:
        made, seen = tested(subject, subject.main, subject.main)
        scale = _scale(subject, subject.cube.variable(subject.main))
        note = f"Made from the record up to one {subject.step} before."
        yield Layer.of("test", "Tests", "Test forecast", note, scale, made).recent()
        scale, note = _difference(subject.amount.gap_units), "The test forecast less what was then observed."
        yield Layer.of("test-error", "Tests", "Its error", note, scale, replace(made, minus=seen)).recent()
