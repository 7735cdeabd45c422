"""The zones in order of the area that is expected to fall under each threshold in the next period."""

from collections.abc import Iterator

import pandas as pd

from covercube.access.stores import chances, spelled
from covercube.store import Published


def alerts(outlook: pd.DataFrame, history: pd.DataFrame, forecast: Published) -> Iterator[pd.DataFrame]:
    """One target's table for each threshold. The usual share is the median of that time of year."""
    target, newest = outlook["target"].iloc[0], pd.Timestamp(forecast.periods[-1].start)
    ahead = outlook[(outlook["source"] == "forecast") & (outlook["issued"] == newest) & (outlook["lead"] == 1)]
    now = history[history["time"] == newest].set_index("zone")
    alike = history[history["time"].dt.month == forecast.periods[-1].shift(1).start.month]
    for threshold in chances(forecast, target):
        hectares, share = (f"{kind}_below_{spelled(threshold)}" for kind in ("hectares", "share"))
        table = ahead[[key for key in ("zone", "group", "target", "time") if key in ahead]].assign(
            threshold=threshold,
            valid_hectares=ahead["valid_hectares"],
            expected_hectares=ahead[hectares],
            expected_share=ahead[share],
            latest_hectares=ahead["zone"].map(now[hectares]),
            latest_share=ahead["zone"].map(now[share]),
            usual_share=ahead["zone"].map(alike.groupby("zone", observed=True)[share].median()),
            **{name: ahead[name] for name in ("mean", "q05", "q95")},
        )
        table = table.sort_values("expected_hectares", ascending=False, kind="stable")
        table.insert(0, "rank", table["expected_hectares"].rank(method="min", ascending=False).astype("Int64"))
        yield table
