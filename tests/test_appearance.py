import numpy as np
import pytest
from numpy.testing import assert_allclose

from aamjax import Samples, appearance
from aamjax.appearance import random_guess


def pca(vectors, weights, components, passes=4):
    subspace = random_guess(np.random.default_rng(0), components, vectors.shape[1])
    batches = [(np.float32(vectors[i::2]), np.float32(weights[i::2])) for i in range(2)]
    for _ in range(passes):
        subspace = appearance.pca(Samples(lambda: batches), subspace)
    return subspace


def test_it_matches_a_weighted_svd():
    rng = np.random.default_rng(1)
    vectors = 5 + rng.normal(size=(80, 60)) * 0.8 ** np.arange(60)
    weights = rng.choice([0, 1, 3], 80)
    mean = np.average(vectors, 0, weights)
    _, values, rows = np.linalg.svd((vectors - mean) * weights[:, None] / np.linalg.norm(weights))

    found = pca(vectors, weights, 12, passes=6).truncated(5)
    assert_allclose(found.mean, mean, atol=1e-4)
    assert_allclose(found.variances, values[:5] ** 2, rtol=1e-2)
    assert_allclose(abs(found.basis @ rows[:5].T), np.eye(5), atol=1e-2)
    assert found.residual == pytest.approx(np.sum(values[5:] ** 2), rel=0.02)


def test_components_beyond_the_datas_rank_are_zero():
    basis = pca(np.random.default_rng(2).normal(size=(4, 50)), np.ones(4), 10).basis
    assert_allclose(basis @ basis.T, np.diag([1] * 3 + [0] * 7), atol=1e-4)


def test_identical_vectors_give_no_nan():
    found = pca(np.ones((4, 50)), np.ones(4), 5)
    assert np.isfinite(found.basis).all()
    assert_allclose(found.mean, 1)
