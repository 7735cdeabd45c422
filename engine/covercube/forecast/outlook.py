"""Plans and publishes the two stores: the newest issue in forecast.zarr, and the test issues in hindcast.zarr."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.forecast.card import Card
from covercube.forecast.earlier import continued
from covercube.forecast.history import step_of
from covercube.forecast.issue import IssueTile
from covercube.forecast.layout import forecast_layout, hindcast_layout, thresholds_of
from covercube.forecast.models import Request
from covercube.forecast.record import Record
from covercube.forecast.section import Forecast
from covercube.job import Job
from covercube.learn.files import ModelFile
from covercube.learn.tiling import bounding
from covercube.store import Draft, Layout, Piece, Published, Slices


@dataclass(frozen=True)
class Outlook:
    """A model, applied to a cube."""

    job: Job
    cube: Published
    section: Forecast
    model: ModelFile

    @cached_property
    def card(self) -> Card:
        return Card.of(self.model)

    @property
    def thresholds(self) -> tuple[float, ...]:
        return thresholds_of(self.cube, self.section)

    def batched(self, issues: Sequence[int]) -> list[Sequence[int]]:
        """Issues that share one reading of the history. A longer history has larger groups, and so no more of them."""
        size = max(8, step_of(self.cube, self.card.split.trained_until) // 9)
        return [issues[first : first + size] for first in range(0, len(issues), size)]

    def issue(self, held: Published | None) -> tuple[Published, int]:
        """Add the issue from the newest period to the `held` store, or redo it. Also says how many tasks ran."""
        cube, section, newest = self.cube, self.section, forecast_layout(self.cube, self.section)
        layout = continued(held, newest) if held else newest
        notes = {**(held.notes if held else {"models": {}}), "inputs": cube.token(section.layers)}
        notes["models"] = {**notes["models"], str(cube.periods[-1]): self.model.id}
        if len(layout.periods) == 1:  # there is no earlier issue to keep anything for
            layout = newest
        elif held and ("horizon" in notes or held.layout.leads != section.horizon):
            notes["horizon"] = section.horizon
        draft, step = self._draft("forecast", layout), len(layout.periods) - 1
        record = Record.of(cube, section.layers, section.coarsen)
        asked = [variable.name for variable in newest.variables]
        retired = [variable.name for variable in layout.variables if variable.name not in asked]

        def plan() -> Iterator[Piece]:
            for piece in self._pieces(layout, asked, record, {len(cube.periods) - 1: step}):
                yield replace(piece, inputs=fingerprint(piece.inputs, section.horizon)) if "horizon" in notes else piece
                if retired:
                    blank = partial(_blank, retired, step, (layout.leads, *piece.tile.shape))
                    yield Piece(retired, [step], piece.tile, "retired", blank)

        draft.build(self.job.runner, plan, "forecast", gpu=self.card.model != "default")
        return self.job.publish(draft, notes), draft.computed

    def hindcast(self) -> tuple[Published | None, int]:
        """Issue from every period that a test period follows. A cube without one has no hindcast."""
        cube, split = self.cube, self.card.split
        issues = range(max(1, step_of(cube, split.test_from)) - 1, len(cube.periods) - 1)
        if not issues:
            (self.job.output / "hindcast.zarr").remove()
            return None, 0
        layout, sites = hindcast_layout(cube, self.section, cube.periods[issues[0] : -1]), split.test * split.sampled
        tiles = tuple(tile for tile in layout.tiles if not sites or any((site & tile).size for site in sites))
        draft = self._draft("hindcast", replace(layout, tiles=tiles))
        record, names = Record.of(cube, self.section.layers), [variable.name for variable in layout.variables]

        def plan() -> Iterator[Piece]:
            for group in self.batched(issues):
                yield from self._pieces(draft.layout, names, record, {n: n - issues[0] for n in group}, sites)

        draft.build(self.job.runner, plan, "hindcast", gpu=self.card.model != "default")
        held_out = "sites, over periods that training also saw" if split.shares_periods else "periods"
        return self.job.publish(draft, {"model": self.model.id, "held_out": held_out}), draft.computed

    def _draft(self, store: str, layout: Layout) -> Draft:
        """What holds no earlier forecast is replaced whenever its shape changes."""
        held, free = self.job.find(store), store == "hindcast" or len(layout.periods) == 1
        resized = free and held is not None and held.layout.leads != layout.leads
        job = replace(self.job, overwrite=self.job.overwrite or resized)
        return job.draft(store, replace(layout, simulated=layout.simulated or self.card.simulated), summary=free)

    def _pieces(
        self, layout: Layout, names: list[str], record: Record, steps: Mapping[int, int], sites: Sequence[Window] = ()
    ) -> Iterator[Piece]:
        """Every tile, from one group of issues. `steps` maps periods of the cube to steps of the store."""
        section, periods, thresholds = self.section, len(self.cube.periods), self.thresholds
        known = min(periods, max(steps) + 1 + section.horizon * ("observed" in section.scenarios))
        inputs = fingerprint(self.model.id, self.cube.token(section.layers, range(known)))
        for tile in layout.tiles:
            parts = tuple(site & tile for site in sites if (site & tile).size)
            window = bounding(parts or [tile])
            request = Request(self.model, record, window, list(steps), section.horizon, section.scenarios)
            task = IssueTile(request, tile, layout.leads, steps, thresholds, periods, parts)
            yield Piece(names, list(steps.values()), tile, inputs, task)


def _blank(names: Sequence[str], step: int, shape: tuple[int, ...]) -> Slices:
    return [(name, step, np.broadcast_to(np.float32(np.nan), shape)) for name in names]
