"""Each zone's forecasts, with an interval from the errors that the model made on that zone's own mean.

Pixels err together, though not wholly. So neither the mean of their quantiles, nor that narrowed by their
number, is an interval for the zone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from covercube.access.stores import chances, dates, spelled
from covercube.access.zonal import Measure
from covercube.core.digest import fingerprint
from covercube.core.grid import Window
from covercube.store import Array, Published
from covercube.zones.ledger import Series

LEVELS = {"q05": 0.05, "q25": 0.25, "q75": 0.75, "q95": 0.95}
FEWEST_ERRORS = 6
_OWN_SHARE = 0.5  # of a zone's forecast area, for an error to count as the zone's own

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Errors:
    """A hindcast less what was then observed. `first` is the step of the cube that it is first issued from."""

    hindcast: Array
    cube: Array
    first: int
    periods: int

    @property
    def leads(self) -> int:
        return self.hindcast.leads

    def observed(self, step: int) -> range:
        return range(self.first + step + 1, min(self.periods, self.first + step + 1 + self.leads))

    def read(self, steps: Sequence[int], window: Window) -> NDArray[np.float32]:
        errors = self.hindcast.read(steps, window)
        for issue, step in zip(errors, steps, strict=True):
            seen = self.observed(step)
            issue[: len(seen)] -= self.cube.read(seen, window)
            issue[len(seen) :] = np.nan
        return errors


@dataclass(frozen=True)
class Outlook:
    """One target. `stores` holds the cube, the forecast, and the hindcast if there is one."""

    stores: Mapping[str, Published]
    target: str

    def series(self) -> Iterator[tuple[str, Series]]:
        for source in self._sources:
            store = self.stores[source]
            for name in (self.target, *chances(store, self.target).values()):
                yield f"{source}.{name}", Series(Measure(store.array(name)), store.grid, store.tokens[name])
        if hindcast := self.stores.get("hindcast"):
            cube, made = self.stores["cube"], hindcast.tokens[self.target]
            first = cube.periods.index(hindcast.periods[0])
            errors = Errors(hindcast.array(self.target), cube.array(self.target), first, len(cube.periods))
            tokens = [fingerprint(made[n], cube.token([self.target], errors.observed(n))) for n in range(len(made))]
            yield f"errors.{self.target}", Series(Measure(errors), hindcast.grid, tokens)

    def table(self, measured: Mapping[str, pd.DataFrame], zones: Any) -> pd.DataFrame:
        """A row for each zone, issue and lead, of the hindcast and then of the forecast."""
        cube, forecasts = self.stores["cube"], pd.concat(self._rows(source, measured) for source in self._sources)
        seen = measured[f"cube.{self.target}"]
        seen = seen.assign(**dates(cube, seen["step"], 0)).set_index(["place", "time"])
        below = [name for name in forecasts if name.startswith("hectares_below_")]
        observed = seen[["valid_hectares", "mean", *below]].where(seen["valid_hectares"] > 0).add_prefix("observed_")
        table = forecasts.reset_index(drop=True).join(observed, on=["place", "time"])
        table = table.join(self._intervals(table, measured, len(zones)))
        table = table.sort_values(["place", "issued", "lead"], kind="stable", ignore_index=True)
        names = zones[[key for key in ("zone", "group") if key in zones]].iloc[table.pop("place")]
        return pd.concat([names.reset_index(drop=True).assign(target=self.target), table], axis=1)

    @property
    def _sources(self) -> list[str]:
        return [source for source in ("hindcast", "forecast") if source in self.stores]

    def _rows(self, source: str, measured: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        store, keys = self.stores[source], ["place", "step", "lead"]
        means = measured[f"{source}.{self.target}"].set_index(keys)
        for threshold, name in chances(store, self.target).items():
            share = measured[f"{source}.{name}"].set_index(keys)["mean"]
            means[f"hectares_below_{spelled(threshold)}"] = share * means["valid_hectares"]
            means[f"share_below_{spelled(threshold)}"] = share
        means = means[(means["valid_hectares"] > 0) | (source == "forecast")].reset_index()
        when = dates(store, means.pop("step"), means.pop("lead"))
        return pd.concat([pd.DataFrame({"source": source, **when}, means.index), means], axis=1)

    def _intervals(self, table: pd.DataFrame, measured: Mapping[str, pd.DataFrame], zones: int) -> pd.DataFrame:
        """Student's t on the root mean square of the errors that were known at each issue, bias included."""
        spread, count, own = np.full(len(table), np.nan), np.zeros(len(table), int), np.zeros(len(table), bool)
        if hindcast := self.stores.get("hindcast"):
            errors, whole = self._errors(measured, zones)
            issues = np.array([period.start for period in hindcast.periods], "datetime64[M]")
            elapsed = (table["issued"].to_numpy().astype("datetime64[M]") - issues[0]).astype(int)
            known = (elapsed // hindcast.periods[0].months - table["lead"].to_numpy() + 1).clip(0, len(issues))
            cell = known, table["lead"].to_numpy() - 1, table["place"].to_numpy()
            squares, pooled = np.where(whole, errors**2, np.nan), _mean(errors**2)
            (spread, count), (shared, issued) = (
                (figure[cell[: figure.ndim]] for figure in _running(each)) for each in (squares, pooled)
            )
            own = count >= FEWEST_ERRORS
            spread, count = np.where(own, spread, shared), np.where(own, count, issued)
        enough = (count >= FEWEST_ERRORS) & table["mean"].notna().to_numpy()
        attrs, freedom = self.stores["cube"].variable(self.target).attrs, np.arange(1, count.max(initial=0) + 2)
        columns = {
            name: (table["mean"] + spread * stdtrit(freedom, level)[count - 1])
            .clip(attrs.get("valid_min"), attrs.get("valid_max"))
            .where(enough)
            for name, level in LEVELS.items()
        }
        basis = np.where(enough, np.where(own, "own errors", "all zones"), "none")
        return pd.DataFrame({**columns, "calibrated_on": basis, "errors": count})

    def _errors(self, measured: Mapping[str, pd.DataFrame], zones: int) -> tuple[Floats, NDArray[np.bool_]]:
        """The (issue, lead, zone) errors, and which were measured over enough of their zone to be its own."""
        hindcast, found = self.stores["hindcast"], measured[f"errors.{self.target}"]
        errors, areas = np.full((2, len(hindcast.periods), hindcast.layout.leads, zones), np.nan)
        cell = found["step"], found["lead"] - 1, found["place"]
        errors[cell], areas[cell] = found["mean"], found["valid_hectares"]
        forecast = measured[f"forecast.{self.target}"].groupby("place")["valid_hectares"].max()
        return errors, areas >= _OWN_SHARE * forecast.reindex(range(zones)).to_numpy()


def held(table: pd.DataFrame) -> list[dict[str, Any]]:
    """How often each interval held the observed mean. Every one was set before its own error was known.

    A forecast is not checked against a glimpse of its zone, nor is a hindcast of a corner against the whole.
    """
    areas = table[["valid_hectares", "observed_valid_hectares"]]
    rows = table[areas.min(axis=1) >= _OWN_SHARE * areas.max(axis=1)].dropna(subset=["q05", "observed_mean"])
    inside = {
        f"coverage_{width}": rows["observed_mean"].between(rows[low], rows[high])
        for width, low, high in ((50, "q25", "q75"), (90, "q05", "q95"))
    }
    groups = rows.assign(**inside).groupby(["target", "lead"], sort=False)
    figures = groups.agg(forecasts=("zone", "size"), issues=("issued", "nunique"), **{n: (n, "mean") for n in inside})
    return list(figures.reset_index().to_dict("records"))


def _mean(squares: Floats) -> Floats:
    """Over zones."""
    counts = np.isfinite(squares).sum(-1)
    return np.asarray(np.nansum(squares, -1) / np.where(counts, counts, np.nan))


def _running(squares: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The root mean and the count of the first 0, 1, 2, ... issues' squares."""
    padded = np.concatenate([np.full_like(squares[:1], np.nan), squares])
    counts = np.isfinite(padded).cumsum(0)
    return np.sqrt(np.nancumsum(padded, 0) / np.maximum(counts, 1)), counts
