"""Regressors from features to increments, and learning them in closed form from batches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.numerics import Tensor, contract, inner, pytree, stored
from aamjax.samples import Samples

if TYPE_CHECKING:
    from jaxtyping import Float

Regressor = Callable[[Array], Array]
"""A pytree that can be called, such as a `jax.tree_util.Partial`."""
Learner = Callable[[Samples, float], Regressor]
"""From samples of (inputs, targets, weights), and a penalty."""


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


def ridge(samples: Samples, penalty: float, rounded: bool = False) -> Linear:
    """R = Y'X (X'X + penalty d I)^-1, with both sides centred and weighted.

    d is the mean of X'X's diagonal over the inputs that vary. If X is ``rounded`` to
    bfloat16, many processors form X'X twice as fast. That acts as a further penalty of about 1e-6.
    """
    sums = origin = None
    for inputs, targets, weights in samples:
        if sums is None:
            sums, first = _begin(inputs, targets, weights)
            origin = mean_of(samples.total(first))
        # Waiting keeps the batches from piling up in memory ahead of the sums.
        sums = jax.block_until_ready(_accumulate(sums, origin, inputs, targets, weights, rounded))
    return _solve(samples.total(sums), origin, penalty)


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


class _Sums(NamedTuple):
    """Weighted sums about an origin. ``gram`` holds the block rows of X'X's lower triangle."""

    weight: Array
    inputs: Array
    targets: Array
    cross: Array
    gram: tuple[Array, ...]


def _blocks(size: int) -> list[tuple[int, int]]:
    width = 512
    return [(start, min(start + width, size)) for start in range(0, size, width)]


@jax.jit
def _begin(inputs: Array, targets: Array, weights: Array) -> tuple[_Sums, tuple[Array, Array]]:
    size, outputs = inputs.shape[1], targets.shape[1]
    gram = tuple(jnp.zeros((end - start, end)) for start, end in _blocks(size))
    blank = (jnp.zeros(shape) for shape in ((), size, outputs, (outputs, size)))
    return _Sums(*blank, gram), moments(inputs, weights)  # type: ignore


@functools.partial(jax.jit, donate_argnums=0, static_argnums=5)
def _accumulate(
    sums: _Sums, origin: Array, inputs: Array, targets: Array, weights: Array, rounded: bool
) -> _Sums:
    # Both factors are the same numbers, so that rounding them leaves X'X positive.
    roots = jnp.sqrt(weights)
    rows = (inputs - origin) * roots[:, None]
    rows = stored(rows.astype(jnp.bfloat16) if rounded else rows)
    both = contract(jnp.vstack([roots, targets.T * roots]).astype(rows.dtype), rows)
    blocks = zip(sums.gram, _blocks(len(origin)), strict=True)
    return _Sums(
        sums.weight + jnp.sum(weights),
        sums.inputs + both[0],
        sums.targets + contract(weights, targets),
        sums.cross + both[1:],
        tuple(part + contract(rows.T[a:b], rows[:, :b]) for part, (a, b) in blocks),
    )


@jax.jit
def _solve(sums: _Sums, origin: Array, ridge: Array) -> Linear:
    size = len(origin)
    inputs, targets = sums.inputs / sums.weight, sums.targets / sums.weight
    gram = jnp.concatenate(
        [jnp.pad(rows, ((0, 0), (0, size - rows.shape[1]))) for rows in sums.gram]
    )
    gram = gram - jnp.outer(sums.inputs, inputs)
    diagonal = jnp.diagonal(gram)
    penalty = ridge * jnp.sum(diagonal) / jnp.maximum(jnp.sum(diagonal > 0), 1) + 1e-6
    factor = lax.linalg.cholesky(gram + penalty * jnp.eye(size), symmetrize_input=False)
    cross = sums.cross - jnp.outer(sums.targets, inputs)
    weights = jax.scipy.linalg.cho_solve((factor, True), cross.T).T
    return Linear(weights, targets - inner(weights, origin + inputs))
