"""What becomes of the model and the earlier issues when the recipe or the cube changes."""

import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import covercube
from covercube import InputError
from covercube.core.location import Location
from covercube.forecast import stage
from covercube.store import Published
from tests.forecast.planted import COVER, RAIN, contents, forecast, opened, pasture


def until(count):
    return {name: values[:count] for name, values in pasture(28, (4, 4)).items()}


@pytest.fixture(scope="module")
def issued(tmp_path_factory, runner):
    output = tmp_path_factory.mktemp("issued")
    forecast(output, runner, until(24), scenarios="dry")
    return output


@pytest.fixture
def output(issued, tmp_path):
    return shutil.copytree(issued, tmp_path / "out")


def assert_first_issue_is_kept(issued, output):
    before = opened(issued, "forecast")
    xr.testing.assert_equal(opened(output, "forecast")[list(before)].isel(issued=[0], lead=slice(2)), before)


def verified(output):
    return pd.read_csv(output / "tables/verification.csv").query("method == 'model' and issued == '2005-12-01'")


def test_other_thresholds_and_scenarios_leave_the_earlier_issue_whole_and_verified(issued, output, runner):
    forecast(output, runner, until(26), thresholds=60)
    assert_first_issue_is_kept(issued, output)
    store = opened(output, "forecast")
    held = {name: store[name].notnull().all(["lead", "y", "x"]).values.tolist() for name in store}
    assert held["cover_below_50"] == held["cover_if_dry"] == [True, False]
    assert held["cover_below_60"] == [False, True]
    assert verified(output).brier_skill_70.notna().tolist() == [True, True]

    forecast(output, runner, None, thresholds=[50, 60])
    store = opened(output, "forecast")
    assert store.cover_below_50.notnull().all()
    assert {name for name in store if "retired" in store[name].attrs} == {"cover_below_70", "cover_if_dry"}


def test_a_horizon_can_shrink_and_grow(issued, output, runner):
    def leads():
        return [opened(output, store).cover.notnull().all(["y", "x"]).sum("lead").values for store in stores]

    stores = "forecast", "hindcast"
    forecast(output, runner, until(26), horizon=1)
    assert (leads()[0].tolist(), set(leads()[1])) == ([2, 1], {1})
    assert verified(output).lead.tolist() == [1, 2]
    forecast(output, runner, None, horizon=2)
    assert (leads()[0].tolist(), set(leads()[1])) == ([2, 2], {2})
    with pytest.raises(InputError, match=r"covercube train`. Earlier issues are kept"):
        forecast(output, runner, None, horizon=3)
    forecast(output, runner, None, horizon=3, command=stage.train)
    forecast(output, runner, None, horizon=3)
    assert (leads()[0].tolist(), set(leads()[1])) == ([2, 3], {3})
    assert_first_issue_is_kept(issued, output)
    assert forecast(output, runner, None, horizon=3).computed == 0


def test_another_target_is_trained_for_and_the_old_one_still_verified(issued, output, runner):
    settings = {"target": "rain", "drivers": []}
    trained = forecast(output, runner, until(26), command=stage.train, **settings)
    models = list(forecast(output, runner, None, **settings).store.notes["models"].values())
    assert models[0] != models[1] == json.loads(trained.files[0].read())["id"]
    assert_first_issue_is_kept(issued, output)
    assert verified(output)[["target", "model"]].values.tolist() == [["cover", models[0]]] * 2


def test_with_no_earlier_issue_the_store_holds_only_what_is_asked_for(output, runner):
    forecast(output, runner, None, thresholds=60, horizon=1)
    store = opened(output, "forecast")
    assert store.sizes["lead"] == 1
    assert [name for name in store if "below" in name or "if" in name] == ["cover_below_60"]


def test_another_grid_is_refused_until_overwrite_sets_the_issues_aside(issued, output, runner):
    with pytest.raises(InputError, match=r"the grid has changed.*--overwrite.*under earlier/"):
        forecast(output, runner, until(25), coarsen=2)
    assert list(contents(output / "forecast.zarr").values()) == list(contents(issued / "forecast.zarr").values())
    kept = forecast(output, runner, None, coarsen=2, overwrite=True).files[-1]
    assert opened(output, "forecast").cover.shape == (1, 2, 2, 2)
    xr.testing.assert_identical(covercube.open(kept.url, chunks=None).load(), opened(issued, "forecast"))


def test_months_are_not_added_to_a_store_of_seasons(output, runner):
    shutil.rmtree(output / "cube.zarr")
    forecast(output, runner, pasture(80, (2, 2)), months=1, command=stage.train)
    with pytest.raises(InputError, match="it holds seasons, and the cube months"):
        forecast(output, runner, None)


def test_a_file_that_is_no_model_is_named(output, runner):
    with pytest.raises(InputError, match=r"metrics/forecast.json is not a forecast model"):
        forecast(output, runner, None, trained=f"{output}/metrics/forecast.json")


def test_a_model_is_not_applied_to_a_driver_that_was_redefined(output, runner):
    shutil.rmtree(output / "cube.zarr")
    with pytest.raises(InputError, match="the definition of 'rain' has changed since it was trained"):
        forecast(output, runner, until(24), variables=[COVER, replace(RAIN, definition={"reduce": "mean"})])


def test_a_model_is_not_applied_to_a_cube_that_ends_inside_its_training(output, runner):
    for store in ("cube", "forecast"):
        shutil.rmtree(output / f"{store}.zarr")
    with pytest.raises(InputError, match="has seen this area up to 2004-09-01"):
        forecast(output, runner, until(16))


def test_more_memory_or_naming_its_own_model_changes_nothing(output, runner):
    for change in ({"training": {"memory_gb": 8}}, {"trained": str(output)}):
        assert forecast(output, runner, None, scenarios="dry", **change).computed == 0


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).parent.parent / "released/format-1.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    return tmp_path


def test_the_zones_see_only_what_the_recipe_now_asks_for(released):
    extent = Published.open(Location(f"{released}/out/cube.zarr")).grid.geobox.extent
    geopandas.GeoDataFrame({"name": ["all"]}, geometry=[extent.geom], crs=str(extent.crs)).to_file(released / "z.gpkg")
    changes = dict.fromkeys(["benchmark", "classify", "change"]) | {"zones": {"path": "z.gpkg", "id": "name"}}
    covercube.zones(released / "recipe.yaml", set=changes)
    assert set(covercube.open(released / "out", "tables/zones").layer) <= set(opened(released / "out", "cube"))
    changes |= {"time.end": "2024-11", "forecast.thresholds": 60, "forecast.horizon": 1}
    covercube.zones(released / "recipe.yaml", set=changes)
    assert opened(released / "out", "forecast").cover_below_50.shape[:2] == (2, 2)
    assert covercube.open(released / "out", "tables/alerts").threshold.tolist() == [60]
    assert set(covercube.open(released / "out", "tables/zone_forecasts").lead) == {1}


def test_a_format_1_model_forecasts_the_numbers_that_it_did(released, runner):
    output, settings = released / "out", {"thresholds": 50, "test_from": "2024-06"}
    before = opened(output, "forecast")
    assert forecast(output, runner, None, **settings).computed == 0
    assert forecast(output, runner, None, overwrite=True, **settings).computed == 2
    for name, values in opened(output, "forecast").items():
        np.testing.assert_allclose(values, before[name], atol=1e-4)
