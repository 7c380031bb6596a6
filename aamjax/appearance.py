"""The appearance model, a = mean + A c; and learning it by weighted PCA, in batches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.checks import assert_shape
from aamjax.errors import InputError
from aamjax.numerics import Tensor, combination, contract, inner, pytree, real, stored
from aamjax.samples import Samples

if TYPE_CHECKING:
    from jaxtyping import Float

__all__ = ["AppearanceModel", "orthonormalised", "pca", "project", "reconstruct"]


@pytree
class AppearanceModel:
    """A mean, orthonormal rows of a basis (U_A), their variances, and the variance left over.

    A row of zeros is switched off. ``residual`` is summed over all features.
    """

    mean: Tensor
    basis: Tensor
    variances: Tensor
    residual: Tensor

    def truncated(self, count: int, padded: int = 0) -> AppearanceModel:
        """The first ``count`` rows. Padding with zeros lets several counts share one program."""
        return _truncated(self, count, max(count, padded))


Learner = Callable[[Samples, AppearanceModel], AppearanceModel]
"""From samples of (features, weights), and a recent PCA with as many rows as are wanted."""


def project(
    model: AppearanceModel, features: Float[Tensor, " features"], precision: Tensor | float = 0.0
) -> Float[Array, " components"]:
    """c = A'(a - mean) / (1 + precision): Eq. 4 of Antonakos and Zafeiriou, with any prior."""
    assert_shape("features", features, len(model.mean))
    return stored(inner(model.basis, stored(features - model.mean))) / (1 + precision)


def reconstruct(
    model: AppearanceModel, parameters: Float[Tensor, " components"]
) -> Float[Array, " features"]:
    """a = mean + A c."""
    assert_shape("parameters", parameters, len(model.basis))
    return stored(combination(parameters, model.basis)) + model.mean


def orthonormalised(model: AppearanceModel) -> AppearanceModel:
    """The model with the same span, and rows that are orthonormal. Gradients flow through it."""
    gram = inner(model.basis, model.basis)
    factor = jnp.linalg.cholesky(gram + jnp.diag(jnp.diagonal(gram) == 0))
    return replace(model, basis=jax.scipy.linalg.solve_triangular(factor, model.basis, lower=True))


def check_basis(model: AppearanceModel) -> None:
    """Refuse rows that are not orthonormal, as fitting needs them. Traced ones cannot be seen."""
    if isinstance(model.basis, jax.core.Tracer):
        return
    basis = np.asarray(model.basis)
    probe = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), len(basis)) * basis.any(
        1
    )
    # NumPy's own loops, since BLAS would leave its threads spinning beside XLA's.
    back = np.einsum("ij,j->i", basis, np.einsum("i,ij->j", probe, basis))
    if not (abs(back - probe) < 0.05).all():
        raise InputError(
            "The rows of the appearance basis are not orthonormal. Pass the model through "
            "aamjax.appearance.orthonormalised."
        )


class _Sums(NamedTuple):
    mean_weight: Array
    for_mean: Array
    weight: Array
    first: Array
    squares: Array
    product: Array


def random_guess(rng: np.random.Generator, components: int, size: int) -> AppearanceModel:
    """A cold start for `pca`, which then needs about three passes."""
    basis = rng.standard_normal((components, size), np.float32) / np.float32(size**0.5)
    return AppearanceModel(
        np.zeros(size, np.float32), basis, np.ones(components, np.float32), np.ones((), np.float32)
    )


def pca(samples: Samples, guess: AppearanceModel) -> AppearanceModel:
    """One pass of subspace iteration over (features, weights), which improves a guess at their PCA.

    A vector counts by its weight in the mean and by the weight's square in the covariance. The
    result lies in the span of these vectors, whatever data the guess came from.
    """
    size, (origin, basis) = len(guess.mean), real((guess.mean, guess.basis))
    sums = _Sums(*(jnp.zeros(shape) for shape in ((), size, (), size, (), basis.shape)))
    for vectors, weights in samples:
        # Waiting keeps the batches from piling up in memory ahead of the sums.
        sums = jax.block_until_ready(_accumulate(sums, origin, basis, vectors, weights))
    return _solve(samples.total(sums), origin, basis)


@functools.partial(jax.jit, static_argnums=2)
def _truncated(model: AppearanceModel, count: Array, kept: int) -> AppearanceModel:
    used = jnp.arange(len(model.basis)) < count
    residual = model.residual + jnp.sum(model.variances * ~used)
    basis = (model.basis * used[:, None])[:kept]
    return AppearanceModel(model.mean, basis, model.variances[:kept], residual)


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
def _solve(sums: _Sums, origin: Array, basis: Array) -> AppearanceModel:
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
    return AppearanceModel(origin + shift, rows, jnp.maximum(variances, floor), residual)


def _whitened(rows: Array, gram: Array, floor: Array) -> tuple[Array, Array]:
    """gram^(-1/2) rows, strongest direction first, and zero where the data has no direction."""
    values, vectors = jnp.linalg.eigh(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    sound = values > 2e-6 * values[0] + floor
    scale = jnp.where(sound, jax.lax.rsqrt(jnp.abs(values) + floor), 0)
    return contract((vectors * scale).T, rows), values * sound
