"""Statistics of a store's variables by zone, as tasks and as the tables that they add up to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.access.coverage import Patch
from covercube.access.stores import dates, has_classes, spelled
from covercube.core.grid import Window
from covercube.kernels.zonal import class_areas, zone_statistics
from covercube.store import Array, Published, Variable

PERCENTILES = (5, 25, 50, 75, 95)

_PIXELS_A_READ, _PIXELS_A_TASK = 4_000_000, 16_000_000


class Images(Protocol):
    """A stored array, or something computed from several."""

    @property
    def leads(self) -> int: ...

    def read(self, steps: Sequence[int], window: Window) -> NDArray[np.float32]: ...


@dataclass(frozen=True)
class Measure:
    """The area-weighted figures of some images. A result has a row for each step, lead and zone."""

    images: Images
    percentiles: tuple[int, ...] = ()
    thresholds: tuple[float, ...] = ()

    @property
    def settings(self) -> object:
        return self.percentiles, self.thresholds, *[self.images.leads] * bool(self.images.leads)

    def __call__(self, patch: Patch, steps: Sequence[int]) -> pd.DataFrame:
        levels, thresholds = np.array(self.percentiles, np.float64) / 100, np.array(self.thresholds, np.float32)
        planes = _planes(self.images.read, self.images.leads, patch, steps)
        figures = np.concatenate([zone_statistics(plane, *patch.runs, levels, thresholds) for plane in planes])
        names = ["valid_hectares", "mean", *(f"p{level:02}" for level in self.percentiles)]
        names += [f"hectares_below_{spelled(threshold)}" for threshold in self.thresholds]
        return _keyed(pd.DataFrame(figures, columns=names, dtype=np.float32), patch, steps, self.images.leads)


@dataclass(frozen=True)
class Count:
    """The hectares of each class. A result has a row for each step, lead and zone, and each class that it holds."""

    images: Array

    @property
    def settings(self) -> object:
        return {"classes": list(self.images.variable.classes)}

    def __call__(self, patch: Patch, steps: Sequence[int]) -> pd.DataFrame:
        variable, tables = self.images.variable, []
        for index, plane in enumerate(_planes(self.images.read_stored, self.images.leads, patch, steps)):
            codes = np.array(sorted({*(variable.classes or pd.unique(plane))} - {variable.missing}), np.int32)
            areas = class_areas(plane.astype(np.int32), *patch.runs, codes)
            zones, kinds = np.nonzero(areas)
            tables.append((zones + index * len(patch.zones), codes[kinds], areas[zones, kinds]))
        rows, codes, hectares = map(np.concatenate, zip(*tables, strict=True))
        return _keyed(pd.DataFrame({"class": codes, "hectares": hectares}, rows), patch, steps, self.images.leads)


def measure_of(array: Array, thresholds: Iterable[float] = ()) -> Measure | Count:
    return Count(array) if has_classes(array.variable) else Measure(array, PERCENTILES, tuple(thresholds))


def measure_all(
    wanted: Mapping[str, tuple[Measure | Count, Sequence[Patch], Sequence[int]]],
    run: Callable[[Any, str], list[pd.DataFrame]],
) -> dict[str, list[pd.DataFrame]]:
    """Each measure on its patches at its steps, as one table for each task. `run` maps tasks."""
    tasks = [
        (name, partial(measure, patch, some))
        for name, (measure, patches, steps) in wanted.items()
        for patch in patches
        for some in _divided(steps, _PIXELS_A_TASK // max(1, patch.size * max(1, measure.images.leads)))
    ]
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in wanted}
    for (name, _), table in zip(tasks, run([task for _, task in tasks], "zones"), strict=True):
        tables[name].append(table)
    return tables


def named(table: pd.DataFrame, zones: Any, store: Published, variable: Variable) -> pd.DataFrame:
    """A task's rows with names and dates in place of numbers, and with shares. `zones` holds `hectares`."""
    table = table.sort_values(["place", "step", "lead"], kind="stable", ignore_index=True)
    places, hectares = table.pop("place").to_numpy(), zones["hectares"].to_numpy(np.float32)
    keys = {key: zones[key].astype("category").array.take(places) for key in ("zone", "group") if key in zones}
    keys |= {"layer": repeated(variable.name, len(table))}
    keys |= dates(store, table.pop("step"), table.pop("lead"), variable.static)
    if "class" in table:
        names = {code: variable.classes.get(code, str(code)) for code in table["class"].unique()}
        table.insert(1, "name", table["class"].map(names).astype(str).astype("category"))
        whole = table["hectares"].groupby(
            [places, *(keys[key] for key in ("issued", "time") if key in keys)], dropna=False
        )
        table["share"] = table["hectares"] / whole.transform("sum")
    else:
        table.insert(0, "hectares", hectares[places])
        table.insert(2, "valid_share", table["valid_hectares"] / table["hectares"])
        for name in [name for name in table if name.startswith("hectares_below_")]:
            table[name] = table[name].where(table["valid_hectares"] > 0)
            table[name.replace("hectares", "share")] = table[name] / table["valid_hectares"]
    return pd.concat([pd.DataFrame(keys), table], axis=1)


def repeated(text: str, rows: int) -> Any:
    return pd.Categorical.from_codes(np.zeros(rows, np.int8), [text])


def joined(tables: Sequence[pd.DataFrame], simulated: bool) -> pd.DataFrame:
    """As one table to hand over. The stores hold single precision, so more digits would only lengthen a file."""
    texts = defaultdict(set)
    for table in tables:
        for name in table.select_dtypes(["object", "string", "category"]):
            texts[name].update(table[name].dropna().unique())
    words = {name: pd.CategoricalDtype(sorted(values)) for name, values in texts.items()}
    table = pd.concat([each.astype({n: words[n] for n in words if n in each}) for each in tables], ignore_index=True)
    kinds = {name: "Int64" if name == "class" else "float32" for name in table.select_dtypes("float64")}
    kinds.pop("threshold", None)
    table = table.astype(kinds)
    return table.assign(simulated=True) if simulated else table


def _planes(read: Any, leads: int, patch: Patch, steps: Sequence[int]) -> Iterator[NDArray[Any]]:
    """The patch's pixels at each step and lead."""
    for some in _divided(steps, _PIXELS_A_READ // max(1, patch.size * max(1, leads))):
        parts = [read(some, window).reshape(-1, window.size) for window in patch.windows]
        yield from parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _divided(steps: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (steps[first : first + max(1, size)] for first in range(0, len(steps), max(1, size)))


def _keyed(table: pd.DataFrame, patch: Patch, steps: Sequence[int], leads: int) -> pd.DataFrame:
    """The table's index counts (step, lead, zone). Leads start at 1, and are 0 where there are none."""
    step, lead, zone = np.unravel_index(table.index.to_numpy(), (len(steps), max(1, leads), len(patch.zones)))
    keys = {"step": np.asarray(steps)[step], "lead": lead + bool(leads), "place": patch.zones[zone]}
    return table.assign(**{name: values.astype(np.int32) for name, values in keys.items()}).reset_index(drop=True)
