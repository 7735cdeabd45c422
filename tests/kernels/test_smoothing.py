from itertools import product

import numpy as np

from covercube.kernels.smoothing import smooth_classes


def test_smoothing_equals_a_sum_over_every_possible_history():
    chances = np.rint(250 * np.random.default_rng(0).dirichlet([0.5] * 3, (5, 300))).astype(np.uint8).transpose(0, 2, 1)
    chances[2, :, ::4] = 255
    switches = np.float32([0.05, 0.3, 0.1, 0.02])
    weights = np.float32([1, 2, 0.7])
    evidence = np.where(chances == 255, 1, (chances + 0.5) * weights[:, None])
    posterior = np.zeros(chances.shape)
    for history in product(range(3), repeat=5):
        prior = np.where(np.diff(history), switches / 2, 1 - switches).prod()
        posterior[range(5), history] += prior * evidence[range(5), history].prod(0)
    posterior /= posterior.sum(1, keepdims=True)
    classes, confidence = smooth_classes(np.ascontiguousarray(chances), 255, switches, weights)
    gap = chances[:, 0] == 255
    np.testing.assert_array_equal(classes, np.where(gap, -1, posterior.argmax(1)))
    np.testing.assert_allclose(confidence, np.where(gap, np.nan, posterior.max(1)), rtol=1e-4)
