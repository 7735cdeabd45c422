import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import generic_filter

from covercube.forecast.baselines import follow_target
from covercube.kernels import climatology as stats


def series(periods=30, pixels=531):
    rng = np.random.default_rng(0)
    values = rng.normal(50, 10, (periods, pixels)).astype(np.float32)
    return np.where(rng.random(values.shape) < 0.2, np.nan, values)


@pytest.mark.parametrize("per_year", [1, 4, 12])
def test_running_statistics_match_pandas(per_year):
    table = pd.DataFrame(series())
    seasons = table.groupby(table.index % per_year)
    mean = seasons.transform(lambda season: season.expanding().mean())
    anomaly = table - mean.shift(per_year)
    missed = (table - table.ffill().shift()).abs().where(anomaly.notna(), 0)
    expected = {
        stats.MEAN: mean,
        stats.LATEST: seasons.ffill(),
        stats.LAST: table.ffill(),
        stats.LEVEL: table.expanding().mean(),
        stats.ANOMALY: anomaly,
        stats.MISSES + 4: [0.5 ** (np.arange(n, -1, -1) / 6) @ missed.values[: n + 1] for n in table.index],
    }
    out = follow_target(series(), per_year, -2)
    assert np.isnan(out[:, :2]).all()
    for row, values in expected.items():
        np.testing.assert_allclose(out[row, 2:], values, atol=2e-4)


def test_a_later_period_changes_nothing_before_it():
    np.testing.assert_array_equal(follow_target(series(), 4, 5)[:, :15], follow_target(series()[:20], 4, 5))


def test_sensitivity_finds_the_season_in_which_rain_acts():
    cause = np.random.default_rng(0).normal(size=(1600, 3)).astype(np.float32)
    effect = np.roll(cause, 1, 0) * np.float32([0, 0, 0.8, 0] * 400)[:, None]
    slopes = stats.sensitivity(cause, effect, 4, 1596)
    np.testing.assert_allclose(slopes, [[0] * 3, [0.8] * 3, [0] * 3, [0] * 3], atol=0.02)


def test_a_neighbourhood_leaves_out_gaps_and_edges():
    image = series(9, 11)
    expected = generic_filter(image, np.nanmean, 3, mode="constant", cval=np.nan)
    np.testing.assert_allclose(stats.neighbourhood(image[None])[0], expected, rtol=1e-5)
