import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy import stats

from covercube import InputError
from covercube.core.zones import Zones
from tests.benchmark.cubes import GRID, SCORED, SECTION, TRUTH, benchmark, cube, layers, opened, spring
from tests.stores import job_at, periods, publish

PIXELS = [(0, 1), (8, 25), (21, 30), (41, 13), (30, 55), (17, 4)]


def zones(folder):
    TRUTH.paddocks.set_crs(GRID.crs, allow_override=True).to_file(folder / "paddocks.gpkg")
    return Zones(path=str(folder / "paddocks.gpkg"), id="NAME", group="PROPERTY")


@pytest.fixture(scope="module")
def built(tmp_path_factory, runner):
    folder = tmp_path_factory.mktemp("benchmark")
    ratings = {"NAME": TRUTH.paddocks["NAME"], "management": np.where(TRUTH.poor(2017), "poor", "good")}
    pd.DataFrame(ratings | {"condition": np.arange(48) % 4}).to_csv(folder / "ratings.csv", index=False)
    with job_at(folder, runner, zones=zones(folder)) as job:
        cube(job)
        return folder, opened(benchmark(job, ratings=str(folder / "ratings.csv"), mean_years=2))


@pytest.fixture
def job(tmp_path, runner):
    with job_at(tmp_path, runner) as job:
        yield job


def flagged(year):
    return (layers()["burnt"][max(spring(year) - 7, 0) : spring(year) + 1] > 0).any(axis=0) | (layers()["trees"] > 15)


def circle(row, col, pixels=2900 / 250):
    rows, cols = np.indices(GRID.shape)
    return np.hypot(rows - row, cols - col) <= pixels


def test_change_is_spring_to_spring_and_a_gap_in_either_year_is_a_gap(built):
    store, cover = built[1], layers()["cover"]
    assert store.time.dt.strftime("%Y-%m").values.tolist() == ["2015-09", "2016-09", "2017-09"]
    np.testing.assert_array_equal(store.change, cover[spring(SCORED)] - cover[spring(SCORED) - 4])
    np.testing.assert_array_equal(store.expected.isnull(), store.change.isnull())
    np.testing.assert_array_equal(store["quantile"].isnull(), store.change.isnull() | [flagged(y) for y in SCORED])


def test_all_that_is_made_from_a_simulation_says_so(built):
    folder, store = built
    assert "simulated" in store.attrs
    assert all(pd.read_csv(path)["simulated"].all() for path in folder.glob("tables/*.csv"))
    assert all(json.loads(path.read_text())["simulated"] for path in folder.glob("metrics/*.json"))


def test_a_fire_is_flagged_for_two_years(built):
    open_land = (layers()["trees"] <= 15)[5:12, 20:30]
    flags = built[1].flags.values[:, 5:12, 20:30][:, open_land]
    assert np.nanmedian(flags, axis=1).tolist() == [1, 2, 0]
    assert np.nanmin(built[1].flags.values[:, layers()["trees"] > 15]) == 3


@pytest.mark.parametrize(("row", "col"), PIXELS)
def test_neighbourhoods_and_deciles_equal_a_direct_calculation(built, row, col):
    store, types = built[1].sel(time="2016-09-01"), layers()["land_type"]
    cover, near = layers()["cover"][spring(2016)], circle(row, col) & ~flagged(2016)
    peers, past = cover[near & (types == types[row, col])], layers()["cover"][spring(range(2004, 2015)), row, col]
    percentile = stats.percentileofscore(peers, cover[row, col], "mean", "omit")
    rank = stats.percentileofscore(np.append(past, cover[row, col]), cover[row, col], "mean", "omit")
    assert store.swing[row, col] == pytest.approx(np.nanmean((store.change - store.expected).values[near]), abs=1e-3)
    assert store.regional[row, col] == pytest.approx(percentile, abs=0.051)
    assert store.decile[row, col] == rank // 10 + 1


@pytest.mark.parametrize(("row", "col"), [(21, 30), (41, 13)])
def test_the_trend_is_that_of_the_residuals_from_the_best_run_of_rain(built, row, col):
    cover, rain = (layers()[name][:, row, col].astype(float) for name in ("cover", "rain"))
    years = np.array([y for y in range(2005, 2018) if not (flagged(y)[row, col] or np.isnan(cover[spring(y)]))])
    runs = [[rain[s - far : s - near + 1].sum() for s in spring(years)] for near in (0, 1) for far in range(near, 7)]
    run, fit = max(((run, stats.linregress(run, cover[spring(years)])) for run in runs), key=lambda f: f[1].rvalue)
    residuals = cover[spring(years)] - fit.intercept - fit.slope * np.array(run)
    trend, found = stats.linregress(years, residuals), built[1].isel(y=row, x=col)
    left = residuals - trend.intercept - trend.slope * years
    memory = max(left[1:] @ left[:-1] / (left @ left), 0)
    freedom = len(years) * (1 - memory) / (1 + memory) - 3
    t = trend.slope / trend.stderr * (freedom / (len(years) - 2)) ** 0.5
    assert [found.trend, found.trend_rain_r] == pytest.approx([trend.slope, fit.rvalue], rel=1e-4)
    assert found.trend_p == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-4)


