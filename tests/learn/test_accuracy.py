import json

import numpy as np
import pytest
from sklearn import metrics

from covercube.learn.accuracy import Accuracy, StratifiedSample, confusion

# Tables 4 and 5 of the vegetation U-Net paper. Rows are predictions.
UNET = [
    [3396, 14, 3531, 1205, 179, 39, 0, 15],
    [2235, 1474, 49844, 10490, 3, 77, 213, 160],
    [26315, 60837, 9228705, 236205, 768, 797, 106197, 85648],
    [3385, 2588, 164483, 4189872, 82, 277, 30994, 130],
    [35, 25, 2292, 135, 1960, 189, 15, 0],
    [140, 77, 4547, 198, 336, 125, 49, 0],
    [0, 0, 55363, 9013, 0, 0, 669958, 83],
    [2607, 4548, 169976, 4659, 0, 0, 233, 37502],
]
FOREST = [
    [150, 15, 2209, 24962, 0, 0, 488, 71],
    [61, 386, 109680, 710, 0, 0, 3535, 83],
    [36146, 67505, 9267052, 642501, 2489, 1545, 392928, 108411],
    [2168, 718, 86471, 3656064, 73, 100, 60653, 75],
    [1394, 790, 41403, 5456, 3197, 339, 3165, 182],
    [362, 238, 13231, 264, 4, 11, 477, 141],
    [751, 182, 151468, 158140, 13, 5, 348107, 11212],
    [85, 38, 14263, 94, 0, 0, 1209, 3515],
]
# Tables 4 and 5 of the grassland paper. Rows are the reference.
EIGHTIES = [
    [87255, 31208, 640, 1396, 52],
    [48800, 287535, 9590, 329, 13],
    [2224, 66300, 166183, 20796, 957],
    [186, 674, 10762, 40633, 4512],
    [0, 26, 2699, 15585, 254315],
]
NOUGHTIES = [
    [74356, 5842, 32, 3, 0],
    [62785, 385610, 8727, 129, 5],
    [5, 26889, 87986, 2378, 79],
    [17, 3441, 62641, 48989, 4567],
    [1, 1327, 6621, 14056, 263365],
]


def percent(shares):
    return pytest.approx(np.asarray(shares) / 100, abs=0.001)


@pytest.mark.parametrize(
    ("counts", "whole", "users", "producers", "f1"),
    [
        (
            UNET,
            (93, 93, 86),
            [40.5, 2.3, 94.7, 95.4, 42.1, 2.3, 91.2, 17.1],
            [8.9, 2.1, 95.4, 94.1, 58.9, 8.3, 83.0, 30.36],
            [14.6, 2.2, 95.0, 94.8, 49.1, 3.6, 86.9, 21.9],
        ),
        (
            FOREST,
            (87, 87, 74),
            [0.5, 0.3, 88.1, 96.1, 5.7, 0.1, 52.0, 18.3],
            [0.4, 0.6, 95.7, 81.5, 55.3, 0.6, 42.9, 2.8],
            [0.4, 0.4, 91.7, 88.2, 10.4, 0.1, 47.0, 4.9],
        ),
    ],
)
def test_the_unet_papers_counts_give_its_scores(counts, whole, users, producers, f1):
    accuracy = Accuracy(counts)
    assert tuple(round(100 * score) for score in (accuracy.overall, accuracy.weighted_f1, accuracy.kappa)) == whole
    assert (accuracy.users, accuracy.producers, accuracy.f1) == (percent(users), percent(producers), percent(f1))


@pytest.mark.parametrize(
    ("counts", "whole", "users", "producers"),
    [
        (EIGHTIES, [79.4, 72.6], [63, 74.5, 87.5, 51.6, 97.9], [72.4, 83, 64.8, 71.6, 93.3]),
        (NOUGHTIES, [81.1, 74.1], [54.2, 91.1, 53, 74.7, 98.2], [92.7, 84.3, 75, 40.9, 92.2]),
    ],
)
def test_the_grassland_papers_counts_give_its_scores(counts, whole, users, producers):
    accuracy = Accuracy(np.transpose(counts))
    assert [accuracy.overall, accuracy.kappa] == percent(whole)
    assert (accuracy.users, accuracy.producers) == (percent(users), percent(producers))


