"""The linear system that one iteration poses.

With e = image - model, an increment (d, dlambda) leaves the residual e + J d - A dlambda. The shape
then moves by d. The composition says whose gradient J comes from; under inverse composition, d is
the papers' -dp.

Everything here is traced, and what a step rule does not use is never compiled.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from aamjax.appearance import project, reconstruct
from aamjax.fitting.jacobian import Jacobian
from aamjax.fitting.problem import RIDGE, Problem
from aamjax.fitting.robust import cell_weights
from aamjax.fitting.rules import solve_positive
from aamjax.numerics import combination, contract, inner, stored
from aamjax.shape.model import SIMILARITY, Parameters, compose, synthesise
from aamjax.warp.sampling import Pyramid
from aamjax.warp.warping import warped_features, where_visible

_LIMIT = 3.0


class Estimate(NamedTuple):
    """A fit's unknowns: the shape parameters and the appearance parameters (lambda)."""

    shape: Parameters
    appearance: Array


def observe(problem: Problem, pyramid: Pyramid, shape: Parameters) -> Array:
    """The image's features under a shape, with the mean for patches outside the picture."""
    level = problem.level
    points = synthesise(level.shape_model, shape)
    features = warped_features(level.frame, pyramid, points)
    return where_visible(level.frame, pyramid, points, features, level.appearance.mean)