def test_means_over_years_and_zones_leave_out_what_is_flagged(built):
    folder, store = built
    xr.testing.assert_allclose(store.quantile_mean, store["quantile"].rolling(time=2, min_periods=1).mean(), atol=0.051)
    table = pd.read_csv(folder / "tables/benchmark.csv").set_index(["zone", "year"])
    pixels = np.array([pixel.extent.geom for pixel in map(GRID.crop, GRID.window.split(1))]).reshape(GRID.shape)
    paddock = TRUTH.paddocks.iloc[TRUTH.land.paddock[5, 20]]
    hectares, row = shapely.area(pixels & paddock.geometry) / 1e4, table.loc[paddock["NAME"], 2016]
    change, quantile = (store[name].values[1] for name in ("change", "quantile"))
    known = ~np.isnan(quantile)
    assert row["hectares_burnt"] == pytest.approx(hectares[flagged(2016) & (layers()["trees"] <= 15)].sum(), rel=1e-4)
    assert row["hectares_burnt"] > 0
    assert row["hectares_scored"] == pytest.approx(hectares[known].sum(), rel=1e-4)
    assert row["quantile"] == pytest.approx(np.average(quantile[known], weights=hectares[known]), rel=1e-4)
    assert row["change"] == pytest.approx(np.average(change[known], weights=hectares[known]), rel=1e-4)


def test_ratings_are_tested_against_the_zones_means(built):
    means = pd.read_csv(built[0] / "tables/benchmark.csv").query("year >= 2016").groupby("zone", sort=False)
    tests = pd.read_csv(built[0] / "tables/benchmark_ratings.csv").set_index(["layer", "test"])
    tau = stats.kendalltau(np.arange(48) % 4, means["quantile"].mean(), nan_policy="omit")
    assert tests.loc[("quantile", "condition"), ["tau_b", "p"]].tolist() == pytest.approx(list(tau))
    assert tests.loc[("quantile", "management"), "effect"] > 5
    assert tests.loc[("quantile", "management"), "p"] < 0.01


def test_the_model_beats_no_change_and_its_tails_hold_a_tenth(built):
    metrics = json.loads((built[0] / "metrics/benchmark.json").read_text())
    assert all(row["rmse"] < 0.85 * row["rmse of no change"] for row in metrics["validation"][:3])
    assert max(metrics["importance"], key=metrics["importance"].get) in ("start", "rain_lag3", "rain_lag2")
    rows, quantile = pd.DataFrame(metrics["calibration"]).query("layer == 'quantile'"), built[1]["quantile"]
    assert rows["pixels"].sum() == quantile.count()
    assert rows["pixels"] @ rows["% under 10"] == pytest.approx(100 * (quantile < 9.95).sum())
    assert [100 * tail.sum() / quantile.count() for tail in (quantile < 10, quantile > 90)] == pytest.approx(
        [10, 10], abs=2
    )


@pytest.mark.parametrize(
    "settings", [{"radius_km": 5.1}, {"method": "paper", "forest": {"trees": 5, "select": False, "mtry": 2}}]
)
def test_results_do_not_depend_on_tiling(tmp_path, runner, settings):
    stores = []
    for tile in (1024, 29):
        with job_at(tmp_path / str(tile), runner) as job:
            cube(job, tile=tile, last=2015)
            stores.append(opened(benchmark(job, **settings)))
    xr.testing.assert_equal(*stores)


def test_a_later_run_keeps_the_model_and_computes_only_what_is_new(job, built):
    cube(job, last=2016)
    first = benchmark(job, mean_years=2)
    assert benchmark(job, mean_years=2).computed == 0
    cube(job)
    second = benchmark(job, mean_years=2, train=None)
    assert second.store.notes["model"] == first.store.notes["model"]
    assert second.computed == 5  # the year's four pieces, and the trend
    xr.testing.assert_equal(opened(second), built[1])
    yearly = opened(benchmark(job, mean_years=1))
    np.testing.assert_array_equal(yearly.quantile_mean, yearly["quantile"])
    with pytest.raises(InputError, match=r"benchmark\.radius_km has changed.*--overwrite"):
        benchmark(job, radius_km=2)


