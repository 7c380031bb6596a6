import numpy as np
from numpy.testing import assert_allclose

from aamjax.cascade import solve_ridge


def test_the_ridge_solution_matches_float64_over_batches_and_blocks():
    rng = np.random.default_rng(0)
    x, y = 3 + rng.normal(size=(90, 700)), rng.normal(size=(90, 4))
    x[:, :50] = 0
    w = rng.choice([0.0, 1.0, 3.0], 90)
    x_mean, y_mean = np.average(x, 0, w), np.average(y, 0, w)
    gram = (x - x_mean).T * w @ (x - x_mean)
    gram += 2 * np.trace(gram) / 650 * np.eye(700)
    expected = np.linalg.solve(gram, (x - x_mean).T * w @ (y - y_mean)).T

    batches = [[np.float32(a[i::3]) for a in (x, y, w)] for i in range(3)]
    weights, bias, mean = solve_ridge(batches, ridge=2.0)
    assert_allclose(weights, expected, atol=1e-5)
    assert_allclose(mean, x_mean, atol=1e-5)
    assert_allclose(bias, y_mean - expected @ x_mean, atol=1e-3)
