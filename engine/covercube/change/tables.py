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
    """Sum the tiles' rows whenever they have doubled, so that neither memory nor time outgrows the tables."""
    pairs, stability, waiting = list[Rows](), list[Rows](), 0
    for tile_pairs, tile_stability in tallies:
        if waiting > _ROWS_HELD and waiting > 2 * len(pairs[0]):
            pairs, stability = [_summed(pairs, _PAIRS).to_numpy()], [_summed(stability, _STABILITY).to_numpy()]
            waiting = len(pairs[0])
        pairs.append(tile_pairs)
        stability.append(tile_stability)
        waiting += len(tile_pairs)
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
        """Zones, pairs of periods and classes are numbers until a table is finished."""
        zoned = pairs["zone"] != EVERYWHERE
        whole, stability = pairs[~zoned].astype({"pixels": "int64"}), stability.astype({"pixels": "int64"})
        tables = {
            **self._by_place(whole, ()),
            "agreement": self._in_words(_agreement(whole[whole["pair"] >= len(self.periods)])),
            "stability": self._in_words(_with_share(stability[stability["class"].isin(self.names)], ["class"])),
            "change_categories": self._categories(stability),
        }
        if self.zones is not None:
            tables |= {f"zone_{name}": table for name, table in self._by_place(pairs[zoned], self.zones).items()}
        return tables

    def _by_place(self, pairs: Table, place: Iterable[str]) -> dict[str, Table]:
        same, moves = pairs[pairs["pair"] < len(self.periods)], pairs[pairs["pair"] >= len(self.periods)]
        areas = same.drop(columns="to").rename(columns={"pair": "time", "from": "class"})
        tables = {"areas": _with_share(areas, ["zone", "time"]), "transitions": moves, "net_change": _net(moves)}
        if self.ranks:
            tables["directions"] = self._directions(moves)
        return {name: self._in_words(table, place) for name, table in tables.items()}

    def _directions(self, moves: Table) -> Table:
        steps = np.sign(moves["from"].map(self.ranks) - moves["to"].map(self.ranks))
        steps = steps.mask(moves["from"] == moves["to"], 0).rename("direction")
        table = moves.groupby(["zone", "pair", steps], dropna=False)[_SUMS].sum().reset_index()
        table["direction"] = table["direction"].map(DIRECTIONS).fillna("other change")
        return _with_share(table, ["zone", "pair"])

    def _categories(self, stability: Table) -> Table:
        sums = stability.groupby(np.searchsorted(self.categories, stability["changes"], "right"))[_SUMS].sum()
        table = sums.reindex(list(CATEGORIES), fill_value=0).rename(CATEGORIES).reset_index(names="category")
        return self._in_words(table.assign(share=table["hectares"] / table["hectares"].sum()))

    def _in_words(self, table: Table, place: Iterable[str] = ()) -> Table:
        """With the `place` columns for each zone, dates for each period or pair, and a name beside each class."""
        days, codes = np.array([period.start for period in self.periods]), pd.Index(self.names)
        names, columns = pd.array(list(self.names.values()), str), dict[str, Any]()
        for key, values in ((key, column.to_numpy()) for key, column in table.items()):
            if key == "zone":
                columns |= {name: self.zones[name].array.take(values) for name in place}
            elif key == "pair":
                columns["start"], columns["end"] = days[period_pairs(len(days))].T[:, values]
            elif key == "time":
                columns[key] = days[values]
            else:
                # Tiles finish in any order, so the last digits of a sum are not repeatable.
                columns[key] = values.round(6) if values.dtype.kind == "f" else values
            if key == "class":
                columns["name"] = names.take(codes.get_indexer(values))
        columns |= {f"{key}_name": names.take(codes.get_indexer(table[key])) for key in ("from", "to") if key in table}
        return pd.DataFrame(columns, copy=False)


def _with_share(table: Table, keys: list[str]) -> Table:
    return table.assign(share=table["hectares"] / table.groupby(keys)["hectares"].transform("sum"))


def _net(moves: Table) -> Table:
    """Hectares that each class kept, gained and lost, among the pixels that both maps hold."""
    keys = ["zone", "pair"]
    kept, moved = (moves["hectares"].where((moves["from"] == moves["to"]) == same, 0) for same in (True, False))
    losses = moves[keys].assign(**{"class": moves["from"]}, kept=kept, gain=0.0, loss=moved)
    gains = moves[keys].assign(**{"class": moves["to"]}, kept=0.0, gain=moved, loss=0.0)
    table = pd.concat([losses, gains]).groupby([*keys, "class"], as_index=False).sum()
    return table.assign(net=table["gain"] - table["loss"])


def _agreement(moves: Table) -> Table:
    """Each later map scored against the earlier one, by area."""
    rows = []
    for pair, table in moves.groupby("pair"):
        codes, places = np.unique([table["to"], table["from"]], return_inverse=True)
        matrix = np.zeros((len(codes), len(codes)))
        matrix[tuple(places)] = table["hectares"]
        rows.append({"pair": pair, "pixels": table["pixels"].sum(), **Accuracy(matrix).scores()})
    return pd.DataFrame(rows, columns=["pair", "pixels", *Accuracy([[1]]).scores()]).astype({"pair": "int64"})
