import numpy as np
import pytest

from covercube.learn.splits import block_ids, chance, deal, split_groups


def test_pixels_share_an_id_only_within_a_block():
    rows, cols = np.ogrid[:20, :30]
    ids = block_ids(rows, cols, 10)
    assert np.unique(ids, return_counts=True)[1].tolist() == [100] * 6
    assert (ids[10:, 20:] == ids[19, 29]).all()


def test_chances_are_uniform_and_differ_between_neighbours_and_seeds():
    rows, cols = np.ogrid[:300, :300]
    first, second = (chance(block_ids(rows, cols, 1), seed) for seed in (0, 1))
    assert np.histogram(first, 10, (0, 1))[0] == pytest.approx(9000, rel=0.04)
    for one, other in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_each_part_gets_its_share_of_every_class_and_no_group_is_divided(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 300, 6000)
    classes = np.where(rng.random(6000) < 0.8, groups % 3, rng.integers(0, 3, 6000))
    parts = split_groups(groups, classes, [0.7, 0.15, 0.15], seed)
    assert len(set(zip(groups, parts, strict=True))) == len(set(groups))
    for kind in range(3):
        assert np.bincount(parts[classes == kind]) / (classes == kind).sum() == pytest.approx(
            [0.7, 0.15, 0.15], abs=0.02
        )


@pytest.mark.parametrize("seed", range(5))
def test_a_class_in_two_groups_is_both_learned_and_tested(seed):
    counts = np.column_stack([np.full(40, 100), np.zeros(40)])
    counts[[3, 17], 1] = 2, 30
    assert deal(counts, [0.7, 0.15, 0.15], seed)[[17, 3]].tolist() == [0, 1]


def test_a_part_with_no_share_gets_nothing():
    assert set(deal(np.ones((30, 2)), [0.8, 0, 0.2]).tolist()) == {0, 2}
