import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covercube.kernels.zonal import class_areas, zone_statistics

LEVELS = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
IMAGES = {
    "smooth": lambda rng, size: rng.normal(60, 15, size),
    "whole numbers": lambda rng, size: rng.integers(0, 12, size),
    "mostly zero": lambda rng, size: rng.random(size) < 0.1,
    "constant": lambda rng, size: np.full(size, 7),
    "long tails": lambda rng, size: rng.standard_cauchy(size) ** 3,
}


def runs(rng, size, equal):
    edges = np.unique([0, *rng.integers(0, size, 1 + size // 20), size])
    weights = np.full(len(edges) - 1, 0.09) if equal else rng.uniform(0.001, 0.09, len(edges) - 1)
    return np.array([0, len(weights)]), edges[:-1], np.diff(edges), weights.astype(np.float32)


@pytest.mark.parametrize("kind", IMAGES)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), size=st.integers(1, 3000), missing=st.sampled_from([0, 0.3, 0.99]))
def test_equal_weights_give_numpys_figures(kind, seed, size, missing):
    rng = np.random.default_rng(seed)
    image = IMAGES[kind](rng, size).astype(np.float32)
    image[1:][rng.random(size - 1) < missing] = np.nan
    valid = image[~np.isnan(image)].astype(float)
    (row,) = zone_statistics(image, *runs(rng, size, True), LEVELS, np.float32([7, 50]))
    areas = [0.09 * (valid < threshold).sum() for threshold in (7, 50)]
    expected = [0.09 * len(valid), valid.mean(), *np.quantile(valid, LEVELS), *areas]
    np.testing.assert_allclose(row, expected, rtol=1e-6, atol=1e-8 * np.ptp(valid) + 1e-9)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), size=st.integers(2, 3000))
def test_weighted_quantiles_equal_those_of_a_full_sort(seed, size):
    rng = np.random.default_rng(seed)
    image, zone = rng.permutation(size).astype(np.float32) ** 3, runs(rng, size, False)
    order = np.argsort(image)
    weights = np.repeat(zone[3], zone[2])[order].astype(float)
    positions = np.cumsum(weights) - weights + weights * np.arange(size) / (size - 1)
    expected = np.interp(LEVELS * weights.sum(), positions, image[order])
    np.testing.assert_allclose(zone_statistics(image, *zone, LEVELS, np.float32([]))[0, 2:], expected, 1e-6, 1e-6)


def test_a_zone_without_values_has_no_area_and_no_figures():
    image, zone = np.float32([np.nan, np.inf, -np.inf]), runs(np.random.default_rng(0), 3, True)
    np.testing.assert_equal(zone_statistics(image, *zone, LEVELS[3:4], np.float32([1])), [[0, np.nan, np.nan, 0]])


def test_class_areas_leave_out_unknown_codes():
    image = np.int32([5, 5, -3, 255, 9, -7, 5, 6])
    zones = np.array([0, 2, 3]), np.array([0, 4, 4]), np.array([4, 1, 4]), np.float32([1, 0.5, 2])
    np.testing.assert_equal(class_areas(image, *zones, np.int32([-3, 5, 9])), [[1, 2, 0.5], [0, 2, 2]])
