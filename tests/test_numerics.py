import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from aamjax.numerics import combination


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_a_combination_and_its_gradient_are_the_same_alone_and_in_a_batch(axes):
    rng = np.random.default_rng(0)
    weights, rows = rng.random((4, 3), np.float32), rng.random((4, 3, 2, 5), np.float32)
    given = [x if axis == 0 else x[0] for x, axis in zip((weights, rows), axes, strict=True)]
    weights, rows = np.broadcast_to(given[0], weights.shape), np.broadcast_to(given[1], rows.shape)
    expected = np.einsum("bk,bkij->bij", weights, rows)
    assert_allclose(combination(weights[2], rows[2]), expected[2], 1e-5)
    assert_allclose(jax.vmap(combination, axes)(*given), expected, 1e-5)
    slopes = jax.vmap(jax.grad(lambda *x: combination(*x).sum()), axes)(*given)
    assert_allclose(slopes, rows.sum((2, 3)), 1e-5)