class AppearanceSystem:
    """A `rules.System` for one image at one estimate."""

    def __init__(self, problem: Problem, pyramid: Pyramid, estimate: Estimate) -> None:
        self._problem, self._pyramid = problem, pyramid
        level, algorithm = problem.level, problem.algorithm
        self._variant = variant = algorithm.variant
        self._tables = tables = problem.tables
        self._model, self._basis, self._joint = (
            level.appearance,
            level.appearance.basis,
            variant.joint,
        )

        self._features = features = observe(problem, pyramid, estimate.shape)
        self._weights = None
        if algorithm.robust is not None:
            residual = self._by_cell(features - reconstruct(self._model, estimate.appearance))
            self._weights = stored(cell_weights(algorithm.robust, residual, tables.mask))
        if not variant.joint:
            estimate = Estimate(estimate.shape, self._refitted(features, estimate.appearance))
        self.estimate = estimate

        reconstruction = reconstruct(self._model, estimate.appearance)
        self._residual = features - reconstruction
        template = jnp.asarray(level.appearance.mean) if variant.fixed_template else reconstruction
        self.jacobian = Jacobian(problem, algorithm.templates(features, template), self._weights)
        self._count = self.jacobian.count

        # A poor fit leans harder on the prior. Project-out never forms its residual, so it uses
        # the noise that the model measured.
        noise = tables.noise
        if tables.projected is None:
            noise = self._energy(self._residual) / (level.frame.channels * jnp.sum(tables.mask))
        self._precision = (
            level.prior_weight * noise / level.shape_model.variances * algorithm.priors
        )

    def moved(self, increment: Array) -> Estimate:
        """The estimate after an increment."""
        model = self._problem.level.shape_model
        shape = compose(model, self.estimate.shape, increment[: model.parameter_count])
        if not self._problem.algorithm.priors:
            limit = _LIMIT * jnp.sqrt(model.variances)
            shape = shape._replace(weights=jnp.clip(shape.weights, -limit, limit))
        change = increment[self._count :] if self._joint else 0
        return Estimate(shape, self.estimate.appearance + change)

    def gradient(self) -> Array:
        if self._tables.projected is not None:
            shape = inner(self._tables.projected, stored(self._features - self._model.mean))
        else:
            shape = self.jacobian.transposed(self._by_cell(self._weighted(self._residual)))
        shape = stored(shape) + self._at_modes(self._precision * self._unusual(self.estimate.shape))
        return self._joined(
            shape, self._appearance_gradient(self._residual, self.estimate.appearance)
        )

    def hessian(self) -> Array:
        dense = self.jacobian.dense_hessian(*[self._basis] * self._joint)
        if self._eliminates():
            coupling = self._coupling(tabulated=False)
            dense -= inner(coupling / (1 + self._tables.appearance_precision), coupling)
        return dense + jnp.diag(self._prior())

    def hessian_diagonal(self) -> Array:
        tables = self._tables
        if tables.projected_hessian is not None:
            return jnp.diagonal(tables.projected_hessian) + self._prior()
        shape = self.jacobian.hessian_diagonal()
        if self._eliminates():
            shape -= jnp.sum(self._coupling() ** 2 / (1 + tables.appearance_precision), 1)
        return self._joined(stored(shape), jnp.ones(len(self._basis))) + self._prior()

    def reference_diagonal(self) -> Array:
        shape = jnp.tile(self._tables.reference_diagonal, len(self.jacobian.gradients))
        return self._joined(shape, jnp.ones(len(self._basis))) + self._prior()

    def whitening(self) -> Array:
        if (matrix := self._tables.whitening) is None:
            raise ValueError("This rule must be made as StepRule(init, step, preconditioned=True).")
        # The unknowns that a second template adds have no mean Hessian, and stay at 0.
        count = len(self._tables.reference_diagonal)
        others = jnp.zeros((self._count - count, len(matrix)))
        return jnp.concatenate([matrix[:count], others, matrix[count:]])

    def curvature(self, direction: Array) -> Array:
        tables, prior = self._tables, jnp.sum(self._prior() * direction**2)
        if tables.projected_hessian is not None:
            return inner(direction, inner(direction, tables.projected_hessian)) + prior
        change = self.jacobian.times(direction[: self._count])
        if self._joint:
            change -= stored(combination(direction[self._count :], self._basis))
        if self._eliminates():
            absorbed = stored(inner(self._basis, stored(self._weighted(change))))
            prior -= jnp.sum(absorbed**2 / (1 + tables.appearance_precision))
        return self._energy(change) + prior

    def solve(self, damping: Array | float = 0.0) -> Array:
        gradient, diagonal, count = self.gradient(), self._prior() + damping, self._count
        if not self._joint:
            reduced = self._reduced_hessian(1 + self._tables.appearance_precision)
            return -solve_positive(reduced + jnp.diag(diagonal), gradient)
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
            residual = features - reconstruct(self._model, coefficients)
        prior = jnp.sum(self._precision * self._unusual(shape) ** 2)
        prior += jnp.sum(self._tables.appearance_precision * coefficients**2)
        return 0.5 * (self._energy(residual) + prior)

    def _unusual(self, shape: Parameters) -> Array:
        mean = self._problem.prior_mean
        return shape.weights if mean is None else shape.weights - mean

    def _refitted(self, features: Array, coefficients: Array) -> Array:
        """Better appearance parameters for a fixed shape.

        Under weights the basis is not orthonormal. A'WA is at most the identity, so taking it as
        the identity gives a safe step at a small part of the exact solution's cost.
        """
        if self._weights is None:
            return project(self._model, features, self._tables.appearance_precision)
        residual = features - reconstruct(self._model, coefficients)
        gradient = self._appearance_gradient(residual, coefficients)
        return coefficients - gradient / (1 + self._tables.appearance_precision)

    def _appearance_gradient(self, residual: Array, coefficients: Array) -> Array:
        overlap = stored(inner(self._basis, stored(self._weighted(residual))))
        return self._tables.appearance_precision * coefficients - overlap

    def _coupling(self, tabulated: bool = True) -> Array:
        """J'WA, as (n, m)."""
        table = self._tables.coupling
        if table is None or not tabulated:
            return stored(inner(stored(self._weighted(self.jacobian.images())), self._basis))
        coefficients = self.estimate.appearance * (not self._variant.fixed_template)
        mixed = stored(combination(jnp.concatenate([jnp.ones(1), coefficients]), table))
        return mixed.reshape(self._count, len(self._basis))

    def _reduced_hessian(self, block: Array, coupling: Array | None = None) -> Array:
        """J'WJ, less what the appearance absorbs if its diagonal block is ``block``."""
        if self._tables.projected_hessian is not None:
            return self._tables.projected_hessian
        hessian = self.jacobian.hessian()
        if not self._variant.coupled:
            return hessian
        coupling = self._coupling() if coupling is None else coupling
        return hessian - stored(inner(coupling / block, coupling))

    def _eliminates(self) -> bool:
        return self._variant.coupled and not self._joint

    def _at_modes(self, values: Array) -> Array:
        """A value for each of J's columns: these at the shape's modes, and elsewhere 0."""
        return jnp.pad(values, (SIMILARITY, self._count - SIMILARITY - len(values)))

    def _prior(self) -> Array:
        """What is added to the Hessian's diagonal."""
        shape = self._at_modes(self._precision) + RIDGE
        return self._joined(shape, self._tables.appearance_precision)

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
