"""A store being built: tasks write its chunks, and publishing makes them visible all at once."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.runner import Runner
from covercube.store import root
from covercube.store.array import PENDING, Array
from covercube.store.changes import conflict, frame
from covercube.store.layout import Layout, Variable
from covercube.store.lease import Lease
from covercube.store.ledger import Ledger, Row
from covercube.store.outbox import Outbox
from covercube.store.published import Published, layout_from_json, layout_to_json

Slices = Iterable[tuple[str, int, NDArray[Any]]]
"""What a task computes: a variable's name, a step, and the tile's values, which are (y, x) or (lead, y, x)."""

LEDGER = ".ledger"


@dataclass(frozen=True)
class Piece:
    """One task's share of a store: these variables at these steps (a static one at step 0) on one tile.

    `inputs` is a fingerprint of all that the values depend on besides the layout, or one for each variable.
    `compute` is picklable.
    """

    variables: Sequence[str]
    steps: Sequence[int]
    tile: Window
    inputs: str | Mapping[str, str]
    compute: Callable[[], Slices]


@dataclass(frozen=True)
class _Write:
    """Computes a piece, and stores the slices that are out of date."""

    compute: Callable[[], Slices]
    tile: Window
    arrays: Mapping[str, Array]
    stale: Mapping[Row, str]

    def __call__(self) -> dict[Row, str]:
        with Outbox() as outbox:
            digests = {
                (name, step): self.arrays[name].write(step, self.tile, values, outbox)
                for name, step, values in self.compute()
                if (name, step) in self.stale
            }
        if len(digests) < len(self.stale):
            raise ValueError(f"a task did not compute {sorted(self.stale.keys() - digests.keys())}")
        return digests


class Draft:
    """The next state of a store. Until `publish`, readers see the last one, or nothing.

    New periods and variables are written in place, where no metadata points yet. Revisions of published
    chunks wait under PENDING. A replacement is built whole beside the store, and swapped in.
    """

    def __init__(self, location: Location, layout: Layout, *, overwrite: bool = False, summary: bool = False) -> None:
        """A `summary` is replaced when its layout conflicts with the published one; other stores refuse."""
        self.layout = layout
        self.computed = 0
        self._target = location
        self._old = Published.find(location)
        reason = self._old and conflict(self._old.layout, layout)
        if reason and not (overwrite or summary):
            raise InputError(
                f"{location} cannot be extended: {reason}. Undo that change, choose another `output`, "
                "or replace the store with --overwrite on this stage's own command (on `run`, it replaces every store)."
            )
        self._replacing = self._old is not None and bool(overwrite or reason)
        self._location = Location(f"{location}.next") if self._replacing else location
        self._old = None if self._replacing else self._old
        self._resumable = self._old is not None or (self._location / LEDGER / "frame").read() == self._frame
        ledger = self._location / LEDGER / ("segments" if self._resumable else "none")
        self._ledger = Ledger(ledger, layout.grid.tile_count)
        self._planned: set[Row] = set()
        self._arrays = {variable.name: self._array(variable) for variable in layout.variables}
        self._meanings = {
            v.name: fingerprint(v.dtype, v.missing, v.scale, v.static, v.definition) for v in layout.variables
        }
        self._begun = False

    def array(self, name: str) -> Array:
        """A handle through which a later task reads what earlier ones wrote."""
        return self._arrays[name]

    def digest(self, name: str, step: int, tile: Window) -> str:
        """A digest of a finished slice, for the `inputs` of a piece that reads it."""
        row = name, 0 if self._arrays[name].variable.static else step
        return self._ledger.digest(row, self.layout.grid.tile_index(tile))

    def is_current(self, name: str, step: int, tile: Window, inputs: str) -> bool:
        return self._ledger.holds((name, step), self.layout.grid.tile_index(tile), self._key(name, step, inputs))

    def outdated(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """The pieces that `build` would compute."""
        return (piece for piece in pieces if self._stale(piece))

    def build(self, runner: Runner, plan: Callable[[], Iterable[Piece]], label: str, *, gpu: bool = False) -> None:
        """Compute each planned piece that the ledger does not hold. The plan is called twice, never held."""
        self._begin()
        grid, total = self.layout.grid, 0
        for piece in plan():
            self._planned.update((name, step) for name in piece.variables for step in piece.steps)
            stale = self._stale(piece)
            total += bool(stale)
            for row in stale:
                self._ledger.withdraw(row, grid.tile_index(piece.tile))
        if not total:
            return
        self._ledger.flush()
        try:
            for task, digests in runner.run(self._tasks(plan()), label, total, gpu=gpu):
                for row, digest in digests.items():
                    self._ledger.record(row, grid.tile_index(task.tile), task.stale[row], digest)
                self.computed += 1
                self._ledger.flush_if_due()
        finally:
            self._ledger.flush()

    def compact(self) -> None:
        """Tidy the ledger of a draft that is kept for later runs but never published."""
        self._ledger.compact()

    def publish(self, lease: Lease, recipe: str, notes: Mapping[str, Any] | None = None) -> Published:
        """Make the draft visible. Steps that no plan mentioned keep their published values."""
        self._begin()
        self._discard_unplanned()
        layout = layout_from_json(layout_to_json(self.layout))
        store = Published(self._target, layout, self._tokens(), json.loads(json.dumps(notes or {})))
        held = (self._location / PENDING).files()
        if self._old is not None and store.manifest == self._old.manifest and not held:
            self._ledger.compact()
            return store
        from covercube.store.metadata import documents

        files, top = documents(store, recipe)
        lease.check()
        self._ledger.compact()
        if self._replacing:
            self._swap()
        for key, data in files.items():
            (self._target / key).write(data)
        root.write(self._target, top, self._revised(held))
        if held:
            _finish_revision(self._target)
        return store

    @property
    def _frame(self) -> bytes:
        return fingerprint(frame(self.layout)).encode()

    def _array(self, variable: Variable) -> Array:
        published = self._old is not None and variable.name in self._old.variables
        protected = len(self._old.layout.steps(variable)) if self._old and published else 0
        return Array(self._location, variable, self.layout.grid, self.layout.leads, protected, self.layout.zarr_format)

    def _begin(self) -> None:
        """Clear up after an interrupted run. Nothing is written before this."""
        if self._begun:
            return
        self._begun = True
        if self._old is not None and self._old.revising:
            _finish_revision(self._location)
        if not self._resumable:
            _erase(self._location)
            (self._location / LEDGER / "frame").write(self._frame)
            self._ledger = Ledger(self._location / LEDGER / "segments", self.layout.grid.tile_count)

    def _key(self, name: str, step: int, inputs: str) -> str:
        period = None if self._arrays[name].variable.static else self.layout.periods[step]
        return fingerprint(f"{self._meanings[name]} {period and (period.start, period.months)} {inputs}")

    def _stale(self, piece: Piece) -> dict[Row, str]:
        tile = self.layout.grid.tile_index(piece.tile)
        inputs = dict.fromkeys(piece.variables, piece.inputs) if isinstance(piece.inputs, str) else piece.inputs
        keys = {(name, step): self._key(name, step, inputs[name]) for name in piece.variables for step in piece.steps}
        return {row: key for row, key in keys.items() if not self._ledger.holds(row, tile, key)}

    def _tasks(self, pieces: Iterable[Piece]) -> Iterator[_Write]:
        for piece in pieces:
            if stale := self._stale(piece):
                arrays = {name: self._arrays[name] for name in piece.variables}
                yield _Write(piece.compute, piece.tile, arrays, stale)

    def _row(self, key: str) -> Row:
        name, step, *_ = key.replace("/c/", "/").split("/")
        return name, 0 if self._arrays[name].variable.static else int(step)

    def _discard_unplanned(self) -> None:
        """Drop what an interrupted run began to revise and this one did not take up."""
        pending = self._location / PENDING
        orphans = [key for key in pending.files() if self._row(key) not in self._planned]
        for key in orphans:
            self._ledger.withdraw(self._row(key))
        self._ledger.flush()
        for key in orphans:
            (pending / key).unlink()

    def _tokens(self) -> dict[str, list[str]]:
        def token(name: str, step: int) -> str:
            if self._old and step < self._arrays[name].protected and (name, step) not in self._planned:
                return self._old.tokens[name][step]
            return self._ledger.token((name, step))

        return {v.name: [token(v.name, step) for step in self.layout.steps(v)] for v in self.layout.variables}

    def _revised(self, keys: list[str]) -> list[str]:
        rows = {self._row(key) for key in keys}
        static = {name for name, _ in rows if self._arrays[name].variable.static}
        return sorted(static | {str(self.layout.periods[step]) for name, step in rows if name not in static})

    def _swap(self) -> None:
        """A ledger counts only while its frame is there, so the frame leaves first and arrives last."""
        _erase(self._target)
        (self._location / LEDGER / "frame").unlink()
        self._location.move(self._location.files(), self._target)
        (self._target / LEDGER / "frame").write(self._frame)
        self._location.remove()


def _erase(location: Location) -> None:
    """Unpublish first, then forget, then delete: an interruption leaves nothing that claims to be whole."""
    root.remove(location)
    (location / LEDGER / "frame").unlink()
    location.remove()


def _finish_revision(location: Location) -> None:
    """Move the held chunks into place. The root already describes them, so this can be run again."""
    pending = location / PENDING
    pending.move(pending.files(), location)
    pending.remove()
    root.write(location, root.read(location) or {}, [])
