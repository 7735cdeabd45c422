import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.ndimage import distance_transform_cdt, gaussian_filter
from sklearn.metrics import cohen_kappa_score

import covercube
from benchmarks.classify_accuracy import mato_grosso_modis
from covercube import InputError, ReadError
from covercube.classify import fitting
from covercube.classify.parts import TEST, TRAIN, VALIDATION
from covercube.classify.section import Classify
from covercube.classify.stage import run
from covercube.learn.accuracy import StratifiedSample
from covercube.store import Variable
from tests import stores
from tests.classify.scenes import (
    GRID,
    NAMES,
    classify,
    imagery,
    layer,
    plots,
    publish_cube,
    table,
    vegetation,
    write_raster,
)
from tests.stores import job_at

LABELS = {"path": "types.tif", "period": 2018}


def label(tmp_path, truth):
    return write_raster(tmp_path / "types.tif", truth.astype("uint8"))


def test_one_labelled_year_maps_them_all_and_a_cloud_stays_a_gap(job, tmp_path):
    years = np.stack([vegetation(seed) for seed in range(3)])
    bands = imagery(years)
    bands["sr_red"][1, :9] = bands["sr_nir"][1, :5] = np.nan
    publish_cube(job, {**bands, "soil": np.ones(GRID.shape)})
    label(tmp_path, years[0])
    classify(job, labels=LABELS, features=["sr", "soil"])
    classes, confidence = (layer(job, "classes", name) for name in ("classes", "confidence"))
    assert (classes == years)[[0, 2]].mean() > 0.99
    assert np.argwhere(np.isnan(classes).any(2)).tolist() == [[1, row] for row in range(5)]
    np.testing.assert_array_equal(np.isnan(confidence), np.isnan(classes))
    assert confidence[0].mean() > 0.98 > confidence[1, 5:9].mean()


def test_scores_and_statistics_are_those_of_the_published_map(job, tmp_path):
    truth = vegetation()
    bands = imagery(truth[None], noise=0.5)
    publish_cube(job, bands)
    classify(job, labels=label(tmp_path, truth), unscored=7)
    mapped, part = layer(job, "classes", "classes")[0], layer(job, "labels", "part")[0]
    tested = (part == TEST) & (truth != 7) & (mapped != 7)
    scores, confusion = table(job, "accuracy").iloc[0], table(job, "confusion").set_index(["mapped", "reference"])
    assert scores["kappa"] == pytest.approx(cohen_kappa_score(truth[tested], mapped[tested]))
    assert (
        scores["overall"] == table(job, "models")["test_overall"][0] == pytest.approx((mapped == truth)[tested].mean())
    )
    assert confusion["samples"][1, 2] == (tested & (mapped == 1) & (truth == 2)).sum()
    statistics = table(job, "class_statistics").set_index(["class", "feature"]).loc[2, "sr_nir"]
    values = bands["sr_nir"][0][mapped == 2]
    expected = [values.size, values.min(), values.max(), values.mean(), values.std()]
    assert statistics[["pixels", "min", "max", "mean", "std"]].tolist() == pytest.approx(expected, rel=1e-5)


def test_whole_blocks_are_held_out_and_their_labels_change_no_model(job, truth, tmp_path):
    west, south, east, north = GRID.geobox.boundingbox
    area = {"bounds": [west + 60 * 30, south, east, north], "crs": GRID.crs}
    settings = {"labels": "types.tif", "validation": {"test": area, "gap_km": 0.12, "block_km": 0.24}}
    first = classify(job, **settings).store
    part = layer(job, "labels", "part")[0]
    assert (part[:, 60:] == TEST).all()
    assert np.isnan(part[:, 56:60]).all()
    assert set(np.unique(part[:, :56])) == {TRAIN, VALIDATION}
    assert not np.ptp(part[:, :56].reshape(8, 8, 7, 8), axis=(1, 3)).any()
    label(tmp_path, np.where(np.arange(80) < 56, truth, 7))
    second = classify(replace(job, overwrite=True), **settings).store
    assert second.tokens == first.tokens
    assert table(job, "accuracy")["overall"][0] == pytest.approx((truth[:, 60:] == 7).mean(), abs=0.01)


