import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, optimize

from covercube.kernels.composites import mode, quantile
from covercube.kernels.geomedian import geomedian
from covercube.kernels.medoid import medoid
from covercube.kernels.sampling import dilate

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")


def gappy(shape, seed):
    rng = np.random.default_rng(seed)
    stack = (rng.normal(size=shape) * 0.3 + rng.normal(size=shape[-2:])).astype(np.float32)
    stack[..., rng.random(shape[-2:]) < rng.random(shape[-1])] = np.nan
    return stack


@pytest.mark.parametrize("length", [*range(1, 20), 31, 32, 33, 92, 365])
def test_quantiles_equal_numpy_for_any_length(length):
    stack = gappy((length, 300), length)
    for share in (0, 0.1, 0.5, 1):
        assert_allclose(quantile(stack, share), np.nanquantile(stack, share, axis=0), atol=1e-6)


def test_mode_takes_the_lowest_of_a_tie_and_ignores_gaps():
    stack = np.float32([[3, 3, 1, 1, 2], [5, np.nan, np.nan, np.nan, np.nan], [np.nan] * 5, [2, 9, 9, 9, 2]]).T
    assert_array_equal(mode(np.ascontiguousarray(stack)), [1, 5, np.nan, 9])


def summed_distance(point, others):
    return np.linalg.norm(others - point, axis=1).sum()


@pytest.mark.parametrize(("bands", "length"), [(2, 3), (2, 4), (6, 5), (6, 23)])
def test_no_optimiser_finds_a_better_point_than_the_geomedian(bands, length):
    stack = gappy((bands, length, 90), length)
    stack[:, 1, ::3] = stack[:, 0, ::3]  # repeated observations
    for pixel, ours in zip(stack.astype(float).T, geomedian(stack).T, strict=True):
        points = pixel[~np.isnan(pixel[:, 0])]
        if len(points):
            best = optimize.minimize(summed_distance, points.mean(axis=0), (points,)).fun
            assert summed_distance(ours, points) <= best * (1 + 1e-3) + 1e-6
        else:
            assert np.isnan(ours).all()


def test_a_pixels_geomedian_does_not_depend_on_its_neighbours():
    stack = gappy((6, 12, 500), 0)
    assert_array_equal(geomedian(stack)[:, 137:400], geomedian(stack[..., 137:400].copy()))


def test_the_medoid_is_the_most_central_observation():
    stack = gappy((6, 9, 300), 1)
    for pixel, ours in zip(stack.T, medoid(stack).T, strict=True):
        points = pixel[~np.isnan(pixel[:, 0])]
        assert_array_equal(ours, min(points, key=lambda point: summed_distance(point, points), default=np.nan))


@pytest.mark.parametrize("radius", [1, 4, 40])
def test_dilation_is_a_euclidean_disc(radius):
    flags = np.random.default_rng(radius).random((37, 29)) < 0.004
    assert_array_equal(dilate(flags, radius), ndimage.distance_transform_edt(~flags) <= radius)
