"""The stage with the default model."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from skimage.metrics import structural_similarity

from covercube import InputError
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.forecast import record, stage
from covercube.forecast.models.default import forecasting
from covercube.forecast.section import Forecast
from covercube.learn.files import ModelFile
from covercube.prospect import Prospect
from covercube.store import Layout, Published, Variable
from tests.forecast.planted import COVER, RAIN, best_baseline, contents, first_lead, forecast, opened, pasture
from tests.stores import albers, periods

SETTINGS = {"horizon": 8, "site_size": 16, "scenarios": ["dry", "wet", "observed"], "training": {"epochs": 4}}
QUANTILES = ["cover_q05", "cover_q25", "cover", "cover_q75", "cover_q95"]


def landscape(count=48):
    arrays = pasture(50)
    arrays["cover"][:, :2, :3] = np.nan  # a dam
    arrays["cover"][5::7, 8:12, 10:20] = np.nan  # cloud, last in period 47
    arrays["rain"][47:, 15, 20] = np.nan
    return {name: values[:count] for name, values in arrays.items()}


@pytest.fixture(scope="module")
def first(tmp_path_factory, runner):
    output = tmp_path_factory.mktemp("first")
    return output, forecast(output, runner, landscape(), drawn=True, **SETTINGS)


@pytest.fixture
def copy(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "copy")


def test_it_learns_a_moving_rain_driven_signal(first):
    """Without the rain the least MAE is 6.0, and without the movement 3.9 or more."""
    assert first_lead(first[1])["model"] < 3.2 < best_baseline(first[1]) / 2
    assert json.loads((first[0] / "metrics/forecast.json").read_text())["test"]["periods"] == 12
    assert (first[0] / "forecast.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("store", ["forecast", "hindcast"])
def test_quantiles_never_cross_and_agree_with_the_probabilities(first, store):
    issued = opened(first[0], store)
    assert issued.cover.dims == ("issued", "lead", "y", "x")
    assert issued.cover_q95.units == "%"
    quantiles = np.stack([issued[name].values[..., 2:, :] for name in QUANTILES])
    assert (np.diff(quantiles, axis=0) >= 0).all()
    assert quantiles.min() >= 0
    assert quantiles.max() == 100
    chance = issued.cover_below_70.values[..., 2:, :]
    for level, values in zip([0.05, 0.25, 0.5, 0.75, 0.95], quantiles, strict=True):
        assert chance[values < 70].min() >= level - 0.003
        assert chance[values > 70].max() <= level + 0.003


def test_intervals_are_calibrated_at_every_lead(first):
    """At the first lead most of the error is the climatology's, which keeps shrinking, so intervals err wide."""
    scores = pd.read_csv(first[0] / "tables/forecast_scores.csv").query("method == 'model'")
    assert scores.lead.tolist() == list(range(1, 9))
    assert 0.9 < scores.coverage_90.iloc[0] < 0.99
    assert scores.coverage_90[1:].between(0.86, 0.94).all()
    assert scores.coverage_50[1:].between(0.44, 0.56).all()


def test_gaps_stay_masked_clouded_pixels_are_forecast_and_a_missing_driver_is_flagged(first):
    issued = opened(first[0], "forecast").isel(issued=0)
    for name in (*QUANTILES, "cover_below_50", "driver_missing"):
        assert (issued[name].isnull() == np.isnan(landscape()["cover"][0])).all()
    assert np.argwhere(issued.driver_missing[0].values == 1).tolist() == [[15, 20]]


