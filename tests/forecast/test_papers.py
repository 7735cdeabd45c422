"""ConvLSTM, PredRNN and the twin, through the stage."""

import json
import signal
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import torch

from covercube import InputError
from covercube.core.location import Location
from covercube.forecast import stage
from covercube.forecast.card import Card
from covercube.forecast.models import sequence
from covercube.learn.files import ModelFile
from covercube.recipe import load
from covercube.runner import Runner
from tests.forecast.planted import best_baseline, first_lead, forecast, opened, pasture

SMALL = {"context": 3, "site_size": 16, "network": {"layers": 1, "filters": 8}}
BRIEF = {**SMALL, "training": {"epochs": 1}}

on_the_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU repeats exactly")


@pytest.fixture(scope="module")
def runner():
    """Networks this small only lose time on a second thread."""
    with Runner(workers=1) as runner:
        yield runner


def description(output):
    return ModelFile.find(Location(f"{output}/models/forecast")).description


@pytest.mark.parametrize("model", ["convlstm", "predrnn"])
def test_it_learns_a_moving_rain_driven_signal(tmp_path, runner, model):
    """Without the rain the least MAE is 6.0, and without the movement 3.9 or more."""
    training = {"epochs": 30, "learning_rate": 0.02, "batch": 1}
    arrays = pasture(36, (14, 16))
    outcome = forecast(tmp_path, runner, arrays, model=model, **SMALL, training=training, scenarios=["dry", "wet"])
    assert first_lead(outcome)["model"] < 3.2 < best_baseline(outcome) / 2
    issued = opened(tmp_path, "forecast").isel(issued=0)
    assert issued.cover.notnull().all()
    assert (issued.cover_if_wet - issued.cover_if_dry).sel(lead=2).mean() > 8
    scores = pd.read_csv(tmp_path / "tables/forecast_scores.csv").query("method == 'model'")
    assert scores.coverage_90.between(0.75, 0.98).all()  # at the second lead, too, whose rain is unknown


@on_the_cpu
def test_neither_the_future_nor_the_tiling_changes_a_hindcast(tmp_path, runner):
    arrays, settings = pasture(24, (20, 27)), {"model": "predrnn", **BRIEF, "scenarios": ["observed"]}
    arrays["cover"][:, 4:6, 3:9] = np.nan
    changed = {name: np.concatenate([values[:20], values[20:] / 2]) for name, values in arrays.items()}
    forecast(tmp_path / "a", runner, arrays, **settings)
    forecast(tmp_path / "b", runner, changed, tile=16, **settings)
    first, second = (opened(tmp_path / name, "hindcast").isel(issued=slice(3)) for name in "ab")
    for name in ("cover", "cover_q05", "cover_below_50"):
        np.testing.assert_allclose(first[name], second[name], atol=0.005)
    assert abs(first.cover_if_observed - second.cover_if_observed).max() > 0.05
    np.testing.assert_array_equal(first.cover[0, 0].isnull(), np.isnan(arrays["cover"][0]))


def test_a_split_by_sites_holds_out_whole_places(tmp_path, runner):
    settings = {**BRIEF, "site_size": 8, "sites": 12, "split": "sites", "search": {"trials": 2, "filters": [2, 4]}}
    settings["search"] |= {"layers": 1, "kernel": 3}
    outcome = forecast(tmp_path, runner, pasture(14, (32, 32)), model="convlstm", **settings)
    card = description(tmp_path)
    train, validation, test = (
        {(site.row, site.col) for site in getattr(Card.model_validate(card).split, part)}
        for part in ("train", "validation", "test")
    )
    assert (len(train), len(validation), len(test), len(train | validation | test)) == (6, 3, 3, 12)
    hindcast = opened(tmp_path, "hindcast").cover
    assert {(row, col) for row, col in 8 * np.argwhere(hindcast[0, 0, ::8, ::8].notnull().values)} == test
    assert "whose periods training also saw" in outcome.summary
    trials = card["training"]["search"]
    assert {trial["filters"] for trial in trials} == {2, 4}
    assert card["network"]["filters"] == min(trials, key=lambda trial: trial["validation"])["filters"]


