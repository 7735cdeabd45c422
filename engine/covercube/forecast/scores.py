"""Tables of scores, from the sums that `tally` makes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from covercube.core.grid import Grid, Window
from covercube.core.periods import Period

_KEYS = ["target", "site", "issue", "lead", "method"]


def scores(sums: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """One row of scores for each combination of these columns. A score that cannot be had is NaN."""
    totals = sums.drop(columns=[key for key in _KEYS if key not in by]).groupby(by, sort=False).sum(min_count=1)
    pixels, low = totals.pixels.astype(int), totals.low_pixels.astype(int)
    columns = {
        "pixels": pixels,
        "mae": totals.absolute / pixels,
        "bias": totals.error / pixels,
        "rmse": np.sqrt(totals.square / pixels),
        "nrmse": np.sqrt(totals.square / totals.variation),
        "ssim": totals.similarity / totals.windows,
        "low_pixels": low,
        "low_mae": totals.low_absolute / low,
        "low_bias": totals.low_error / low,
        "pinball": totals.pinball / pixels,
        "coverage_50": totals.inside_50 / pixels,
        "coverage_90": totals.inside_90 / pixels,
    }
    for threshold in (name.removeprefix("brier_") for name in totals if name.startswith("brier_")):
        columns[f"brier_skill_{threshold}"] = 1 - totals[f"brier_{threshold}"] / totals[f"usual_{threshold}"]
    table = pd.DataFrame(columns).replace([np.inf, -np.inf], np.nan).reset_index()
    return table.sort_values([key for key in by if key != "method"], kind="stable", ignore_index=True)


def decay(by_lead: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The least-squares slope of MAE and SSIM against the lead."""

    def slope(values: pd.Series) -> float:
        leads = by_lead.lead[values.dropna().index]
        return float(np.polyfit(leads, values.dropna(), 1)[0]) if len(leads) > 1 else np.nan

    return by_lead.groupby(by, sort=False).agg(mae_decay=("mae", slope), ssim_decay=("ssim", slope)).reset_index()


def by_season(sums: pd.DataFrame, periods: Sequence[Period]) -> pd.DataFrame:
    """The first lead, by the time of year that is forecast."""
    first = sums[sums.lead == 1]
    names = [period.season if period.step == "season" else f"{period.start:%m}" for period in periods]
    return scores(first.assign(season=np.array(names)[first.issue + 1]), ["target", "season", "method"])


def by_site(sums: pd.DataFrame, sites: Mapping[int, Window], grid: Grid, weather: pd.DataFrame) -> pd.DataFrame:
    """The model at each site: its scores at the first lead, their decay, and what the site is like."""
    model, keys = sums[sums.method == "model"], ["target", "site"]
    first = model[model.lead == 1]
    totals = first.groupby(keys).sum(numeric_only=True)
    land = pd.DataFrame({"mean": totals.observed / totals.pixels, "spread": np.sqrt(totals.variation / totals.pixels)})
    centres = [grid.transform @ (site.col + site.width / 2, site.row + site.height / 2) for site in sites.values()]
    places = pd.DataFrame(centres, index=list(sites), columns=["x", "y"]).join(weather.add_prefix("mean_"))
    table = scores(first, keys).merge(decay(scores(model, [*keys, "lead"]), keys), on=keys)
    return table.join(land, on=keys).join(places, on="site")


def correlations(sites: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r across sites, between each score and each trait of a site. It needs three sites."""
    traits = [name for name in sites if name == "spread" or name.startswith("mean")]
    rows = []
    for target, table in sites.groupby("target", sort=False):
        matrix = table[["mae", "ssim", *traits]].corr(min_periods=3)
        rows += [(target, trait, len(table), matrix.mae[trait], matrix.ssim[trait]) for trait in traits]
    return pd.DataFrame(rows, columns=["target", "trait", "sites", "mae_correlation", "ssim_correlation"])
