"""The linear system that one iteration poses.

With e = image - model, an increment (d, dlambda) leaves the residual e + J d - A dlambda. The shape
then moves by d. J comes from the model's gradient under inverse composition, where d is the
papers' -dp, and from the image's gradient under forward composition.

Everything here is traced, and what a step rule does not use is never compiled.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from aamjax.fitting.hessian import shape_hessian
from aamjax.fitting.problem import Problem, steepest_descent_images, structure_tensor
from aamjax.fitting.robust import cell_weights
from aamjax.fitting.rules import solve_positive
from aamjax.numerics import channel_sum, contract, in_turn, inner, stack, stored
from aamjax.pyramid import Pyramid
from aamjax.shape import SIMILARITY, Parameters, compose, synthesise
from aamjax.warp import appearance, gradients, where_visible

_RIDGE = 1e-3
_LIMIT = 3.0


class Estimate(NamedTuple):
    """A fit's unknowns: the shape parameters and the appearance parameters (lambda)."""

    shape: Parameters
    appearance: Array


def observe(problem: Problem, pyramid: Pyramid, shape: Parameters) -> Array:
    """The image's features under a shape, with the mean for patches outside the picture."""
    level = problem.level
    points = synthesise(level.shape_model, shape)
    features = appearance(level.frame, pyramid, points)
    return where_visible(level.frame, pyramid, points, features, level.appearance.mean)


def project(problem: Problem, features: Array) -> Array:
    """The most probable appearance parameters (Antonakos and Zafeiriou, Eq. 4)."""
    subspace = problem.level.appearance
    coefficients = stored(inner(subspace.basis, stored(features - subspace.mean)))
    return coefficients / (1 + problem.tables.appearance_precision)


@in_turn
def _dense_hessian(
    motion: Array, basis: Array, slopes: tuple[Array, Array], weights: Array | None
) -> Array:
    """The poster's H = sum of SD' SD over all n + m steepest-descent images."""
    images = jnp.concatenate([steepest_descent_images(motion, slopes), -basis])
    if weights is not None:
        images *= jnp.tile(jnp.sqrt(weights), len(slopes[0]))
    images = stored(images)
    return inner(images, images)


