"""The tables of change, from the tiles' tallies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covercube.change.histories import EVERYWHERE, Rows
from covercube.change.layers import CATEGORIES, DIRECTIONS
from covercube.core.periods import Period
from covercube.learn.accuracy import Accuracy

Table = Any

_SUMS = ["pixels", "hectares"]
_PAIRS = ["zone", "pair", "from", "to"]
_STABILITY = ["class", "changes"]
_ROWS_HELD = 1_000_000


def period_pairs(periods: int) -> NDArray[np.intp]:
    """Each period with itself, which gives its areas; then with the next; then the first with the last."""
    same, following = ([(step, step + ahead) for step in range(periods - ahead)] for ahead in (0, 1))
    return np.array(same + following + [(0, periods - 1)] * (periods > 2))


def add_up(tallies: Iterable[tuple[Rows, Rows]]) -> tuple[Table, Table]:
    """Sum the tiles' rows as they arrive, so that memory does not grow with the area."""
    pairs, stability, held = [], [], 0
    for tile_pairs, tile_stability in tallies:
        pairs.append(tile_pairs)
        stability.append(tile_stability)
        if (held := held + len(tile_pairs)) > _ROWS_HELD:
            pairs, stability, held = [_summed(pairs, _PAIRS).to_numpy()], [_summed(stability, _STABILITY).to_numpy()], 0
    return _summed(pairs, _PAIRS), _summed(stability, _STABILITY)


def _summed(rows: list[Rows], keys: list[str]) -> Table:
    table = pd.DataFrame(np.concatenate(rows), columns=[*keys, *_SUMS]).astype(dict.fromkeys(keys, "int64"))
    return table.groupby(keys, as_index=False).sum()


@dataclass(frozen=True)
class Tables:
    """`names` and `ranks` are by class code, and `zones` holds the columns that name each zone."""

    periods: Sequence[Period]
    names: Mapping[int, str]
    ranks: Mapping[int, int]
    categories: Sequence[int]
    zones: Table

    def of(self, pairs: Table, stability: Table) -> dict[str, Table]:
        days = np.array([period.start for period in self.periods])
        start, end = days[period_pairs(len(days))[pairs["pair"]]].T
        pairs = pairs.assign(start=start, end=end).sort_values(["zone", "pair"], kind="stable")
        whole = pairs[pairs["zone"] == EVERYWHERE].drop(columns="zone").astype({"pixels": "int64"})
        stability = stability.astype({"pixels": "int64"})
        tables = {
            **self._by_place(whole, []),
            "agreement": _agreement(whole[whole["start"] < whole["end"]]),
            "stability": self._stability(stability),
            "change_categories": self._categories(stability),
        }
        if self.zones is not None:
            zoned = pairs[pairs["zone"] != EVERYWHERE]
            zoned = zoned.assign(**{key: self.zones[key].to_numpy()[zoned["zone"]] for key in self.zones})
            tables |= {f"zone_{name}": table for name, table in self._by_place(zoned, list(self.zones)).items()}
        # Tiles finish in any order, so the last digits of a sum are not repeatable.
        return {name: table.round(6) for name, table in tables.items()}

    def _by_place(self, pairs: Table, place: list[str]) -> dict[str, Table]:
        same, moves = pairs[pairs["start"] == pairs["end"]], pairs[pairs["start"] < pairs["end"]]
        areas = same.rename(columns={"start": "time", "from": "class"})[[*place, "time", "class", *_SUMS]]
        transitions = moves[[*place, "start", "end", "from", "to", *_SUMS]]
        tables = {
            "areas": _with_share(self._named(areas), [*place, "time"]),
            "transitions": transitions.assign(from_name=self._name(moves["from"]), to_name=self._name(moves["to"])),
            "net_change": self._named(_net(moves, [*place, "start", "end"])),
        }
        if self.ranks:
            tables["directions"] = self._directions(moves, [*place, "start", "end"])
        return tables

    def _directions(self, moves: Table, keys: list[str]) -> Table:
        steps = np.sign(moves["from"].map(self.ranks) - moves["to"].map(self.ranks))
        direction = steps.mask(moves["from"] == moves["to"], 0).map(DIRECTIONS).fillna("other change")
        table = moves.assign(direction=direction).groupby([*keys, "direction"], as_index=False)[_SUMS].sum()
        return _with_share(table, keys)

    def _stability(self, stability: Table) -> Table:
        return _with_share(self._named(stability[stability["class"].isin(self.names)]), ["class"])

    def _categories(self, stability: Table) -> Table:
        sums = stability.groupby(np.searchsorted(self.categories, stability["changes"], "right"))[_SUMS].sum()
        table = sums.reindex(list(CATEGORIES), fill_value=0).rename(CATEGORIES).reset_index(names="category")
        return table.assign(share=table["hectares"] / table["hectares"].sum())

    def _name(self, codes: Table) -> Table:
        return codes.map(self.names).astype(str)

    def _named(self, table: Table) -> Table:
        table = table.copy()
        table.insert(table.columns.get_loc("class") + 1, "name", self._name(table["class"]))
        return table


def _with_share(table: Table, keys: list[str]) -> Table:
    return table.assign(share=table["hectares"] / table.groupby(keys)["hectares"].transform("sum"))


def _net(moves: Table, keys: list[str]) -> Table:
    """Hectares that each class kept, gained and lost, among the pixels that both maps hold."""
    kept, moved = (moves["hectares"].where((moves["from"] == moves["to"]) == same, 0) for same in (True, False))
    losses = moves[keys].assign(**{"class": moves["from"]}, kept=kept, gain=0.0, loss=moved)
    gains = moves[keys].assign(**{"class": moves["to"]}, kept=0.0, gain=moved, loss=0.0)
    table = pd.concat([losses, gains]).groupby([*keys, "class"], as_index=False).sum()
    return table.assign(net=table["gain"] - table["loss"])


def _agreement(moves: Table) -> Table:
    """Each later map scored against the earlier one, by area."""
    rows = []
    for (start, end), table in moves.groupby(["start", "end"], sort=False):
        codes, places = np.unique(table[["to", "from"]].to_numpy().T, return_inverse=True)
        matrix = np.zeros((len(codes), len(codes)))
        matrix[tuple(places)] = table["hectares"]
        rows.append({"start": start, "end": end, "pixels": table["pixels"].sum(), **Accuracy(matrix).scores()})
    return pd.DataFrame(rows, columns=["start", "end", "pixels", *Accuracy([[1]]).scores()])