KILLED = """
import os, signal, sys
from dataclasses import replace
from covercube.forecast import stage
from covercube.forecast.models import sequence
from covercube.runner import Runner
from tests.forecast.planted import forecast, pasture

schedule, sampling = sequence.schedule, sequence.sampling
sequence.schedule = lambda *given: replace(schedule(*given), checkpoint_seconds=0)
sequence.sampling = lambda *given: os.kill(os.getpid(), signal.SIGKILL) if given[-1] == 0.2 else sampling(*given)
with Runner(workers=1) as runner:
    forecast(sys.argv[1], runner, pasture(20, (8, 8)), command=stage.train, **{settings!r})
"""


@on_the_cpu
def test_training_resumes_after_a_kill(tmp_path, runner, monkeypatch):
    """The process gets SIGKILL as its third epoch begins, and leaves its lease behind."""
    settings = {"model": "predrnn", **SMALL, "training": {"epochs": 3}}
    killed = subprocess.run([sys.executable, "-c", KILLED.format(settings=settings), tmp_path / "cut"])
    assert killed.returncode == -signal.SIGKILL
    whole = forecast(tmp_path / "whole", runner, pasture(20, (8, 8)), command=stage.train, **settings)
    sampling, epochs = sequence.sampling, []
    monkeypatch.setattr(sequence, "sampling", lambda *given: epochs.append(round(10 * given[-1])) or sampling(*given))
    resumed = forecast(tmp_path / "cut", runner, None, command=stage.train, **settings)
    assert epochs == [2]
    assert json.loads(resumed.files[0].read())["id"] == json.loads(whole.files[0].read())["id"]
    assert not (tmp_path / "cut/models/forecast/checkpoints").exists()


@pytest.mark.parametrize(("network", "layers"), [({}, 1), ({"layers": 3}, 3)])
def test_the_twin_has_one_layer_unless_told(tmp_path, runner, network, layers):
    settings = {"model": "twin", "drivers": [], "context": 2, "site_size": 8, "training": {"epochs": 1}}
    forecast(tmp_path, runner, pasture(16, (8, 8)), command=stage.train, network={"filters": 2, **network}, **settings)
    assert description(tmp_path)["network"]["layers"] == layers


def test_the_twin_learns_a_moving_rain_driven_signal_over_an_irregular_area(tmp_path, runner):
    """Rain is one of its bands, and comes in a cycle of 4.3 years."""
    time, cols = np.arange(60)[:, None, None], np.indices((12, 28))[1]
    rain = np.broadcast_to(100 + 50 * np.sin(2 * np.pi * time / 4.3), (60, 12, 28))
    cover = 50 + 0.3 * (np.roll(rain, 1, 0) - 100) + 12 * np.sin(2 * np.pi * (cols - time) / 7)
    arrays = {
        name: np.where(cols < 19, values, np.nan).astype(np.float32)
        for name, values in (("cover", cover), ("rain", rain))
    }
    settings = {"model": "twin", "target": ["cover", "rain"], "drivers": [], "context": 2, "site_size": 8}
    training = {"epochs": 25, "learning_rate": 0.002}
    outcome = forecast(
        tmp_path / "a", runner, arrays, months=12, **settings, network={"filters": 32}, training=training
    )
    assert first_lead(outcome)["model"] < 0.45 * best_baseline(outcome)
    np.testing.assert_array_equal(opened(tmp_path / "a", "forecast").cover[0, 1].isnull(), cols >= 19)

    blocks = pd.read_csv(tmp_path / "a/tables/forecast_sites.csv").set_index(["target", "site"])
    assert len(blocks) == 2 * 2 * 4  # of the five columns of blocks, the last holds none of the area
    error = opened(tmp_path / "a", "hindcast").cover[:, 0, :8, :8].values - cover[45:, :8, :8]
    expected = np.sqrt(np.square(error).mean() / cover[45:, :8, :8].var((1, 2)).mean())
    assert blocks.nrmse["cover", 0] == pytest.approx(expected, rel=1e-3)

    elsewhere = {name: values[:, :, :20] for name, values in arrays.items()}
    with pytest.raises(InputError, match="knows only the blocks"):
        forecast(tmp_path / "b", runner, elsewhere, months=12, **settings, trained=str(tmp_path / "a"))


@pytest.mark.parametrize(("name", "model"), [("ground-cover-forecast", "predrnn"), ("forest-twin", "twin")])
def test_the_papers_recipes_are_valid(name, model):
    recipe = load(files("covercube") / "builtin/pipelines" / f"{name}.yaml")
    assert (recipe.forecast.model, recipe.forecast.site_size) == (model, 128)
    for layer in (*recipe.forecast.target, *recipe.forecast.drivers):
        assert layer in recipe.layers or layer.partition("_")[0] in recipe.layers