class AppearanceSystem:
    """A `rules.System` for one image at one estimate."""

    def __init__(self, problem: Problem, pyramid: Pyramid, estimate: Estimate) -> None:
        self._problem, self._pyramid = problem, pyramid
        level, variant = problem.level, problem.variant
        self._tables = tables = problem.tables
        self._basis, self._joint = level.appearance.basis, variant.joint
        self._count = level.shape_model.parameter_count

        self._features = features = observe(problem, pyramid, estimate.shape)
        self._weights = None
        if problem.robust is not None:
            residual = self._by_cell(features - self._reconstruction(estimate.appearance))
            self._weights = stored(cell_weights(problem.robust, residual, tables.mask))
        if not variant.joint:
            estimate = Estimate(estimate.shape, self._refitted(features, estimate.appearance))
        self.estimate = estimate

        reconstruction = self._reconstruction(estimate.appearance)
        self._residual = features - reconstruction
        template = jnp.asarray(level.appearance.mean) if variant.fixed_template else reconstruction
        template = features if problem.forward else template
        self._slopes = gradients(level.frame, template, tables.interior)

        # A poor fit leans harder on the prior. Project-out never forms its residual, so it uses
        # the noise that the model measured.
        noise = tables.noise
        if tables.projected is None:
            noise = self._energy(self._residual) / (level.frame.channels * jnp.sum(tables.mask))
        modes = level.prior_weight * noise / level.shape_model.variances
        self._shape_precision = jnp.pad(modes, (SIMILARITY, 0)) * problem.priors

    def moved(self, increment: Array) -> Estimate:
        """The estimate after an increment."""
        level = self._problem.level
        shape = compose(level.shape_model, self.estimate.shape, increment[: self._count])
        if not self._problem.priors:
            limit = _LIMIT * jnp.sqrt(level.shape_model.variances)
            shape = shape._replace(weights=jnp.clip(shape.weights, -limit, limit))
        change = increment[self._count :] if self._joint else 0
        return Estimate(shape, self.estimate.appearance + change)

    def gradient(self) -> Array:
        tables = self._tables
        if tables.projected is not None:
            centred = stored(self._features - self._problem.level.appearance.mean)
            shape = inner(tables.projected, centred)
        else:
            error = self._by_cell(self._weighted(self._residual))
            force = stored(stack([channel_sum(slope * error) for slope in self._slopes]))
            shape = inner(tables.motion.reshape(self._count, -1), force.ravel())
        weights = jnp.pad(self.estimate.shape.weights, (SIMILARITY, 0))
        shape = stored(shape) + self._shape_precision * weights
        return self._joined(
            shape, self._appearance_gradient(self._residual, self.estimate.appearance)
        )

    def hessian(self) -> Array:
        if not self._joint:
            return self._reduced_hessian(1 + self._tables.appearance_precision) + jnp.diag(
                self._prior()
            )
        dense = _dense_hessian(self._tables.motion, self._basis, self._slopes, self._weights)
        return dense + jnp.diag(self._prior())

    def hessian_diagonal(self) -> Array:
        tables = self._tables
        if tables.projected_hessian is not None:
            return jnp.diagonal(tables.projected_hessian) + self._prior()
        shape = inner(tables.motion_squared.reshape(self._count, -1), self._tensor().ravel())
        if self._eliminates():
            shape -= jnp.sum(self._coupling() ** 2 / (1 + tables.appearance_precision), 1)
        return self._joined(stored(shape), jnp.ones(len(self._basis))) + self._prior()

    def reference_diagonal(self) -> Array:
        ones = jnp.ones(len(self._basis))
        return self._joined(self._tables.reference_diagonal, ones) + self._prior()

    def curvature(self, direction: Array) -> Array:
        tables, prior = self._tables, jnp.sum(self._prior() * direction**2)
        if tables.projected_hessian is not None:
            return inner(direction, inner(direction, tables.projected_hessian)) + prior
        x, y = stored(contract(direction[: self._count], tables.motion))
        change = (self._slopes[0] * x + self._slopes[1] * y).ravel()
        if self._joint:
            change -= stored(contract(direction[self._count :], self._basis))
        if self._eliminates():
            absorbed = stored(inner(self._basis, stored(self._weighted(change))))
            prior -= jnp.sum(absorbed**2 / (1 + tables.appearance_precision))
        return self._energy(change) + prior

    def solve(self, damping: Array | float = 0.0) -> Array:
        gradient, diagonal, count = self.gradient(), self._prior() + damping, self._count
        if not self._joint:
            return -solve_positive(self.hessian() + jnp.diag(diagonal - self._prior()), gradient)
        # The appearance block is diagonal, so it is eliminated by Schur's complement.
        coupling, block = self._coupling(), 1 + diagonal[count:]
        reduced = self._reduced_hessian(block, coupling) + jnp.diag(diagonal[:count])
        pull = gradient[count:] / block
        shape = -solve_positive(reduced, gradient[:count] + inner(coupling, pull))
        return jnp.concatenate([shape, contract(shape, coupling) / block - pull])

    def cost(self, increment: Array | None = None) -> Array:
        (shape, coefficients), residual = self.estimate, self._residual
        if increment is not None:
            shape, coefficients = self.moved(increment)
            features = observe(self._problem, self._pyramid, shape)
            if not self._joint:
                coefficients = self._refitted(features, coefficients)
            residual = features - self._reconstruction(coefficients)
        prior = jnp.sum(self._shape_precision[SIMILARITY:] * shape.weights**2)
        prior += jnp.sum(self._tables.appearance_precision * coefficients**2)
        return 0.5 * (self._energy(residual) + prior)

    def _reconstruction(self, coefficients: Array) -> Array:
        return stored(contract(coefficients, self._basis)) + self._problem.level.appearance.mean

    def _refitted(self, features: Array, coefficients: Array) -> Array:
        """Better appearance parameters for a fixed shape.

        Under weights the basis is not orthonormal. A'WA is at most the identity, so taking it as
        the identity gives a safe step at a small part of the exact solution's cost.
        """
        if self._weights is None:
            return project(self._problem, features)
        residual = features - self._reconstruction(coefficients)
        gradient = self._appearance_gradient(residual, coefficients)
        return coefficients - gradient / (1 + self._tables.appearance_precision)

    def _appearance_gradient(self, residual: Array, coefficients: Array) -> Array:
        overlap = stored(inner(self._basis, stored(self._weighted(residual))))
        return self._tables.appearance_precision * coefficients - overlap

    def _coupling(self) -> Array:
        """J'WA, as (n, m)."""
        table = self._tables.coupling
        if table is None:
            images = steepest_descent_images(self._tables.motion, self._slopes)
            return stored(inner(stored(self._weighted(images)), self._basis))
        coefficients = self.estimate.appearance * (not self._problem.variant.fixed_template)
        mixed = stored(contract(jnp.concatenate([jnp.ones(1), coefficients]), table))
        return mixed.reshape(self._count, len(self._basis))

    def _reduced_hessian(self, block: Array, coupling: Array | None = None) -> Array:
        """J'WJ, less what the appearance absorbs if its diagonal block is ``block``."""
        if self._tables.projected_hessian is not None:
            return self._tables.projected_hessian
        hessian = shape_hessian(self._problem.mesh, *self._tables.end_motion, self._tensor())
        if not self._problem.variant.coupled:
            return hessian
        coupling = self._coupling() if coupling is None else coupling
        return hessian - stored(inner(coupling / block, coupling))

    def _eliminates(self) -> bool:
        return self._problem.variant.coupled and not self._joint

    def _tensor(self) -> Array:
        tensor = structure_tensor(self._slopes)
        return stored(tensor if self._weights is None else tensor * self._weights)

    def _prior(self) -> Array:
        """What is added to the Hessian's diagonal."""
        return self._joined(self._shape_precision + _RIDGE, self._tables.appearance_precision)

    def _joined(self, shape: Array, appearance: Array) -> Array:
        return jnp.concatenate([shape, appearance]) if self._joint else shape

    def _by_cell(self, vectors: Array) -> Array:
        return vectors.reshape(*vectors.shape[:-1], -1, len(self._tables.mask))

    def _weighted(self, vectors: Array) -> Array:
        if self._weights is None:
            return vectors
        return (self._by_cell(vectors) * self._weights).reshape(vectors.shape)

    def _energy(self, residual: Array) -> Array:
        return jnp.sum(self._weighted(residual) * residual)
