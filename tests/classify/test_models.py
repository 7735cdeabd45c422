from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from segmentation_models_pytorch.losses import DiceLoss
from sklearn.ensemble import RandomForestClassifier

from covercube import InputError
from covercube.classify.models import forest
from covercube.classify.models.augment import augment
from covercube.classify.models.base import Course, Examples
from covercube.classify.models.segmenter import dice_focal
from covercube.classify.settings import Models, UNet
from covercube.classify.table import compare_classifiers
from covercube.learn.trees import Trees
from tests.classify.scenes import GRID, classify, layer, publish_cube, table, vegetation, write_raster
from tests.stores import job_at

SMALL_UNET = {"encoder": "resnet10t", "weights": "none", "depth": 2, "patch": 16, "window": 32, "overlap": 8}


def rings(count=900, seed=0):
    points = np.random.default_rng(seed).uniform(-1, 1, (2, count)).astype(np.float32)
    return Examples(points, np.digitize(np.hypot(*points), [0.5, 0.9]))


def test_the_forest_search_scores_each_size_and_keeps_the_best():
    training, validation = rings(), rings(seed=1)
    fitted = forest.fit(Course(training, validation, Models(forest={"trees": [3, 12], "depth": [1, 7]}), 1))
    scores = {(trial["trees"], trial["depth"]): trial["overall"] for trial in fitted.training["search"]}
    whole = RandomForestClassifier(12, max_depth=7, class_weight="balanced", random_state=0)
    whole.fit(training.values.T, training.classes)
    assert scores[12, 7] == whole.score(validation.values.T, validation.classes) > scores[12, 1] + 0.1
    assert (fitted.design, len(scores)) == ({"trees": 12, "depth": 7}, 4)


def test_a_forest_cut_short_predicts_as_the_search_scored_it():
    training, validation = rings(), rings(seed=1)
    training.classes[::3] = np.random.default_rng(0).integers(0, 3, 300)
    fitted = forest.fit(Course(training, validation, Models(forest={"trees": 2, "depth": [6, 40]}), 1))
    mapped = Trees.from_arrays(fitted.weights).predict(validation.values).argmax(0)
    assert fitted.design["depth"] == 6
    assert (mapped == validation.classes).mean() == max(trial["overall"] for trial in fitted.training["search"])


def test_each_pixel_model_learns_rings_from_a_table_with_gaps():
    samples = rings()
    frame = pd.DataFrame({"a": samples.values[0] * 1000, "b": samples.values[1], "empty": np.nan, "place": range(900)})
    frame["kind"] = np.array(["inner", "middle", "outer"])[samples.classes]
    settings = {
        "forest": {"trees": 20},
        "lightgbm": {"rounds": 60},
        "dnn": {"layers": [32, 32], "epochs": 2, "rate": 0.01},
    }
    scores = compare_classifiers(
        frame, features=["a", "b", "empty"], label="kind", group="place", folds=2, **settings
    ).set_index("model")
    assert (scores["overall"][["forest", "lightgbm", "dnn"]] > 0.88).all()
    with pytest.raises(InputError, match="'odd' is too rare to split"):
        compare_classifiers(frame.assign(kind=["odd", *frame["kind"][1:]]), features="a", label="kind", group="place")


def test_no_group_is_in_two_folds():
    rng = np.random.default_rng(0)
    places = pd.DataFrame({"place": range(100), "noise": rng.random(100), "kind": rng.integers(0, 2, 100)})
    scores = compare_classifiers(
        pd.concat([places] * 5), features="noise", label="kind", group="place", model="forest", forest={"trees": 5}
    )
    assert scores["overall"][0] < 0.65


def test_the_loss_is_dice_plus_focal_over_the_labelled_pixels():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 3, 8, 8), torch.randint(-1, 3, (2, 8, 8))
    right = logits.softmax(1).gather(1, labels.clamp(min=0)[:, None])[:, 0][labels >= 0]
    focal = (-((1 - right) ** 2) * right.log()).mean()
    expected = DiceLoss("multiclass", ignore_index=-1)(logits, labels) + focal
    assert dice_focal(logits, labels).item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("kind", UNet().augment)
def test_an_augmentation_changes_patches_and_labels_move_with_them(kind):
    torch.manual_seed(0)
    labels = torch.from_numpy(np.stack([vegetation(seed, (32, 32), 5).clip(max=3) for seed in range(64)]))
    images, moved = augment(labels[:, None].float(), labels, [kind])
    assert (images[:, 0] - labels).abs().max() > 0.1
    assert (images[:, 0].round() == moved)[moved >= 0].float().mean() > (0.9999 if kind in ("flip", "turn") else 0.97)


def test_the_unet_reads_texture_that_pixels_cannot_and_has_no_seams(runner, tmp_path):
    truth, rng = vegetation(size=6).clip(max=2), np.random.default_rng(0)
    signs = np.where(truth == 1, np.indices(GRID.shape).sum(0) % 2, np.indices(GRID.shape)[0] // 3 % 2)
    bands = {f"sr_{n}": signs[None] + rng.normal(0, 0.1, GRID.shape) for n in range(4)}
    unet = {**SMALL_UNET, "epochs": 3, "batches": 15, "rate": 0.003, "augment": ["flip", "turn"]}
    with job_at(tmp_path, runner) as job, job_at(tmp_path / "whole", runner) as whole:
        publish_cube(job, bands, grid=replace(GRID, tile=24))
        publish_cube(whole, bands, grid=replace(GRID, tile=1024))
        classify(
            job, labels=write_raster(tmp_path / "types.tif", truth.astype("uint8")), model=["forest", "unet"], unet=unet
        )
        classify(whole, trained=str(tmp_path / "models/classify"))
        scores = table(job, "models").set_index("model")["test_overall"]
        assert scores["unet"] > 0.85 > 0.7 > scores["forest"]
        np.testing.assert_allclose(
            layer(job, "classes", "confidence"), layer(whole, "classes", "confidence"), atol=0.01
        )


def test_an_unknown_encoder_is_named(job, truth):
    with pytest.raises(InputError, match="timm has no model 'resnet5'"):
        classify(job, labels="types.tif", model="unet", unet={"encoder": "resnet5"})
