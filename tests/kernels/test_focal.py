import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from covercube.kernels.focal import focal_means


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_focal_means_equal_the_mean_of_each_window():
    image = np.random.default_rng(0).normal(1000, 5, (30, 41)).astype(np.float32)
    image[8:14, 10:20] = image[::7, ::5] = np.nan
    out = np.empty((2, 22, 33), np.float32)
    focal_means(image, np.array([9, 3]), out)
    np.testing.assert_allclose(out[0], np.nanmean(sliding_window_view(image, (9, 9)), (2, 3)), rtol=1e-6)
    np.testing.assert_allclose(out[1], np.nanmean(sliding_window_view(image[3:-3, 3:-3], (3, 3)), (2, 3)), rtol=1e-6)
    assert np.isnan(out[1]).any()