def test_a_revised_year_changes_itself_and_the_next_and_a_noisy_year_keeps_its_tails(job, built):
    cover = layers()["cover"].copy()
    cover[spring(2016)] -= 10
    cover[spring(2017)] += np.random.default_rng(0).normal(0, 8, GRID.shape)
    cube(job, cover=cover)
    before = opened(benchmark(job, mean_years=2))
    np.testing.assert_allclose(np.nanmean(before.swing - built[1].swing, axis=(1, 2))[:2], [0, -10], atol=0.01)
    noisy = before["quantile"][2]
    assert [(noisy < 10).sum() / noisy.count(), (noisy > 90).sum() / noisy.count()] == pytest.approx(
        [0.1] * 2, abs=0.03
    )
    cube(job)
    xr.testing.assert_equal(opened(benchmark(job, mean_years=2)), built[1])


def test_a_run_with_nothing_new_imports_no_library_that_fits(built):
    code = f"""
import sys
from covercube.benchmark.stage import run
from covercube.benchmark.section import Benchmark
from covercube.core.zones import Zones
from covercube.runner import Runner
from tests.stores import job_at
zones = Zones(path=sys.argv[1] + "/paddocks.gpkg", id="NAME", group="PROPERTY")
with job_at(sys.argv[1], Runner(), zones=zones) as job:
    outcome = run(job, Benchmark(**{SECTION}, ratings=sys.argv[1] + "/ratings.csv", mean_years=2))
print(outcome.computed, *sys.modules.keys() & ["sklearn", "lightgbm", "statsmodels", "distributed", "numba"])
"""
    assert subprocess.check_output([sys.executable, "-c", code, built[0]], text=True) == "0\n"


@pytest.mark.parametrize(
    ("months", "season", "first"), [(1, "Feb", "2007-02"), (12, "SON", "2007-01"), (3, "DJF", "2006-12")]
)
def test_months_years_and_summers_are_benchmarked_without_any_predictor(job, months, season, first):
    cover = np.random.default_rng(0).random((8 * 12 // months - (months == 3), 12, 12), np.float32)
    times = periods(len(cover), pd.Timestamp("1999-12-01" if months == 3 else "2000-01-01").date(), months)
    publish(job, {"cover": cover}, times=times)
    bare = dict.fromkeys(("predictors", "land_types", "fire", "woody"))
    store = opened(benchmark(job, **bare, season=season, radius_km=0.1, train=[2001, 2006]))
    step = [f"{period.start:%Y-%m}" for period in times].index(first)
    assert store.time.dt.strftime("%Y-%m").values.tolist() == [first]
    np.testing.assert_array_equal(store.change[0], cover[step] - cover[step - 12 // months])
    assert np.corrcoef(store["quantile"].values.ravel(), cover[step].ravel())[0, 1] > 0.9


def test_maps_made_once_a_year_and_published_late_still_count_and_missing_rain_is_a_gap(job, built):
    steps = np.arange(55)[:, None, None]
    summers = (steps <= spring(2014)) & (steps % 4 == 3)
    yearly = {name: np.where(summers, layers()[name], np.nan) for name in ("trees", "land_type")}
    cube(job, **yearly, rain=np.where(steps < spring(2017), layers()["rain"], np.nan))
    outcome = benchmark(job)
    store = opened(outcome)
    xr.testing.assert_equal(store.flags, built[1].flags)
    assert abs(store.regional - built[1].regional).mean() < 0.1
    assert store["quantile"].count(["y", "x"]).values.astype(bool).tolist() == [True, True, False]
    assert "no pixel has all its inputs in 2017" in outcome.summary


def test_zones_that_miss_the_cube_are_refused(job, tmp_path):
    TRUTH.paddocks.to_file(tmp_path / "elsewhere.gpkg")
    cube(job, last=2015)
    with pytest.raises(InputError, match=r"no polygon of .* lies in the cube"):
        benchmark(replace(job, zones=Zones(path=str(tmp_path / "elsewhere.gpkg"))))


def test_a_property_with_no_land_round_it_is_refused(job, tmp_path):
    outline = GRID.geobox.extent.geom
    TRUTH.paddocks[:1].assign(geometry=outline).set_crs(GRID.crs, allow_override=True).to_file(tmp_path / "one.gpkg")
    cube(job, last=2015)
    alone = replace(job, zones=Zones(path=str(tmp_path / "one.gpkg"), id="NAME", group="PROPERTY"))
    for _ in ("before a model is fitted", "and after"):
        with pytest.raises(InputError, match=r"little land round 'Property 1'.*buffer_km: 2\.9"):
            benchmark(alone)
        benchmark(job)
