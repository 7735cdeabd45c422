"""A published store, as later stages see it. Its root document alone says what it holds."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from covercube.core.digest import fingerprint
from covercube.core.errors import CovercubeError, InputError, choices
from covercube.core.grid import Grid, Window
from covercube.core.location import Location
from covercube.core.periods import Period
from covercube.store import root
from covercube.store.array import Array
from covercube.store.layout import Layout, Variable

if TYPE_CHECKING:
    import xarray

FORMAT = 1


@dataclass(frozen=True)
class Published:
    """`tokens` holds a digest of the values of each variable and step; `notes` is the stage's own JSON."""

    location: Location
    layout: Layout
    tokens: Mapping[str, list[str]]
    notes: Mapping[str, Any]
    revising: tuple[str, ...] = ()

    @staticmethod
    def find(location: Location) -> "Published | None":
        """The store at this place, or None if nothing is published there."""
        documents = root.read(location)
        if documents is None:
            return None
        attrs = root.attributes(documents)
        if "covercube_format" not in attrs:
            raise InputError(f"{location} was not made by covercube. Move it, or choose another `output`.")
        if attrs["covercube_format"] > FORMAT:
            raise InputError(
                f"{location} has format {attrs['covercube_format']}, and this covercube reads up to {FORMAT}. "
                "Upgrade covercube."
            )
        manifest = json.loads(attrs["covercube_manifest"])
        layout = layout_from_json(manifest["layout"])
        return Published(location, layout, manifest["tokens"], manifest["notes"], tuple(attrs.get("revising", ())))

    @staticmethod
    def open(location: Location) -> "Published":
        store = Published.find(location)
        if store is None:
            raise InputError(f"{location} is not published. Run the stage that makes it first.")
        if store.revising:
            raise CovercubeError(
                f"{location} is being revised ({', '.join(store.revising)}). Wait for that run, or run it again."
            )
        return store

    @property
    def manifest(self) -> str:
        fields = {"layout": layout_to_json(self.layout), "tokens": self.tokens, "notes": self.notes}
        return json.dumps(fields, sort_keys=True, separators=(",", ":"))

    @property
    def grid(self) -> Grid:
        return self.layout.grid

    @property
    def tiles(self) -> tuple[Window, ...]:
        return self.layout.tiles

    @property
    def periods(self) -> tuple[Period, ...]:
        return self.layout.periods

    @property
    def variables(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.layout.variables}

    @property
    def extent(self) -> str:
        """The size in words, such as "88 x 54 pixels, 99 seasons from 2000-03 to 2024-09"."""
        (height, width), periods = self.grid.shape, self.periods
        if not periods:
            return f"{width} x {height} pixels"
        count = f"{len(periods)} {'issue' if self.layout.leads else periods[0].step}{'s' * (len(periods) > 1)}"
        span = f"from {periods[0]} to {periods[-1]}" if len(periods) > 1 else f"({periods[0]})"
        return f"{width} x {height} pixels, {count} {span}"

    def variable(self, name: str, key: str = "") -> Variable:
        """A variable by name. `key` is where the recipe names it, for the message if there is none."""
        if name not in self.variables:
            named = (other for other in self.variables if not other.endswith("_count"))
            store = self.location.url.rsplit("/", 1)[-1]
            raise InputError(f"{key}{': ' if key else ''}{store} has no layer '{name}'. {choices(name, named)}")
        return self.variables[name]

    def array(self, name: str) -> Array:
        return Array(self.location, self.variable(name), self.grid, self.layout.leads, 0, self.layout.zarr_format)

    def token(self, names: Iterable[str], steps: Iterable[int] | None = None) -> str:
        """Changes if, and only if, the values of these variables at these steps (or any) change."""
        chosen = range(len(self.periods)) if steps is None else list(steps)
        rows = [(self.tokens[name], self.variable(name).static) for name in names]
        return fingerprint([row if static else [row[step] for step in chosen] for row, static in rows])

    def dataset(self, **options: Any) -> "xarray.Dataset":
        """The store as any analyst opens it."""
        import xarray

        dataset: xarray.Dataset = xarray.open_zarr(self.location.url, consolidated=True, **options)
        return dataset


def layout_to_json(layout: Layout) -> dict[str, Any]:
    """The layout as it reads back from JSON, so that it compares equal to a stored one."""
    indices = [layout.grid.tile_index(tile) for tile in layout.tiles]
    fields = {
        "grid": layout.grid.to_json(),
        "tiles": None if len(indices) == layout.grid.tile_count else indices,
        "periods": [period.start.isoformat() for period in layout.periods],
        "months": layout.periods[0].months if layout.periods else None,
        "variables": [asdict(variable) for variable in layout.variables],
        "leads": layout.leads,
        "definition": layout.definition,
        "simulated": layout.simulated,
        "zarr_format": layout.zarr_format,
    }
    return dict(json.loads(json.dumps(fields)))


def layout_from_json(fields: dict[str, Any]) -> Layout:
    grid = Grid.from_json(fields["grid"])
    tiles = grid.tiles
    return Layout(
        grid,
        tuple(tiles if fields["tiles"] is None else (tiles[index] for index in fields["tiles"])),
        tuple(Period(date.fromisoformat(start), fields["months"]) for start in fields["periods"]),
        tuple(Variable(**variable) for variable in fields["variables"]),
        fields["leads"],
        fields["definition"],
        fields["simulated"],
        fields.get("zarr_format", 3),
    )
