import jax
import numpy as np
from numpy.testing import assert_allclose

from aamjax import Samples
from aamjax.regression import random_features, regress, ridge
from aamjax.regression.regressors import ridges


def test_the_ridge_solution_matches_float64_over_batches():
    rng = np.random.default_rng(0)
    x, y = 3 + rng.normal(size=(90, 700)), rng.normal(size=(90, 4))
    x[:, :50] = 0
    w = rng.choice([0.0, 1.0, 3.0], 90)
    x_mean, y_mean = np.average(x, 0, w), np.average(y, 0, w)
    gram = (x - x_mean).T * w @ (x - x_mean)
    gram += 2 * np.trace(gram) / 650 * np.eye(700)
    expected = np.linalg.solve(gram, (x - x_mean).T * w @ (y - y_mean)).T

    batches = [[np.float32(a[i::3]) for a in (x, y, w)] for i in range(3)]
    found = ridge(Samples(lambda: batches), 2.0)
    assert_allclose(found.weights, expected, atol=1e-5)
    assert_allclose(found(np.float32(x_mean)), y_mean, atol=1e-3)
    assert_allclose(found.bias, y_mean - expected @ x_mean, atol=1e-3)
    repeated = ridge(Samples(lambda: batches * 50), 2.0)  # More rows than one product takes.
    assert_allclose(repeated.weights, expected, atol=1e-5)


def test_random_features_learn_what_no_linear_map_can():
    x, new = np.random.default_rng(0).normal(size=(2, 2000, 5)).astype("f")
    samples = Samples(lambda: [(x, abs(x[:, :1]), np.ones(len(x), "f"))])
    linear, bent = (
        np.std(jax.vmap(f(samples, 1e-3))(new) - abs(new[:, :1])) for f in (ridge, random_features)
    )
    assert bent < 0.2 * linear


def test_each_subsets_ridge_is_that_of_its_own_rows():
    rng = np.random.default_rng(0)
    x, y, subsets = rng.normal(size=(60, 8)), rng.normal(size=(60, 2)), rng.random((3, 60)) < 0.6
    seen = []

    def samples_of(rows):
        seen.extend(rows)
        return Samples(lambda: [(np.float32(x), np.float32(y), np.isin(range(60), rows) * 1.0)])

    together = ridges(samples_of, subsets, 0.1)
    assert sorted(seen) == list(np.flatnonzero(subsets.any(0)))
    for found, subset in zip(together, subsets, strict=True):
        alone = ridge(samples_of(np.flatnonzero(subset)), 0.1)
        assert_allclose(found.weights, alone.weights, atol=1e-5)
        assert_allclose(found.bias, alone.bias, atol=1e-5)


def test_a_model_without_a_cascade_leaves_a_shape_where_it_is(fish):
    assert_allclose(regress((), np.zeros((1, 64, 64)), fish.shapes[0]).shape, fish.shapes[0], 1e-6)
