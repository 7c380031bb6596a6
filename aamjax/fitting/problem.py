"""A level made ready for one algorithm: everything that no image changes is computed once."""

from __future__ import annotations

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from aamjax.appearance import check_basis
from aamjax.fitting import compositions
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.variants import Variant
from aamjax.model import Level
from aamjax.numerics import Tensor, channel_sum, contract, inner, pytree, real, stack
from aamjax.shape.model import SIMILARITY, basis, decompose
from aamjax.warp.triangles import interior
from aamjax.warp.warping import anchors, gradients, positions

RIDGE = 1e-3
"""Added to the diagonal of every shape Hessian."""

_ESTIMATES_ERROR = 0.003  # Along one mode, for each point, in object sizes.

Gradients = tuple[Array, Array]
"""A template's, along x and y: each (channels, cells)."""


@pytree
class Tables:
    """Precomputed arrays, for n shape parameters, m appearance components and N cells.

    Attributes:
        mask: (N,): 1 at modelled cells.
        interior: (N,): 1 where a gradient can be taken.
        warp_jacobian: (n, 2, N): dW/dp.
        jacobian_squared: (n, 3, N): its products xx, 2 xy and yy, for the Hessian's diagonal.
        edge_jacobian: dW/dp at the ends of the mesh's edges, if the frame has triangles.
        noise: The variance of one feature that the appearance model leaves unexplained.
        appearance_precision: (m,): the appearance prior, relative to that noise.
        reference_diagonal: (n,): diag(J'J) at the mean appearance.
        coupling: (1 + m, n * m): J'A for the mean and for each component. J is linear in the
            appearance parameters, so this gives J'A without touching a cell. Only where it is used.
        projected: (n, features): project-out's steepest-descent images. Only where it is used.
        projected_hessian: (n, n): its Hessian.
        whitening: W, for which W'HW = I at the training images' mean H. Only where it is used.
    """

    mask: Array
    interior: Array
    warp_jacobian: Array
    jacobian_squared: Array
    edge_jacobian: tuple[Array, Array] | None
    noise: Array
    appearance_precision: Array
    reference_diagonal: Array
    coupling: Array | None
    projected: Array | None
    projected_hessian: Array | None
    whitening: Array | None = None


@pytree
class Problem:
    """A level, an algorithm, and their tables; and any weights that the shape prior is about."""

    level: Level
    algorithm: Algorithm
    tables: Tables
    prior_mean: Tensor | None = None


def prepare(level: Level, algorithm: Algorithm | None = None) -> Problem:
    """Do a level's set-up, once for any number of images. It is pure, and can be differentiated."""
    check_basis(level.appearance)
    level, algorithm = real(level), algorithm or Algorithm()
    *kinds, preconditioned = table_kinds(algorithm)
    tables = _tables(level, *kinds)
    if preconditioned:
        tables = replace(tables, whitening=_whitening(level, tables, preconditioned, kinds[0]))
    return Problem(level, algorithm, tables)


def about(problem: Problem, shape: Tensor) -> Problem:
    """With the shape prior centred on an estimate, which a fit then corrects and does not shrink.

    Along modes that are small beside such an estimate's error, it stays centred on the mean.
    """
    model = problem.level.shape_model
    trust = model.variances / (model.variances + len(model.mean) * _ESTIMATES_ERROR**2)
    return replace(problem, prior_mean=trust * decompose(model, shape).weights)


def table_kinds(algorithm: Algorithm) -> tuple[bool, bool, bool, Variant | None]:
    """All that tables depend on: priors, a constant Jacobian, a tabulated J'A, a mean Hessian."""
    variant, inverse = algorithm.variant, algorithm.templates is compositions.inverse
    precomputable = variant.coupled and inverse and algorithm.robust is None
    constant = precomputable and variant.fixed_template and not variant.joint
    preconditioned = variant if algorithm.rule.preconditioned else None
    return algorithm.priors, constant, precomputable and not constant, preconditioned