def test_scores_equal_an_independent_calculation(first):
    cover, hindcast = opened(first[0], "cube").cover, opened(first[0], "hindcast")
    scores = pd.read_csv(first[0] / "tables/forecast_scores.csv").set_index(["lead", "method"]).loc[2]
    truth, made = cover.values[37:], hindcast.sel(lead=2).isel(issued=slice(11))
    past = [cover.values[step % 4 : step - 1 : 4] for step in range(37, 48)]
    with pytest.warns(RuntimeWarning):
        climatology = np.array([np.nanmean(years, 0) for years in past])
    usual = np.array([(years < 70).sum(0) / np.maximum(1, np.isfinite(years).sum(0)) for years in past])
    seen, error = np.isfinite(truth), made.cover.values - truth
    misses = truth - np.stack([made[name].values for name in QUANTILES])
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])[:, None, None, None]
    brier = [np.square(chance - (truth < 70))[seen].mean() for chance in (made.cover_below_70.values, usual)]
    expected = {
        "mae": np.nanmean(abs(error)),
        "low_bias": error[truth < 50].mean(),
        "pinball": np.nanmean(misses * (levels - (misses < 0))),
        "coverage_90": ((misses[0] >= 0) & (misses[-1] <= 0))[seen].mean(),
        "brier_skill_70": 1 - brier[0] / brier[1],
    }
    assert scores.loc["model", list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    assert scores.mae["climatology"] == pytest.approx(np.nanmean(abs(climatology - truth)), rel=1e-4)
    last = pd.DataFrame(cover.values.reshape(48, -1)).ffill().values.reshape(cover.shape)[35:46]
    assert scores.mae["persistence"] == pytest.approx(np.nanmean(abs(last - truth)), rel=1e-4)

    by_lead = pd.read_csv(first[0] / "tables/forecast_scores.csv").query("method == 'model'")
    decay = pd.read_csv(first[0] / "tables/forecast_decay.csv").mae_decay[0]
    assert decay == pytest.approx(by_lead.mae.cov(by_lead.lead) / by_lead.lead.var())
    summer = pd.read_csv(first[0] / "tables/forecast_seasons.csv").set_index(["season", "method"]).mae["DJF", "model"]
    errors = abs(hindcast.cover.values[:, 0] - cover.values[36:])
    assert summer == pytest.approx(np.nanmean(errors[cover.time.dt.month[36:] == 12]), rel=1e-4)
    sites = pd.read_csv(first[0] / "tables/forecast_sites.csv")
    assert sites.mae[3] == pytest.approx(errors[:, 16:, 16:].mean(), rel=1e-4)
    related = pd.read_csv(first[0] / "tables/forecast_correlations.csv").set_index("trait").mae_correlation
    assert related["mean_rain"] == pytest.approx(np.corrcoef(sites.mae, sites.mean_rain)[0, 1])


def test_a_drier_scenario_gives_less_cover_and_known_rain_a_smaller_error(first):
    issued = opened(first[0], "forecast").isel(issued=0).sel(lead=2)
    assert (issued.cover_if_wet - issued.cover_if_dry).mean() == pytest.approx(0.3 * 2 * 0.84 * 25, rel=0.35)
    assert issued.cover_if_observed.isnull().all()
    errors = next(iter(first[1].tables.values()))[1]
    assert errors["model, observed drivers"] < 0.7 * errors["model"]


def test_future_seasons_cannot_change_a_hindcast(first, tmp_path, runner):
    changed = {name: np.concatenate([values[:38], values[38:, ::-1] / 3]) for name, values in landscape().items()}
    forecast(tmp_path, runner, changed, **SETTINGS)
    before, after = (opened(output, "hindcast").drop_vars("cover_if_observed") for output in (first[0], tmp_path))
    xr.testing.assert_equal(before.isel(issued=slice(3)), after.isel(issued=slice(3)))
    assert not before.cover[3].equals(after.cover[3])


def test_tiled_forecast_equals_untiled(first, tmp_path, runner, monkeypatch):
    """The model is applied, without training, to the same pixels in a cube of other tiles, read in bands."""
    monkeypatch.setattr(forecasting, "_HISTORY_BYTES", 20_000)
    settings = {"horizon": 8, "trained": str(first[0]), "test_from": "2011-09"}
    forecast(tmp_path, runner, landscape(), tile=14, **settings)
    tiled = opened(tmp_path, "forecast")
    xr.testing.assert_equal(tiled, opened(first[0], "forecast")[list(tiled)])


def test_a_rerun_does_nothing_and_imports_nothing_heavy(copy):
    code = f"""
import sys
from covercube.runner import Runner
from covercube.forecast import stage
from covercube.forecast.section import Forecast
from tests.stores import job_at
with Runner() as runner, job_at({str(copy)!r}, runner) as job:
    outcome = stage.run(job, Forecast(target="cover", drivers="rain", **{SETTINGS!r}))
print(outcome.computed, len(outcome.tables), {{"torch", "matplotlib", "numba", "distributed"}} & sys.modules.keys())
"""
    before = contents(copy)
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "0 2 set()\n"
    assert contents(copy) == before


def test_two_seasons_later_adds_an_issue_with_the_same_model_and_verifies_the_old(first, copy, runner):
    later = landscape(50)
    later["cover"][46] += 1  # a revision cannot change an earlier issue
    outcome = forecast(copy, runner, later, **SETTINGS)
    before, after = opened(first[0], "forecast"), opened(copy, "forecast")
    assert after.issued.dt.strftime("%Y-%m").values.tolist() == ["2011-12", "2012-06"]
    xr.testing.assert_equal(after.isel(issued=[0]), before)
    assert set(outcome.store.notes["models"].values()) == set(first[1].store.notes["models"].values())
    assert opened(copy, "hindcast").sizes["issued"] == 14
    verified = pd.read_csv(copy / "tables/verification.csv").query("method == 'model'")
    assert verified[["issued", "time"]].values.tolist() == [["2011-12-01", "2012-03-01"], ["2011-12-01", "2012-06-01"]]
    expected = np.nanmean(abs(before.cover[0, :2].values - later["cover"][48:]), (1, 2))
    np.testing.assert_allclose(verified.mae, expected, rtol=1e-4)


def test_a_mosaic_at_a_coarser_resolution_is_the_forecast_of_block_means(first, tmp_path, runner):
    arrays = {name: values[:, 2:].repeat(3, 1).repeat(3, 2)[..., :-1] for name, values in landscape().items()}
    settings = {"horizon": 1, "trained": str(first[0]), "test_from": "2011-12"}
    forecast(tmp_path / "coarse", runner, arrays, coarsen=3, **settings)
    forecast(tmp_path / "means", runner, {name: values[:, 2:] for name, values in landscape().items()}, **settings)
    coarse, means = opened(tmp_path / "coarse", "forecast"), opened(tmp_path / "means", "forecast")
    assert coarse.x[1] - coarse.x[0] == 90
    np.testing.assert_allclose(coarse.cover, means.cover, atol=0.01)


def test_a_large_area_is_tested_on_sampled_sites_and_forecast_everywhere(tmp_path, runner):
    arrays = {"cover": pasture(24, (32, 40))["cover"]}
    arrays["cover"][:, :, :16] = np.nan
    outcome = forecast(tmp_path, runner, arrays, drivers=[], sites=3, site_size=8, training={"epochs": 1})
    hindcast = opened(tmp_path, "hindcast").cover[:, 0].values
    assert np.isfinite(hindcast).sum((1, 2)).tolist() == [3 * 64] * 6
    assert opened(tmp_path, "forecast").cover[..., 16:].notnull().all()
    corners = 8 * np.argwhere(np.isfinite(hindcast[0, ::8, ::8]))
    pairs = [np.stack([hindcast, arrays["cover"][18:]], 1)[..., y : y + 8, x : x + 8] for y, x in corners]
    ssim = np.mean([structural_similarity(*pair.astype(float), data_range=100) for site in pairs for pair in site])
    assert outcome.tables["The model's other scores"][0]["ssim"] == pytest.approx(ssim)


def test_cleared_forest_is_not_forecast_to_grow_back_at_once(tmp_path, runner):
    """Training sees only noise round a steady level, so the fitted blend alone would miss by the whole 50."""
    cover = np.random.default_rng(0).normal(80, 2, (40, 6, 6)).astype(np.float32)
    cover[36:, :3] -= 50
    forecast(tmp_path, runner, {"cover": cover}, drivers=[], training={"epochs": 1})
    issued = opened(tmp_path, "forecast").cover[0, 0].values
    assert abs(issued[:3] - 30).mean() < 4
    assert abs(issued[3:] - 80).mean() < 1.2


def without_last_rain():
    arrays = landscape(49)
    arrays["rain"][-1] = np.nan
    return arrays


@pytest.mark.parametrize(
    ("arrays", "changes", "message"),
    [
        (without_last_rain(), {}, "'rain' has no values in 2012-03, the issue date.*time.end"),
        (None, {"target": "covr"}, "forecast.target.*Did you mean 'cover'"),
        (None, {"thresholds": [50, 70, 170]}, "170 is not inside the range of 'cover', 0 to 100"),
        (None, {"seed": 1}, "`forecast.seed` has changed.*covercube train"),
        (None, {"horizon": 9}, "horizon of 8.*covercube train"),
        (None, {"trained": "/no/such/output"}, "there is no model at"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(copy, runner, arrays, changes, message):
    kept = {path: data for path, data in contents(copy).items() if "cube.zarr" not in path.parts}
    with pytest.raises(InputError, match=message):
        forecast(copy, runner, arrays, **SETTINGS | changes)
    assert {path: data for path, data in contents(copy).items() if "cube.zarr" not in path.parts} == kept


@pytest.mark.parametrize(
    ("count", "changes", "message"),
    [
        (12, {}, "too short.*needs 10 seasons.*has 12, of which 3"),
        (20, {"model": "predrnn", "horizon": 8}, "too short.*predrnn model needs 25"),
        (20, {"test_from": "2030"}, "after the cube's last season"),
        (20, {"split": "sites"}, "needs at least 4"),
        (20, {"variables": [], "thresholds": [5000]}, "5000 is not inside"),
        (20, {"variables": [Variable.of_classes("cover", {1: "grass"})]}, "holds classes"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused(tmp_path, runner, count, changes, message):
    with pytest.raises(InputError, match=message):
        forecast(tmp_path, runner, pasture(count, (4, 4)), **changes)
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith(".")] == ["cube.zarr"]


def test_empty_seasons_are_no_history(tmp_path, runner):
    arrays = pasture(40, (4, 4))
    arrays["cover"][:27] = np.nan
    with pytest.raises(InputError, match=r"too short.*no values before 2006-12, which leaves 3 seasons"):
        forecast(tmp_path, runner, arrays)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variables": [COVER, replace(RAIN, attrs={"units": "m"})]}, "'rain' in units of 'mm'.*units of 'm'"),
        ({"months": 1}, "trained on seasons, and the cube holds months"),
        ({"drivers": []}, r"trained with `drivers: \[rain\]`"),
        ({"horizon": 9}, "horizon of 8"),
        ({"test_from": "2005"}, "after `test_from`"),
        ({"shape": (20, 27)}, "has seen this area up to 2009-03-01, and the cube ends with 2004-12"),
    ],
)
def test_a_trained_model_refuses_other_variables_units_or_steps(first, tmp_path, runner, changes, message):
    with pytest.raises(InputError, match=message):
        forecast(tmp_path, runner, pasture(20, changes.pop("shape", (4, 4))), trained=str(first[0]), **changes)


def test_a_short_history_is_foreseen_from_the_layout_alone(tmp_path):
    layout = Layout(albers((4, 4)), (), periods(12), (COVER,))
    output = Location(str(tmp_path))
    prospect = Prospect(Published(output / "cube.zarr", layout, {}, {}), output)
    with pytest.raises(InputError, match=r"too short.*needs 10 seasons"):
        stage.foresee(prospect, Forecast(target="cover", horizon=2))
    stage.foresee(prospect, Forecast(target="cover", horizon=2, test_from="2002-12"))


def test_a_few_series_are_forecast_without_torch_or_a_network(tmp_path, runner, monkeypatch):
    monkeypatch.setitem(sys.modules, "covercube.forecast.models.default.adjusting", None)
    outcome = forecast(tmp_path, runner, pasture(100, (2, 3)))
    assert first_lead(outcome)["model"] < 0.8 * best_baseline(outcome)


def test_only_the_first_leads_median_is_corrected_by_the_network(first):
    trust = ModelFile.find(Location(f"{first[0]}/models/forecast")).weights["0.trust"][0, :, 0]
    assert (trust > 0).tolist() == [True] + [False] * 7


def test_limits_from_training_give_way_where_the_land_is_past_them(tmp_path, runner):
    """The model learns where NDVI is never negative, and is applied where there is a lake."""
    ndvi = np.random.default_rng(0).normal(0.5, 0.02, (24, 3, 4)).astype(np.float32)
    settings = {"target": "ndvi", "drivers": []}
    forecast(tmp_path / "land", runner, {"ndvi": ndvi[..., :3]}, **settings)
    ndvi[:, 0] -= 0.8
    ndvi[:, 1] = (ndvi[:, 1] - 0.5).clip(0)
    forecast(tmp_path / "lake", runner, {"ndvi": ndvi}, trained=str(tmp_path / "land"), **settings)
    issued = opened(tmp_path / "lake", "forecast")
    np.testing.assert_allclose(issued.ndvi[..., 0, :], -0.3, atol=0.04)
    assert issued.ndvi_q05[..., 1, :].min() == 0


def test_a_coarse_window_is_averaged_in_parts(first, monkeypatch):
    monkeypatch.setattr(record, "_FINE_PIXELS", 7)
    coarse = record.Record.of(Published.open(Location(f"{first[0]}/cube.zarr")), ["cover"], 3)
    means = opened(first[0], "cube").cover[4:6].coarsen(y=3, x=3, boundary="pad").mean()
    np.testing.assert_allclose(coarse.read("cover", [4, 5], Window(1, 1, 6, 8)), means[:, 1:, 1:], rtol=1e-5)
