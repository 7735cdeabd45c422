"""Whether the benchmarks agree with a user's ratings of management and of land condition."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from covercube.benchmark.ratings import Rated
from covercube.benchmark.repeated import repeated_measures


def agreement(means: Any, rated: Rated, years: int) -> Any:
    """A DataFrame of tests on the zones' means, in so many years up to that of the ratings."""
    return pd.DataFrame(_tests(means[means["year"].between(rated.year - years + 1, rated.year)], rated))


def _tests(recent: Any, rated: Rated) -> Iterator[dict[str, Any]]:
    for layer in (name for name in ("quantile", "regional") if name in recent):
        values = recent.pivot(index="zone", columns="year", values=layer)
        if rated.poor:
            for row in repeated_measures(values.loc[list(rated.poor)].to_numpy(), np.array(list(rated.poor.values()))):
                yield {"layer": layer, **row}
        if rated.condition:
            yield {"layer": layer, **_condition(values.mean(axis=1), rated)}


def _condition(means: Any, rated: Rated) -> dict[str, Any]:
    """Classes count from the best, so a negative tau says that better land scores higher."""
    known = means.loc[list(rated.condition)].dropna()
    tau, p = kendalltau([rated.condition[zone] for zone in known.index], known) if len(known) > 2 else (np.nan, np.nan)
    return {"test": "condition", "zones": len(known), "tau_b": float(tau), "p": float(p)}