def descent_images(warp_jacobian: Tensor, template: Gradients) -> Array:
    """J', the steepest-descent images, as (n, features)."""
    images = warp_jacobian[:, 0, None] * template[0] + warp_jacobian[:, 1, None] * template[1]
    return jnp.reshape(images, (len(warp_jacobian), -1))


def structure_tensor(template: Gradients) -> Array:
    """The gradients' products xx, xy and yy, summed over channels: (3, N)."""
    x, y = template
    return stack([channel_sum(x * x), channel_sum(x * y), channel_sum(y * y)])


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _tables(level: Level, priors: bool, constant: bool, coupled: bool) -> Tables:
    frame, appearance = level.frame, level.appearance
    at_anchors = jax.vmap(lambda mode: anchors(frame, mode))(basis(level.shape_model))
    count, inside = len(at_anchors), interior(frame.mask, frame.layout[-1])
    jacobian = jax.vmap(lambda each: positions(frame.cells, each))(at_anchors).reshape(count, 2, -1)
    x, y = jacobian[:, 0], jacobian[:, 1]
    squared, at_edges = jnp.stack([x * x, 2 * x * y, y * y], 1), None
    if frame.triangles is not None:
        near, far = (at_anchors.reshape(count, 2, -1)[:, :, end] for end in frame.triangles.ends)
        at_edges = near.reshape(count, -1).T, far.swapaxes(0, 1)

    mask = jnp.broadcast_to(frame.mask[..., None], frame.layout[1:]).ravel()
    noise = jnp.asarray(appearance.residual) / (frame.channels * jnp.sum(mask))
    precision = noise / appearance.variances * priors * (level.prior_weight > 0)
    of_mean = gradients(frame, jnp.asarray(appearance.mean), inside)
    diagonal = inner(squared.reshape(count, -1), structure_tensor(of_mean).ravel())

    def overlap(template: Array) -> Array:
        return inner(descent_images(jacobian, gradients(frame, template, inside)), appearance.basis)

    coupling = projected = hessian = None
    if coupled:
        templates = jnp.concatenate([appearance.mean[None], appearance.basis])
        coupling = lax.map(overlap, templates).reshape(len(templates), -1)
    if constant:
        images = descent_images(jacobian, of_mean)
        absorbed = inner(images, appearance.basis) / (1 + precision)
        projected = images - contract(absorbed, appearance.basis)
        hessian = inner(projected, images)
    return Tables(
        mask, inside, jacobian, squared, at_edges, noise, precision, diagonal,
        coupling, projected, hessian,
    )  # fmt: skip


@functools.partial(jax.jit, static_argnums=(2, 3))
def _whitening(level: Level, tables: Tables, variant: Variant, priors: bool) -> Array:
    """J is linear in the appearance parameters, so the mean of J'J follows from their variances."""
    model, block = level.appearance, 1 + tables.appearance_precision

    def template(features: Tensor) -> Gradients:
        return gradients(level.frame, jnp.asarray(features), tables.interior)

    def added(total: Array, component: Tensor) -> tuple[Array, None]:
        return total + structure_tensor(template(component)), None

    tensor = structure_tensor(template(model.mean))
    if not variant.fixed_template:
        tensor = lax.scan(added, tensor, model.basis * jnp.sqrt(model.variances)[:, None])[0]
    (xx, xy, yy), (x, y) = tensor, tables.warp_jacobian.swapaxes(0, 1)
    prior = level.prior_weight * tables.noise / level.shape_model.variances * priors
    hessian = inner(xx * x + xy * y, x) + inner(xy * x + yy * y, y)
    hessian += jnp.diag(jnp.pad(prior, (SIMILARITY, 0)) + RIDGE)
    if variant.coupled:
        coupling = inner(descent_images(tables.warp_jacobian, template(model.mean)), model.basis)
        joint = jnp.block([[hessian, -coupling], [-coupling.T, jnp.diag(block)]])
        hessian = joint if variant.joint else hessian - inner(coupling / block, coupling)
    scale = lax.rsqrt(jnp.diagonal(hessian))
    values, vectors = jnp.linalg.eigh(hessian * scale * scale[:, None])
    return scale[:, None] * vectors * lax.rsqrt(jnp.maximum(values, 1e-4))
