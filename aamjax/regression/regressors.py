"""Regressors from features to increments, and learning them in closed form from batches."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.numerics import Tensor, contract, gram, inner, pytree, stored
from aamjax.samples import Samples

if TYPE_CHECKING:
    from jaxtyping import Float

Regressor = Callable[[Array], Array]
"""A pytree that can be called, such as a `jax.tree_util.Partial`."""
Learner = Callable[[Samples, float], Regressor]
"""From samples of (inputs, targets, weights), and a penalty."""

_ROWS = 4096  # They are multiplied together, which makes adding the product to the sums cheap.


@pytree
class Linear:
    """dp = R a + b: Eq. 5 of Antonakos and Zafeiriou."""

    weights: Tensor
    bias: Tensor

    def __call__(self, features: Float[Tensor, " features"]) -> Float[Array, " outputs"]:
        return stored(inner(self.weights, features)) + self.bias


@pytree
class RandomFeatures:
    """dp = R [a, max(P a + c, 0)] + b: not linear in a, yet solved as `Linear` is."""

    hidden: Linear
    output: Linear

    def __call__(self, features: Float[Tensor, " features"]) -> Float[Array, " outputs"]:
        return self.output(_expanded(self.hidden, features))


def ridge(samples: Samples, penalty: float) -> Linear:
    """R = Y'X (X'X + penalty d I)^-1, with both sides centred and weighted.

    d is the mean of X'X's diagonal over the inputs that vary.
    """
    return ridges(lambda _: samples, np.ones((1, 1), bool), penalty)[0]


def ridges(
    samples_of: Callable[[np.ndarray], Samples], subsets: np.ndarray, penalty: float
) -> list[Linear]:
    """A `ridge` for each of (subsets, sources) masks, in one pass over the sources' samples.

    X'X is a sum, so sources that the same subsets share are multiplied out once.
    """
    patterns, kinds = np.unique(subsets, axis=1, return_inverse=True)
    origin, totals = None, list[Any]([0] * len(subsets))
    for kind in np.flatnonzero(patterns.any(0)):
        sums: Any = 0
        samples, waiting = samples_of(np.flatnonzero(kinds == kind)), list[Array]()
        for inputs, targets, weights in samples:
            if origin is None:
                origin = mean_of(samples.total(moments(inputs, weights)))
            if sum(len(x) for x in waiting) >= _ROWS:
                sums += gram(waiting)
                waiting = []
            waiting.append(_weighted(origin, inputs, targets, weights))
        sums = samples.total(sums + gram(waiting))
        totals = [
            x + sums if uses else x for x, uses in zip(totals, patterns[:, kind], strict=True)
        ]
    return [_solve(sums, origin, penalty) for sums in totals]


def random_features(samples: Samples, penalty: float, count: int = 512) -> RandomFeatures:
    """`ridge` on the inputs and on ``count`` rectified random projections of them."""
    inputs, _, weights = next(iter(samples))
    centre, size = mean_of(samples.total(moments(inputs, weights))), inputs.shape[1]
    directions = np.random.default_rng(0).normal(0, size**-0.5, (count, size)).astype(np.float32)
    hidden = Linear(directions, -inner(directions, centre))
    return RandomFeatures(
        hidden, ridge(samples.mapped(lambda x: _all_expanded(hidden, x)), penalty)
    )


@jax.jit
def moments(inputs: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sum of some rows, and that of their weights."""
    return contract(weights, inputs), jnp.sum(weights)


def mean_of(moments: tuple[Tensor, Tensor]) -> np.ndarray:
    """The mean that `moments` stand for."""
    return np.asarray(moments[0]) / np.maximum(np.asarray(moments[1]), np.float32(1e-6))


def _expanded(hidden: Linear, features: Tensor) -> Array:
    return jnp.concatenate([features, jnp.maximum(hidden(features), 0)])


_all_expanded = jax.jit(jax.vmap(_expanded, (None, 0)))


@jax.jit
def _weighted(origin: Array, inputs: Array, targets: Array, weights: Array) -> Array:
    """Rows whose products with each other hold every sum that is needed."""
    columns = jnp.ones_like(inputs[:, :1]), inputs - origin, targets
    return jnp.concatenate(columns, 1) * jnp.sqrt(weights)[:, None]


@jax.jit
def _solve(sums: Array, origin: Array, ridge: Array) -> Linear:
    size, means = len(origin), sums[0, 1:] / sums[0, 0]
    centred = sums[1:, 1 : size + 1] - jnp.outer(means, sums[0, 1 : size + 1])
    diagonal = jnp.diagonal(centred)
    penalty = ridge * jnp.sum(diagonal) / jnp.maximum(jnp.sum(diagonal > 0), 1) + 1e-6
    factor = lax.linalg.cholesky(centred[:size] + penalty * jnp.eye(size), symmetrize_input=False)
    weights = jax.scipy.linalg.cho_solve((factor, True), centred[size:].T).T
    return Linear(weights, means[size:] - inner(weights, origin + means[:size]))
