"""The appearance model: weighted PCA, by subspace iteration over batches."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.devices import total
from aamjax.numerics import Tensor, contract, inner, pytree


@pytree
class Subspace:
    """A mean, orthonormal rows of a basis (U_A), their variances, and the variance left over.

    A row of zeros is switched off. ``residual`` is summed over all features.
    """

    mean: Tensor
    basis: Tensor
    variances: Tensor
    residual: Tensor

    def truncated(self, count: int, padded: int = 0) -> "Subspace":
        """The first ``count`` rows. Padding with zeros lets several counts share one program."""
        return _truncated(self, count, max(count, padded))


class _Sums(NamedTuple):
    mean_weight: Array
    for_mean: Array
    weight: Array
    first: Array
    squares: Array
    product: Array


def random_subspace(rng: np.random.Generator, components: int, size: int) -> Subspace:
    """A cold start for `refine_subspace`, which then needs about three passes."""
    basis = rng.standard_normal((components, size), np.float32) / np.float32(size**0.5)
    return Subspace(
        np.zeros(size, np.float32), basis, np.ones(components, np.float32), np.ones((), np.float32)
    )


def refine_subspace(guess: Subspace, batches: Iterable[tuple[Tensor, Tensor]]) -> Subspace:
    """One pass over batches of (vectors, weights), which improves a guess at their PCA.

    A vector counts by its weight in the mean and by the weight's square in the covariance. The
    result lies in the span of these vectors, whatever data the guess came from.
    """
    size = len(guess.mean)
    sums = _Sums(*(jnp.zeros(shape) for shape in ((), size, (), size, (), guess.basis.shape)))
    for vectors, weights in batches:
        # Waiting keeps the batches from piling up in memory ahead of the sums.
        sums = jax.block_until_ready(_accumulate(sums, guess.mean, guess.basis, vectors, weights))
    return _solve(total(sums), guess.mean, guess.basis)


@functools.partial(jax.jit, static_argnums=2)
def _truncated(subspace: Subspace, count: Array, kept: int) -> Subspace:
    used = jnp.arange(len(subspace.basis)) < count
    residual = subspace.residual + jnp.sum(subspace.variances * ~used)
    basis = (subspace.basis * used[:, None])[:kept]
    return Subspace(subspace.mean, basis, subspace.variances[:kept], residual)


@functools.partial(jax.jit, donate_argnums=0)
def _accumulate(sums: _Sums, origin: Array, basis: Array, vectors: Array, weights: Array) -> _Sums:
    # Summing about the previous mean keeps float32 from cancelling.
    weighted = (vectors - origin) * weights[:, None]
    both = contract(jnp.stack([jnp.ones_like(weights), weights]), weighted)
    return _Sums(
        sums.mean_weight + jnp.sum(weights),
        sums.for_mean + both[0],
        sums.weight + jnp.sum(weights**2),
        sums.first + both[1],
        sums.squares + jnp.sum(weighted**2),
        sums.product + contract(inner(basis, weighted), weighted),
    )


@jax.jit
def _solve(sums: _Sums, origin: Array, basis: Array) -> Subspace:
    """Nystrom's approximation: with Y = Q C, the covariance C is about Y' (Y Q')^-1 Y."""
    shift, first = sums.for_mean / sums.mean_weight, sums.first / sums.weight
    product = (
        sums.product / sums.weight
        - jnp.outer(inner(basis, shift), first - shift)
        - jnp.outer(inner(basis, first), shift)
    )
    spread = sums.squares / sums.weight - jnp.sum(shift * (2 * first - shift))
    floor = 1e-6 * sums.squares / sums.weight / len(origin) + 1e-20
    factor, _ = _whitened(product, inner(product, basis), floor)
    rows, variances = _whitened(factor, inner(factor, factor), floor)
    # One Newton-Schulz step restores the orthogonality that float32 lost in the weakest rows.
    rows = 1.5 * rows - 0.5 * contract(inner(rows, rows), rows)
    residual = jnp.maximum(spread - jnp.sum(variances), 1e-3 * spread + floor)
    return Subspace(origin + shift, rows, jnp.maximum(variances, floor), residual)


def _whitened(rows: Array, gram: Array, floor: Array) -> tuple[Array, Array]:
    """gram^(-1/2) rows, strongest direction first, and zero where the data has no direction."""
    values, vectors = jnp.linalg.eigh(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    real = values > 2e-6 * values[0] + floor
    scale = jnp.where(real, jax.lax.rsqrt(jnp.abs(values) + floor), 0)
    return contract((vectors * scale).T, rows), values * real
