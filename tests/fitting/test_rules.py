import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from aamjax import robust, rules


class Quadratic:
    """cost = x' H x / 2, which has nothing to do with an AAM."""

    H = jnp.array([[4.0, 1.0], [1.0, 2.0]])

    def __init__(self, x):
        self.x = jnp.asarray(x)

    def gradient(self):
        return self.H @ self.x

    def hessian(self):
        return self.H

    def hessian_diagonal(self):
        return jnp.diagonal(self.H)

    reference_diagonal = hessian_diagonal

    def whitening(self):
        return jnp.eye(2) / 2

    def curvature(self, direction):
        return direction @ self.H @ direction

    def solve(self, damping=0.0):
        return -self.x

    def cost(self, increment=None):
        return self.curvature(self.x) / 2


class Given(Quadratic):
    def gradient(self):
        return self.x


def increments(rule, gradients):
    state, found = rule.init(Given([0.0, 0.0])), []
    for gradient in gradients:
        increment, state = rule.step(Given(gradient), state)
        found.append(increment)
    return found


def test_the_regulated_rule_follows_a_sequence_computed_by_hand():
    # c starts at 0.5 / (4, 2) = (0.125, 0.25), and the first step leaves it alone. Then the first
    # parameter keeps its sign twice (0.1375, 0.15125) and flips (0.100833). The second flips
    # (0.166667), keeps its sign (0.183333) and has a zero step, which counts as a flip (0.122222).
    gradients = [[8.0, 4.0], [4.0, -2.0], [2.0, -3.0], [-1.0, 0.0], [6.0, 9.0]]
    expected = [[-1, -1], [-0.5, 0.5], [-0.275, 0.5], [0.15125, 0], [-0.605, -1.1]]
    assert_allclose(increments(rules.regulated(), gradients), expected, rtol=1e-5)


def test_the_cap_limits_the_coefficients():
    steady = [[1.0, 1.0]] * 30
    assert_allclose(increments(rules.regulated(), steady)[-1], [-0.5, -1.0], rtol=1e-5)
    uncapped = increments(rules.regulated(cap=math.inf), steady)[-1]
    assert_allclose(uncapped, np.array([-0.125, -0.25]) * 1.1**28, rtol=1e-4)


def test_a_rule_without_a_cap_has_gradients():
    def second(curvature):
        system, rule = Given([1.0, 1.0]), rules.regulated(cap=math.inf)
        system.H = curvature * system.H
        _, state = rule.step(system, rule.init(system))
        return rule.step(system, state)[0][0]

    assert_allclose(jax.grad(second)(1.0), 0.125, rtol=1e-5)


def test_hyperparameters_can_be_swept_with_vmap():
    third = jax.vmap(lambda eta: increments(rules.regulated(eta), [[1.0, 1.0]] * 3)[-1][0])
    assert_allclose(third(jnp.array([1.2, 2.0])), [-0.15, -0.25], rtol=1e-5)


@pytest.mark.parametrize(
    "rule",
    [
        rules.dense_hessian(),
        rules.regulated(),
        rules.preconditioned(),
        rules.steepest_descent(),
        rules.diagonal_hessian(),
        rules.from_optax(optax.sgd(0.3)),
    ],
)
def test_rules_minimise_any_quadratic(rule):
    x = jnp.array([3.0, -5.0])
    state = rule.init(Quadratic(x))
    for _ in range(50):
        increment, state = rule.step(Quadratic(x), state)
        x += increment
    assert abs(x).max() < 1e-3


@pytest.mark.parametrize(
    ("weight", "at_three"),
    [(robust.huber, 0.4483), (robust.cauchy, 0.3873), (robust.tukey, 0.3480)],
)
def test_robust_weights_have_their_textbook_values(weight, at_three):
    assert_allclose(weight(jnp.array([0.0, 3.0])), [1, at_three], atol=1e-4)


def test_the_robust_scale_is_a_standard_deviation():
    residual = np.float32(np.random.default_rng(0).normal(0, 7, (1, 20_000)))
    sizes = robust.cell_weights(lambda size: size, residual, np.ones(20_000))
    assert np.mean(sizes**2) == pytest.approx(1, abs=0.15)
