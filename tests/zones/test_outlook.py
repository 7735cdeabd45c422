"""A planted forecast: its pixels err by 15 points on their own, and each paddock by a known amount as a whole."""

import numpy as np
import pandas as pd
import pytest
import shapely

import covercube
from covercube.core.zones import Zones
from covercube.store import Variable
from covercube.zones.stage import run
from tests.outputs import fences, publish_forecast
from tests.stores import albers, job_at, periods, publish

SIDE, COUNT, LEADS = 8, 24, 2
GRID, TIMES = albers((SIDE, SIDE * COUNT)), periods(41)
SPREADS = np.tile([2.0, 8.0], COUNT // 2)
CHANCES = np.random.default_rng(1).permutation(COUNT) * 0.04


def by_paddock(values):
    return np.repeat(values, SIDE, -1)[..., None, :] * np.ones(GRID.shape, np.float32)


def planted():
    """The cube, and the hindcast from each of its periods but the last. Errors double at the second lead."""
    rng = np.random.default_rng(0)
    cover = by_paddock(rng.uniform(40, 60, (len(TIMES) + 1, COUNT)))
    shared = rng.standard_normal((len(TIMES) - 1, LEADS, COUNT)) * SPREADS * [[1], [2]]
    own = 15 * rng.standard_normal((*shared.shape[:2], *GRID.shape))
    return cover[:-1].astype(np.float32), np.stack([cover[1:-1], cover[2:]], 1) + by_paddock(shared) + own


def tables(folder, runner, cover, hindcast):
    shapes = {f"P{n}": shapely.box(n * SIDE, 0, (n + 1) * SIDE, SIDE) for n in range(COUNT)}
    fences(shapes, GRID, owner=["Ann", "Bo"] * (COUNT // 2)).to_file(folder / "paddocks.gpkg")
    chance = by_paddock(np.broadcast_to(CHANCES, (1, LEADS, COUNT)))
    with job_at(folder / "out", runner) as job:
        publish(job, {"cover": cover}, grid=GRID, variables=[Variable("cover", attrs={"units": "%"})])
        publish_forecast(job, "forecast", GRID, TIMES[-1:], np.full_like(chance, 55), chance)
        if hindcast is not None:
            publish_forecast(job, "hindcast", GRID, TIMES[:-1], hindcast, np.where(np.isnan(hindcast), np.nan, 0.5))
        run(job, Zones(path=folder / "paddocks.gpkg", group="owner"))
    return job, covercube.open(folder / "out", "zone_forecasts")


@pytest.fixture(scope="module")
def made(tmp_path_factory, runner):
    return tables(tmp_path_factory.mktemp("planted"), runner, *planted())


def test_an_interval_is_as_wide_as_the_paddocks_own_errors(made):
    _, table = made
    for lead in (1, 2):
        rows = table[(table["source"] == "forecast") & (table["lead"] == lead)]
        true = 2 * 1.645 * np.hypot(SPREADS * lead, 15 / SIDE)
        ratios = (rows["q95"] - rows["q05"]).to_numpy() / true
        assert np.all((ratios > 0.65) & (ratios < 1.4))
        assert [ratios[::2].mean(), ratios[1::2].mean()] == pytest.approx([1, 1], abs=0.1)
        assert set(rows["errors"]) == {len(TIMES) - lead}
    assert set(rows["calibrated_on"]) == {"own errors"}


def test_intervals_hold_what_they_claim(made):
    job, table = made
    for row in covercube.open(job.output.url, "metrics/zones")["intervals"]:
        assert (row["coverage_50"], row["coverage_90"]) == pytest.approx((0.5, 0.9), abs=0.05)
    assert table.loc[table["errors"] < 6, "q05"].isna().all()


def test_later_observations_cannot_change_an_interval(made, tmp_path, runner):
    cover, hindcast = planted()
    cover[20:] += 30
    _, changed = tables(tmp_path, runner, cover, hindcast)
    known = made[1]["issued"] < pd.Timestamp(TIMES[20].start)
    differs = made[1]["q95"].fillna(0) != changed["q95"].fillna(0)
    assert not differs[known].any()
    assert differs[~known].all()


def test_a_paddock_outside_the_test_sites_borrows_the_errors_of_the_others(tmp_path, runner):
    cover, hindcast = planted()
    hindcast[..., :SIDE] = hindcast[..., SIDE : 2 * SIDE - 1] = np.nan
    _, table = tables(tmp_path, runner, cover, hindcast)
    rows = table[(table["source"] == "forecast") & (table["lead"] == 1)][:3]
    assert list(rows["calibrated_on"]) == ["all zones", "all zones", "own errors"]
    pooled = np.sqrt(np.mean(SPREADS**2) + (15 / SIDE) ** 2)
    assert rows["q95"].iloc[0] - 55 == pytest.approx(1.68 * pooled, rel=0.1)


def test_without_a_hindcast_there_is_no_interval(tmp_path, runner):
    _, table = tables(tmp_path, runner, planted()[0], None)
    assert table[["q05", "q95"]].isna().all(axis=None)
    assert (set(table["calibrated_on"]), set(table["mean"])) == ({"none"}, {55})


def test_alerts_rank_paddocks_by_the_area_expected_under_the_threshold(made):
    alerts, order, cover = covercube.open(made[0].output.url, "alerts"), np.argsort(-CHANCES), planted()[0]
    assert list(alerts["zone"]) == [f"P{n}" for n in order]
    assert list(alerts["group"]) == [["Ann", "Bo"][n % 2] for n in order]
    assert list(alerts["rank"]) == list(range(1, COUNT + 1))
    assert set(alerts["time"].dt.date) == {TIMES[-1].end}
    np.testing.assert_allclose(alerts["expected_hectares"], CHANCES[order] * SIDE**2 * 0.09, 1e-5)
    below = cover[:, 0, ::SIDE] < 50
    np.testing.assert_equal(alerts["latest_share"].to_numpy(), below[-1, order])
    np.testing.assert_equal(alerts["usual_share"].to_numpy(), np.median(below[1::4], 0)[order])


def test_a_forecast_that_the_cube_has_outgrown_raises_no_alert(tmp_path, runner):
    cover = planted()[0]
    tables(tmp_path, runner, cover, None)
    with job_at(tmp_path / "out", runner) as job:
        longer = {"cover": np.concatenate([cover, cover[:1]])}
        publish(job, longer, grid=GRID, variables=[Variable("cover", attrs={"units": "%"})])
        run(job, Zones(path=tmp_path / "paddocks.gpkg"))
    assert sorted(file.stem for file in tmp_path.glob("out/tables/*.csv")) == ["zones"]
