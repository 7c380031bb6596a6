"""The discriminative model: a cascade of linear regressions (Antonakos and Zafeiriou, Sec. 2.2)."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.devices import total
from aamjax.frame import Frame
from aamjax.numerics import Tensor, contract, inner, pytree, stored
from aamjax.pyramid import Pyramid
from aamjax.shape import ShapeModel, add, decompose, synthesise
from aamjax.warp import appearance, where_visible


@pytree
class Regressions:
    """Consecutive stages on one frame: R_k, (stages, parameters, features), and b_k of Eq. 5.

    ``means`` are each stage's mean features, which stand in for patches outside the picture.
    """

    frame: Frame
    shape_model: ShapeModel
    weights: Tensor
    biases: Tensor
    means: Tensor


def advance(
    shape_model: ShapeModel, weights: Tensor, bias: Tensor, features: Array, shape: Tensor
) -> Array:
    """The shape after one stage, given its features."""
    increment = stored(inner(weights, features)) + bias
    return synthesise(shape_model, add(shape_model, decompose(shape_model, shape), increment))


class Regressed(NamedTuple):
    """A cascade's result, and the features that its last stage saw."""

    shape: Array
    features: Array


def regress(cascade: Iterable[Regressions], pyramid: Pyramid, shape: Tensor) -> Regressed:
    """Run a cascade on one image."""

    def stage(block: Regressions, last: Regressed, part: tuple) -> tuple[Regressed, None]:
        weights, bias, mean = part
        features = appearance(block.frame, pyramid, last.shape)
        known = stored(where_visible(block.frame, pyramid, last.shape, features, mean))
        return Regressed(
            advance(block.shape_model, weights, bias, known, last.shape), features
        ), None

    for block in cascade:
        first = Regressed(jnp.asarray(shape), jnp.zeros(block.weights.shape[-1]))
        parts = block.weights, block.biases, block.means
        result, _ = lax.scan(functools.partial(stage, block), first, parts)
        shape = result.shape
    return result


class _Sums(NamedTuple):
    """Weighted sums about an origin. ``gram`` holds the block rows of X'X's lower triangle."""

    weight: Array
    inputs: Array
    targets: Array
    cross: Array
    gram: tuple[Array, ...]


def solve_ridge(
    batches: Iterable[tuple[Tensor, Tensor, Tensor]], ridge: float
) -> tuple[Array, Array, Array]:
    """Weights, bias and mean input, from batches of (inputs, targets, sample weights).

    Both sides are centred. The diagonal of X'X gains ``ridge`` times its mean over the inputs that
    vary.
    """
    sums = origin = None
    for inputs, targets, weights in batches:
        if sums is None:
            sums, first = _begin(inputs, targets, weights)
            moment, weight = map(np.asarray, total(first))
            origin = moment / max(weight, np.float32(1e-6))
        # Waiting keeps the batches from piling up in memory ahead of the sums.
        sums = jax.block_until_ready(_accumulate(sums, origin, inputs, targets, weights))
    return _solve(total(sums), origin, ridge)


def _blocks(size: int) -> list[tuple[int, int]]:
    width = 512
    return [(start, min(start + width, size)) for start in range(0, size, width)]


@jax.jit
def _begin(inputs: Array, targets: Array, weights: Array) -> tuple[_Sums, tuple[Array, Array]]:
    size, outputs = inputs.shape[1], targets.shape[1]
    gram = tuple(jnp.zeros((end - start, end)) for start, end in _blocks(size))
    blank = (jnp.zeros(shape) for shape in ((), size, outputs, (outputs, size)))
    return _Sums(*blank, gram), (contract(weights, inputs), jnp.sum(weights))  # type: ignore


@functools.partial(jax.jit, donate_argnums=0)
def _accumulate(sums: _Sums, origin: Array, inputs: Array, targets: Array, weights: Array) -> _Sums:
    centred = inputs - origin
    weighted = centred.T * weights
    blocks = zip(sums.gram, _blocks(len(origin)), strict=True)
    return _Sums(
        sums.weight + jnp.sum(weights),
        sums.inputs + contract(weights, centred),
        sums.targets + contract(weights, targets),
        sums.cross + contract(targets.T * weights, centred),
        tuple(rows + contract(weighted[a:b], centred[:, :b]) for rows, (a, b) in blocks),
    )


@jax.jit
def _solve(sums: _Sums, origin: Array, ridge: Array) -> tuple[Array, Array, Array]:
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
    return weights, targets - inner(weights, origin + inputs), origin + inputs