def test_scores_equal_scikit_learns_even_for_a_class_that_is_never_mapped():
    rng = np.random.default_rng(0)
    truth, mapped = rng.integers(0, 4, 500), rng.integers(0, 3, 500)
    accuracy = Accuracy(confusion(mapped, truth, 5))
    assert accuracy.kappa == pytest.approx(metrics.cohen_kappa_score(truth, mapped))
    assert accuracy.weighted_f1 == pytest.approx(metrics.f1_score(truth, mapped, average="weighted"))
    assert accuracy.producers[:4] == pytest.approx(metrics.recall_score(truth, mapped, average=None))
    assert accuracy.quantity + accuracy.allocation == pytest.approx(1 - metrics.accuracy_score(truth, mapped))
    assert np.isnan(accuracy.users[3:]).all()


def test_no_samples_give_no_scores():
    assert np.isnan(list(Accuracy(np.zeros((3, 3))).scores().values())).all()


def test_area_intervals_cover_the_true_area_95_times_in_100():
    rng = np.random.default_rng(1)
    chances, sizes = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.1, 0.1, 0.8]]), np.array([100, 300, 600])
    samples = (StratifiedSample.by_map_class(rng.multinomial(150, chances), sizes).areas for _ in range(1000))
    covered = [abs(areas.value - sizes @ chances) <= areas.margin for areas in samples]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_a_mapped_class_without_plots_leaves_the_areas_unknown():
    assert np.isnan(StratifiedSample.by_map_class([[5, 1], [0, 0]], [10, 10]).areas.value).all()
    assert StratifiedSample.by_map_class([[6, 2], [0, 0]], [10, 0]).areas.value.tolist() == [7.5, 2.5]


@pytest.fixture
def examples(samples):
    return json.loads((samples / "worked-examples/examples.json").read_text())


def test_olofsson_2014(examples):
    example = examples["olofsson_2014"]
    sample = StratifiedSample.by_map_class(
        example["counts"], np.multiply(example["mapped_pixels"], example["pixel_ha"])
    )
    assert sample.areas.value.round().tolist() == example["quoted_as_published"]["area_ha"]
    assert sample.areas.margin.round().tolist() == example["quoted_as_published"]["area_ci95_ha"]
    for name in ("overall", "users", "producers"):
        assert getattr(sample, name).value == pytest.approx(example["precise"][name], rel=1e-5)
        assert getattr(sample, name).margin == pytest.approx(example["precise"][f"{name}_ci95"], rel=1e-4)


def test_olofsson_2013(examples):
    example = examples["olofsson_2013_example1"]
    sample = StratifiedSample.by_map_class(example["counts"], example["mapped_pixels"])
    found = sample.population[:, 0].sum(), sample.overall.value, sample.users.value[0], sample.producers.value[0]
    assert found == pytest.approx(tuple(example["expected"].values()), rel=1e-4)


def test_stehman_2014(examples):
    example = examples["stehman_2014_strata_differ_from_map"]
    counts = np.zeros((4, 4, 4))
    np.add.at(counts, tuple(["ABCD".index(one) for one in example[key]] for key in ("stratum", "map", "reference")), 1)
    sample = StratifiedSample(counts, np.divide(list(example["stratum_pixels"].values()), 100_000))
    found = {
        "area_A": sample.areas.value[0],
        "area_C": sample.areas.value[2],
        "overall": sample.overall.value,
        "users_B": sample.users.value[1],
        "producers_B": sample.producers.value[1],
        "p_BC": sample.population[1, 2],
        "se_area_A": sample.areas.error[0],
        "se_area_C": sample.areas.error[2],
        "se_overall": sample.overall.error,
        "se_users_B": sample.users.error[1],
    }
    assert found == pytest.approx({name: example["quoted_as_published"][name] for name in found}, abs=0.0005)


def test_pontius_quantity_and_allocation(examples):
    example = examples["pontius_quantity_allocation"]
    accuracy = Accuracy(StratifiedSample.by_map_class(example["counts"], example["stratum_sizes"]).population)
    assert (accuracy.quantity, accuracy.allocation) == pytest.approx(
        (example["quantity"], example["allocation"]), abs=1e-5
    )
