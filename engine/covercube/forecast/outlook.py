"""Plans and publishes the two stores: the newest issue in forecast.zarr, and the test issues in hindcast.zarr."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.core.periods import Period
from covercube.forecast.card import Card
from covercube.forecast.issue import IssueTile
from covercube.forecast.models import Request
from covercube.forecast.record import Record
from covercube.forecast.section import Forecast
from covercube.forecast.split import step_of
from covercube.forecast.variables import thresholds_of, variables
from covercube.job import Job
from covercube.learn.files import ModelFile
from covercube.learn.tiling import bounding
from covercube.store import Draft, Layout, Piece, Published

# A task holds the whole history of its tile, and a hindcast task holds several issues too.
_FORECAST_TILE, _HINDCAST_TILE = 512, 256


@dataclass(frozen=True)
class Outlook:
    """A model, applied to a cube."""

    job: Job
    cube: Published
    section: Forecast
    model: ModelFile

    @property
    def card(self) -> Card:
        return Card.of(self.model)

    @property
    def thresholds(self) -> tuple[float, ...]:
        return thresholds_of(self.cube, self.section)

    def batched(self, issues: Sequence[int]) -> list[Sequence[int]]:
        """Issues that share one reading of the history. A longer history has larger groups, and so no more of them."""
        size = max(8, step_of(self.cube, self.card.split.trained_until) // 9)
        return [issues[first : first + size] for first in range(0, len(issues), size)]

    def record(self, coarsen: int = 1) -> Record:
        return Record.of(self.cube, self.section.layers, coarsen)

    def issue(self) -> tuple[Published, int]:
        """Add or redo the issue from the newest period. Returns the store, and how many tasks ran."""
        before, newest = None if self.job.overwrite else self.job.find("forecast"), self.cube.periods[-1]
        periods = [*(period for period in (before.periods if before else ()) if period < newest), newest]
        models = {**(before.notes["models"] if before else {}), str(newest): self.model.id}
        record = self.record(self.section.coarsen)
        draft = self.job.draft("forecast", self._layout(record, periods, _FORECAST_TILE))
        self._build(draft, record, [{len(self.cube.periods) - 1: len(periods) - 1}], "forecast")
        notes = {"models": models, "inputs": self.cube.token(self.section.layers)}
        return self.job.publish(draft, notes), draft.computed

    def hindcast(self) -> tuple[Published | None, int]:
        """Issue from every period that a test period follows. A cube without one has no hindcast."""
        split = self.card.split
        issues = range(max(1, step_of(self.cube, split.test_from)) - 1, len(self.cube.periods) - 1)
        if not issues:
            (self.job.output / "hindcast.zarr").remove()
            return None, 0
        layout = self._layout(self.record(), self.cube.periods[issues[0] : -1], _HINDCAST_TILE)
        sites = split.test if split.sampled else ()
        tiles = tuple(tile for tile in layout.tiles if not sites or any((site & tile).size for site in sites))
        draft = self.job.draft("hindcast", replace(layout, tiles=tiles), summary=True)
        groups = [{issue: issue - issues[0] for issue in group} for group in self.batched(issues)]
        self._build(draft, self.record(), groups, "hindcast", sites)
        held_out = "sites, over periods that training also saw" if split.shares_periods else "periods"
        return self.job.publish(draft, {"model": self.model.id, "held_out": held_out}), draft.computed

    def _layout(self, record: Record, periods: Sequence[Period], largest_tile: int) -> Layout:
        grid = replace(record.grid, tile=min(self.cube.grid.tile, largest_tile))
        side = grid.tile * record.coarsen
        touched = {(cell.row // side, cell.col // side) for tile in self.cube.tiles for cell in tile.cells(side, side)}
        tiles = tuple(tile for tile in grid.tiles if (tile.row // grid.tile, tile.col // grid.tile) in touched)
        held, simulated = tuple(variables(self.cube, self.section)), self.cube.layout.simulated or self.card.simulated
        return Layout(grid, tiles, tuple(periods), held, self.section.horizon, simulated=simulated)

    def _build(
        self,
        draft: Draft,
        record: Record,
        groups: Sequence[Mapping[int, int]],
        label: str,
        sites: Sequence[Window] = (),
    ) -> None:
        """Forecast every tile from each group of issues, which maps periods of the cube to steps of the store."""
        section, periods, thresholds = self.section, len(self.cube.periods), self.thresholds
        names = [variable.name for variable in draft.layout.variables]
        foresight = section.horizon * ("observed" in section.scenarios)

        def plan() -> Iterator[Piece]:
            for steps in groups:
                seen = self.cube.token(section.layers, range(min(periods, max(steps) + 1 + foresight)))
                for tile in draft.layout.tiles:
                    parts = tuple(site & tile for site in sites if (site & tile).size)
                    window = bounding(parts) if parts else tile
                    request = Request(self.model, record, window, list(steps), section.horizon, section.scenarios)
                    task = IssueTile(request, tile, steps, thresholds, periods, parts)
                    yield Piece(names, list(steps.values()), tile, fingerprint(self.model.id, seen), task)

        draft.build(self.job.runner, plan, label, gpu=self.card.model != "default")