def test_a_drawn_polygon_is_never_both_learned_and_tested(job, truth, tmp_path):
    rows, cols = np.indices(GRID.shape)
    fields = np.where((rows % 13 < 9) & (cols % 16 < 11), rows // 13 * 5 + cols // 16, -1)
    label(tmp_path, np.where(fields < 0, 0, 1 + fields % 2))
    classify(job, labels="types.tif")
    part = layer(job, "labels", "part")[0]
    parts = [np.unique(part[fields == field]).tolist() for field in range(25)]
    assert sorted({*map(tuple, parts)}) == [(TRAIN,), (TEST,), (VALIDATION,)]


@pytest.mark.parametrize("model", ["forest", "lightgbm"])
def test_mapped_areas_are_those_of_the_labels(job, tmp_path, model):
    truth = vegetation(size=1).clip(max=2)
    publish_cube(job, imagery(truth[None], noise=1.2), grid=replace(GRID, tile=1024))
    settings = {
        "labels": label(tmp_path, truth),
        "model": model,
        "lightgbm": {"rounds": 10},
        "validation": {"share": 0.4},
    }
    errors = []
    for changes in ({"match_areas": False}, {}):
        classify(replace(job, overwrite=True), **settings | changes, forest={"trees": 8, "depth": 4})
        errors.append(abs((layer(job, "classes", "classes") == 1).mean() - (truth == 1).mean()))
    assert errors[0] > 0.08 > 0.03 > errors[1]


def test_a_gap_parts_test_blocks_from_all_others(job, truth):
    classify(job, labels="types.tif", validation={"gap_km": 0.06})
    part = layer(job, "labels", "part")[0]
    assert distance_transform_cdt(part != TEST)[(part == TRAIN) | (part == VALIDATION)].min() == 3


def test_a_random_split_is_shown_to_overstate(job, tmp_path):
    unrelated = gaussian_filter(np.random.default_rng(5).normal(size=(4, 1, *GRID.shape)), (0, 0, 5, 5))
    publish_cube(job, {f"sr_{n}": band for n, band in enumerate(unrelated)})
    outcome = classify(job, labels=label(tmp_path, vegetation()), validation="random", forest={"trees": 10})
    scores = table(job, "models").set_index("split")["test_overall"]
    assert scores["random"] > scores["blocks"] + 0.2
    assert f"adds {100 * (scores['random'] - scores['blocks']):.1f} points" in outcome.summary


def test_focal_means_beat_noise_and_the_size_of_tiles_changes_nothing(runner, tmp_path):
    truth, maps = vegetation(size=6), []
    for tile, focal in ((1024, []), (1024, [3, 7]), (16, [3, 7])):
        with job_at(tmp_path / str(len(maps)), runner) as job:
            publish_cube(job, imagery(truth[None], noise=1), grid=replace(GRID, tile=tile))
            classify(job, labels=label(tmp_path, truth), focal=focal, samples=2000)
            maps.append(layer(job, "classes", "classes"))
    assert (maps[1] == truth).mean() > (maps[0] == truth).mean() + 0.2
    np.testing.assert_array_equal(maps[1], maps[2])


def test_the_best_model_on_validation_is_used_and_none_is_fitted_twice(job, truth, monkeypatch):
    settings = {"labels": "types.tif", "model": ["forest", "lightgbm"], "forest": {"trees": 1, "depth": 1}}
    with monkeypatch.context() as patch:
        patch.setattr(fitting.Classifier, "copy", lambda *_, **__: (_ for _ in ()).throw(ReadError("killed")))
        with pytest.raises(ReadError):
            classify(job, **settings, lightgbm={"rounds": 20})
    monkeypatch.setattr(fitting, "module", None)
    classify(job, **settings, lightgbm={"rounds": 20})
    models = table(job, "models").set_index("model")
    assert models["used"].to_dict() == {"forest": False, "lightgbm": True}
    assert (layer(job, "classes", "classes") == truth).mean() > 0.99 > models["test_overall"]["forest"]
    assert {name.split("/")[0] for name in (job.output / "models").files()} == {"classify"}


def test_a_new_year_is_appended_by_the_same_model_and_a_changed_definition_is_refused(job, tmp_path):
    years = np.stack([vegetation(seed) for seed in range(3)])
    publish_cube(job, imagery(years[:2]))
    label(tmp_path, years[0])
    first = classify(job, labels=LABELS, classes=NAMES)
    again = classify(job, labels=LABELS, classes=NAMES | {1: {"name": "Forest", "colour": "#000000"}})
    assert (again.computed, again.summary) == (0, first.summary)
    publish_cube(job, imagery(years))
    second = classify(job, labels=LABELS, classes=NAMES)
    assert (second.computed, second.store.notes) == (len(GRID.tiles), first.store.notes)
    assert (layer(job, "classes", "classes") == years).mean() > 0.99
    with pytest.raises(InputError, match=r"`classify\.focal` has changed.*--overwrite"):
        classify(job, labels=LABELS, classes=NAMES, focal=3)
    label(tmp_path, years[1])
    with pytest.raises(InputError, match=r"`classify\.labels` has changed"):
        classify(job, labels=LABELS, classes=NAMES)
    assert job.open("classes").tokens == second.store.tokens


def test_a_run_with_nothing_new_loads_no_models_library(runner, tmp_path):
    settings = {"features": "sr", "labels": label(tmp_path, vegetation()), "model": "dnn", "dnn": {"epochs": 1}}
    with job_at(tmp_path, runner) as job:
        publish_cube(job, imagery(vegetation()[None]))
        run(job, Classify(**settings))
    script = f"""
import sys
from covercube.runner import Runner
from covercube.classify.section import Classify
from covercube.classify.stage import run
from tests.stores import job_at
with job_at({str(tmp_path)!r}, Runner()) as job:
    print(run(job, Classify(**{settings})).computed)
print(*{{"torch", "sklearn", "lightgbm", "numba", "distributed", "geopandas"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n\n"


def test_each_era_has_its_own_features_labels_and_model(job, tmp_path):
    years = np.stack([vegetation(seed) for seed in range(4)])
    bands, old = imagery(years), np.where(years == 7, 3, years).astype(float)
    old[2:] = bands["sr_red"][:2] = bands["sr_nir"][:2] = np.nan
    publish_cube(job, {**bands, "old": old})
    early = write_raster(tmp_path / "early.tif", years[1].clip(max=2).astype("uint8"))
    eras = {
        "modern": {"first": 2020, "labels": {"path": label(tmp_path, years[3]), "period": 2021}},
        "early": {"last": 2019, "features": "old", "labels": {"path": early, "period": 2019}},
    }
    classify(job, eras=eras)
    assert (layer(job, "classes", "classes") == [*years[:2].clip(max=2), *years[2:]]).mean() > 0.99
    assert table(job, "models")["era"].tolist() == ["early", "modern"]
    with pytest.raises(InputError, match="shares periods"):
        classify(job, eras=eras | {"early": eras["early"] | {"last": 2020}})


def test_a_saved_model_maps_another_place_but_not_other_bands(job, truth, runner, tmp_path):
    classify(job, labels="types.tif", classes=NAMES, focal=3)
    elsewhere, trained = vegetation(9)[None], str(tmp_path / "models/classify")
    with job_at(tmp_path / "elsewhere", runner) as other:
        publish_cube(other, {**imagery(elsewhere), "ndvi": elsewhere})
        with pytest.raises(
            InputError, match=r"other bands\. It needs sr_red, sr_nir, and `features` gives sr_red, ndvi"
        ):
            classify(other, trained=trained, features=["sr_red", "ndvi"])
        with pytest.raises(InputError, match="the model has 1 for 'Forest', and the map has 2 for 'Forest'"):
            classify(other, trained=trained, classes={1: "Grass", 2: "Forest"})
        assert classify(other, trained=trained).store.variable("classes").classes == NAMES
        assert (layer(other, "classes", "classes") == elsewhere).mean() > 0.99
        assert classify(other, trained=trained).computed == 0


def test_plots_score_the_map_beside_its_labels_and_adjust_its_areas(job, truth, tmp_path):
    noisy = np.where(np.random.default_rng(0).random(truth.shape) < 0.25, vegetation(3), truth)
    survey = plots(truth, 400).assign(cover=np.arange(400) % 100, site="a")
    survey.loc[::10, "class"] = "Water"
    survey.loc[:49, "site"] = "b"
    survey.to_excel(tmp_path / "plots.xlsx")
    settings = {"path": "plots.xlsx", "where": {"site": "a"}, "subsets": {"dense": {"cover": [">= 50", "< 90"]}}}
    classify(job, labels=label(tmp_path, noisy), classes=NAMES, plots=settings)
    survey, mapped = survey[50:], layer(job, "classes", "classes")[0]
    seen, at = survey["class"].map({name: code for code, name in NAMES.items()}), (survey["row"], survey["col"])
    scores = table(job, "accuracy").set_index(["scored", "against"])
    assert scores["overall"]["map", "plots"] == pytest.approx((mapped[at] == seen).mean())
    assert scores["overall"]["labels", "plots"] == pytest.approx((noisy[at] == seen).mean())
    assert scores["samples"]["map", "plots: dense"] == 160
    counts = [[((mapped[at] == row) & (seen == col)).sum() for col in NAMES] for row in NAMES]
    expected = StratifiedSample.by_map_class(counts, [0.09 * (mapped == code).sum() for code in NAMES]).areas
    np.testing.assert_allclose(
        table(job, "adjusted_areas")[["hectares", "hectares_ci95"]].T, [expected.value, expected.margin]
    )
    assert classify(job, labels="types.tif", classes=NAMES).computed == 0
    assert not (tmp_path / "tables/adjusted_areas.csv").exists()


def test_plots_that_are_also_labels_score_the_map_only_where_it_did_not_learn(job, truth, tmp_path):
    plots(truth).to_csv(tmp_path / "plots.csv")
    classify(job, labels="plots.csv", plots="plots.csv")
    samples = table(job, "accuracy").set_index(["scored", "against"])["samples"]
    assert samples["map", "plots"] == samples["map", "test labels"] < 100
    assert table(job, "adjusted_areas")["hectares_ci95"].isna().all()  # no error was seen, which proves little


def test_smoothing_halves_false_changes_and_keeps_true_ones(job, tmp_path):
    when = np.random.default_rng(1).integers(1, 40, GRID.shape)
    years = np.where(np.arange(12)[:, None, None] < when, vegetation(0), vegetation(1))
    settings = {"labels": {"path": label(tmp_path, years[0]), "period": 2018}, "forest": {"trees": 30, "depth": 6}}
    publish_cube(job, imagery(years[:11], noise=0.3))
    rough = classify(job, **settings).store
    false = [(np.diff(layer(job, "classes", "classes"), axis=0) != 0)[:, years[0] == years[-1]].sum()]
    assert classify(replace(job, overwrite=True), **settings, smooth=True).store.notes.items() > rough.notes.items()
    publish_cube(job, imagery(years, noise=0.3))
    assert classify(job, **settings, smooth=True).computed == 2 * len(GRID.tiles)
    smooth = layer(job, "classes", "classes")
    false.append((np.diff(smooth, axis=0) != 0)[:, years[0] == years[-1]].sum())
    assert false[1] < false[0] / 2
    changed = (years[0] != years[-1]) & (when > 1) & (when < 11)
    assert ((smooth[0] == years[0]) & (smooth[-1] == years[-1]))[changed].mean() > 0.9


def test_smoothing_does_not_erode_a_rare_class(job, tmp_path):
    truth = 1 + (np.random.default_rng(0).random(GRID.shape) < 0.1)
    publish_cube(job, imagery(np.stack([truth] * 8), noise=1.1), grid=replace(GRID, tile=1024))
    labels = {"path": label(tmp_path, truth), "period": 2021}
    classify(job, labels=labels, smooth=True, forest={"trees": 8, "depth": 4}, validation={"share": 0.4})
    assert (layer(job, "classes", "classes") == 2).mean() == pytest.approx((truth == 2).mean(), abs=0.02)


def test_tasks_travel_light_and_simulated_data_stays_marked(job, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "Layout", partial(stores.Layout, simulated=True))
    publish_cube(job, imagery(vegetation()[None]))
    sizes, real = [], job.runner.run

    def weighed(tasks, *arguments, **options):
        tasks = list(tasks)
        sizes.extend(len(pickle.dumps(task)) for task in tasks)
        return real(tasks, *arguments, **options)

    monkeypatch.setattr(job.runner, "run", weighed)
    assert classify(job, labels=label(tmp_path, vegetation()), smooth=True).store.layout.simulated
    assert job.open("labels").layout.simulated
    assert job.read_metrics("classify")["simulated"]
    assert max(sizes) < 10_000


def test_a_cube_made_another_way_is_not_mapped_by_the_old_model(job, truth):
    classify(job, labels="types.tif")
    variables = [Variable("sr_red", attrs={"layer": "sr"}, definition={"reduce": "max"})]
    stores.publish(
        replace(job, overwrite=True),
        imagery(truth[None]),
        grid=GRID,
        times=job.open("cube").periods,
        variables=[*variables, Variable("sr_nir", attrs={"layer": "sr"})],
    )
    with pytest.raises(InputError, match=r"`classify\.features` has changed"):
        classify(job, labels="types.tif")


def test_mato_grosso_is_classified_from_a_recipe(samples, tmp_path):
    outcome = covercube.classify(mato_grosso_modis(samples, tmp_path))
    assert [str(period) for period in outcome.store.periods] == [f"{year}-09" for year in range(2007, 2013)]
    assert len(outcome.store.variable("classes").classes) == 5
    assert outcome.tables["Accuracy"][0]["overall"] > 0.9
