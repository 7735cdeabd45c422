import numpy as np
import pytest
from skimage.metrics import structural_similarity as reference

from covercube.kernels.similarity import structural_similarity


def pair(shape):
    rng = np.random.default_rng(0)
    first = (70 + 3 * rng.normal(size=shape).cumsum(1)).astype(np.float32)
    return first, first + rng.normal(2, 4, shape).astype(np.float32)


@pytest.mark.parametrize("shape", [(7, 7), (23, 64), (128, 31)])
def test_ssim_matches_scikit_image(shape):
    first, second = pair(shape)
    total, windows = structural_similarity(first, second, 100.0)
    assert windows == (shape[0] - 6) * (shape[1] - 6)
    assert total / windows == pytest.approx(reference(first.astype(float), second.astype(float), data_range=100))


def test_a_window_with_gaps_uses_the_pixels_that_both_images_have():
    first, second = pair((7, 7))
    first[0], second[:, 6] = np.nan, np.nan
    a, b = first[1:, :6].ravel(), second[1:, :6].ravel()
    expected = (2 * a.mean() * b.mean() + 1) * (2 * np.cov(a, b)[0, 1] + 9)
    expected /= (a.mean() ** 2 + b.mean() ** 2 + 1) * (a.var(ddof=1) + b.var(ddof=1) + 9)
    assert structural_similarity(first, second, 100.0) == pytest.approx((expected, 1), rel=1e-5)
    first[3, 3] = np.nan
    assert structural_similarity(first, second, 100.0) == (0, 0)
