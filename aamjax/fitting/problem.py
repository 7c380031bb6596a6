"""A level made ready for one algorithm: everything that no image changes is computed once."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from aamjax.devices import replicated
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.hessian import Mesh, group_cells
from aamjax.fitting.robust import RobustWeight
from aamjax.fitting.variants import Variant
from aamjax.model import Level
from aamjax.numerics import Tensor, channel_sum, contract, inner, pytree, stack, static
from aamjax.shape import basis
from aamjax.warp import anchors, gradients, interior, positions


@pytree
class Tables:
    """Precomputed arrays, for n shape parameters, m appearance components and N cells.

    Attributes:
        mask: (N,): 1 at modelled cells.
        interior: (N,): 1 where a gradient can be taken.
        motion: (n, 2, N): dW/dp.
        motion_squared: (n, 3, N): its products xx, 2 xy and yy, for the Hessian's diagonal.
        end_motion: dW/dp at the ends of the mesh's edges.
        noise: The variance of one feature that the appearance model leaves unexplained.
        appearance_precision: (m,): the appearance prior, relative to that noise.
        reference_diagonal: (n,): diag(J'J) at the mean appearance.
        coupling: (1 + m, n * m): J'A for the mean and for each component. J is linear in the
            appearance parameters, so this gives J'A without touching a cell. Only where it is used.
        projected: (n, features): project-out's steepest-descent images. Only where it is used.
        projected_hessian: (n, n): its Hessian.
    """

    mask: Array
    interior: Array
    motion: Array
    motion_squared: Array
    end_motion: tuple[Array, Array]
    noise: Array
    appearance_precision: Array
    reference_diagonal: Array
    coupling: Array | None
    projected: Array | None
    projected_hessian: Array | None


@pytree
class Problem:
    """A level, the parts of an algorithm that shape its linear systems, and their tables."""

    level: Level
    mesh: Mesh
    tables: Tables
    variant: Variant = static()
    forward: bool = static()
    priors: bool = static()
    robust: RobustWeight | None = static()


def prepare(level: Level, algorithm: Algorithm) -> Problem:
    """Do a level's set-up, outside `jit`. One problem serves any number of images and any rule."""
    level, inside = replicated(level), interior(level.frame)
    mesh = replicated(group_cells(level.frame, inside))
    variant, forward, priors = algorithm.variant, algorithm.forward, algorithm.priors
    precomputable = variant.coupled and not forward and algorithm.robust is None
    constant = precomputable and variant.fixed_template and not variant.joint
    tables = _tables(level, inside, mesh.ends, priors, constant, precomputable and not constant)
    return Problem(level, mesh, tables, variant, forward, priors, algorithm.robust)


def steepest_descent_images(motion: Tensor, slopes: tuple[Array, Array]) -> Array:
    """J', as (n, features)."""
    images = motion[:, 0, None] * slopes[0] + motion[:, 1, None] * slopes[1]
    return jnp.reshape(images, (len(motion), -1))


def structure_tensor(slopes: tuple[Array, Array]) -> Array:
    """The slopes' products xx, xy and yy, summed over channels: (3, N)."""
    x, y = slopes
    return stack([channel_sum(x * x), channel_sum(x * y), channel_sum(y * y)])


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _tables(
    level: Level, inside: Array, ends: Array, priors: bool, constant: bool, coupled: bool
) -> Tables:
    frame, subspace = level.frame, level.appearance
    anchor_motion = jax.vmap(lambda mode: anchors(frame, mode))(basis(level.shape_model))
    count = len(anchor_motion)
    motion = jax.vmap(lambda each: positions(frame.cells, each))(anchor_motion)
    motion = motion.reshape(count, 2, -1)
    x, y = motion[:, 0], motion[:, 1]
    squared = jnp.stack([x * x, 2 * x * y, y * y], 1)
    near, far = (anchor_motion.reshape(count, 2, -1)[:, :, end] for end in ends)
    end_motion = near.reshape(count, -1).T, far.swapaxes(0, 1)

    mask = jnp.broadcast_to(frame.mask[..., None], frame.layout[1:]).ravel()
    noise = jnp.asarray(subspace.residual) / (frame.channels * jnp.sum(mask))
    precision = noise / subspace.variances * priors * (level.prior_weight > 0)
    mean_slopes = gradients(frame, jnp.asarray(subspace.mean), inside)
    diagonal = inner(squared.reshape(count, -1), structure_tensor(mean_slopes).ravel())

    def overlap(template: Array) -> Array:
        images = steepest_descent_images(motion, gradients(frame, template, inside))
        return inner(images, subspace.basis)

    coupling = projected = hessian = None
    if coupled:
        templates = jnp.concatenate([subspace.mean[None], subspace.basis])
        coupling = lax.map(overlap, templates).reshape(len(templates), -1)
    if constant:
        images = steepest_descent_images(motion, mean_slopes)
        projected = images - contract(
            inner(images, subspace.basis) / (1 + precision), subspace.basis
        )
        hessian = inner(projected, images)
    return Tables(
        mask, inside, motion, squared, end_motion, noise, precision, diagonal,
        coupling, projected, hessian,
    )  # fmt: skip
