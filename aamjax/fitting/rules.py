"""Step rules: from a linear system to an increment. They know nothing about AAMs.

Hyperparameters are bound with `jax.tree_util.Partial`, which makes them inputs of the compiled
program: changing one does not compile again, and `vmap` can sweep it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from aamjax.numerics import contract, function, inner, one_by_one, pytree, static

if TYPE_CHECKING:
    import optax

__all__ = [
    "System",
    "dense_hessian",
    "diagonal_hessian",
    "from_optax",
    "gauss_newton",
    "preconditioned",
    "regulated",
    "steepest_descent",
]

_ROUNDING = 1e-9
_TINY = 1e-20


class System(Protocol):
    """A least-squares problem, linearised. A rule pays only for what it calls."""

    def gradient(self) -> Array:
        """g, the gradient of the cost."""

    def hessian(self) -> Array:
        """H, the Gauss-Newton Hessian, as the dense product of the steepest-descent images."""

    def hessian_diagonal(self) -> Array:
        """The diagonal of H, without forming H."""

    def reference_diagonal(self) -> Array:
        """The diagonal of H at the mean appearance. It is precomputed, so it costs nothing."""

    def whitening(self) -> Array:
        """W, for which W'HW = I at the training images' mean H. It is precomputed."""

    def curvature(self, direction: Array) -> Array:
        """direction' H direction, without forming H."""

    def solve(self, damping: Array | float = 0.0) -> Array:
        """-(H + diag(damping))^-1 g, by the fastest way that the system's structure allows."""

    def cost(self, increment: Array | None = None) -> Array:
        """The cost here, or after an increment, for which the image is sampled again."""


@pytree
class StepRule:
    """``init(system) -> state`` and ``step(system, state) -> (increment, state)``.

    A rule that calls `System.whitening` says that it is ``preconditioned``.
    """

    init: Callable[[System], Any] = function()
    step: Callable[[System, Any], tuple[Array, Any]] = function()
    preconditioned: bool = static(default=False)


@one_by_one  # Which also lets batches run side by side: see `batching.Batched`.
def solve_positive(matrix: Array, vector: Array) -> Array:
    """Solve by Cholesky. A matrix that is not positive definite gives NaN."""
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    return jax.scipy.linalg.cho_solve((factor, True), vector)


def gauss_newton() -> StepRule:
    """The Gauss-Newton step, -H^-1 g, in its fastest exact form."""
    return StepRule(_stateless, _gauss_newton)


def dense_hessian() -> StepRule:
    """The same step from the dense Hessian: O((n + m)^2 N) for the simultaneous variant."""
    return StepRule(_stateless, _dense_hessian)


def diagonal_hessian(rate: float = 0.5) -> StepRule:
    """-rate g / diag(H). Parameters that are correlated would overshoot at a rate of 1."""
    return StepRule(_stateless, Partial(_diagonal_hessian, rate))


def steepest_descent() -> StepRule:
    """Down the gradient to the minimum of the quadratic model.

    Parameters are measured in units of equal curvature at the mean appearance, since pixels and
    grey levels have no common scale.
    """
    return StepRule(_stateless, _steepest_descent)


def regulated(
    eta_inc: float = 1.1, eta_dec: float = 1.5, start: float = 0.5, cap: float = 2.0
) -> StepRule:
    """The rule of Mercier, Peyras and Dalle: -c * g, with one coefficient for each parameter.

    After a step, c is multiplied by ``eta_inc`` where the step kept its sign and divided by
    ``eta_dec`` elsewhere; it stays as it is where there was no step before. It begins at
    ``start``, and never exceeds ``cap``, over the reference diagonal. For no cap, as theirs has,
    pass ``math.inf``.
    """
    return StepRule(Partial(_regulated_init, start), Partial(_regulated, eta_inc, eta_dec, cap))


def preconditioned(start: float = 1.4, cap: float = 2.5, alignment: float = 0.7) -> StepRule:
    """Secant steps in the basis that whitens the training images' mean Hessian.

    The first step is ``start`` times the whitened gradient. Later ones are those of BFGS with a
    memory of one step. The change of gradient is first damped, so that it shows a curvature of at
    least 1 / ``cap``, and a cosine with that step of about ``alignment`` or more.
    """
    return StepRule(_secant_init, Partial(_secant, start, cap, alignment), preconditioned=True)


def from_optax(optimiser: "optax.GradientTransformation") -> StepRule:
    """Any gradient-driven optax optimiser. Keep the rule: each one made here compiles anew.

    It sees parameters in units of which one changes the residual by as much as its starting
    length, so one learning rate serves every model: about 0.03 for Adam and 0.3 for SGD.
    """

    def init(system: System) -> Any:
        position = jnp.zeros_like(system.reference_diagonal())
        return optimiser.init(position), position, 2 * system.cost() + 1e-12

    def step(system: System, state: Any) -> tuple[Array, Any]:
        inner_state, position, energy = state
        unit = jnp.sqrt(energy / system.reference_diagonal())
        gradient = system.gradient() * unit / energy
        update: Any
        update, inner_state = optimiser.update(gradient, inner_state, position)
        return update * unit, (inner_state, position + update, energy)

    return StepRule(init, step)


def _stateless(system: System) -> None:
    return None


def _gauss_newton(system: System, state: None) -> tuple[Array, None]:
    return system.solve(), None


def _dense_hessian(system: System, state: None) -> tuple[Array, None]:
    return -solve_positive(system.hessian(), system.gradient()), None


def _diagonal_hessian(rate: float, system: System, state: None) -> tuple[Array, None]:
    return -rate * system.gradient() / system.hessian_diagonal(), None


def _steepest_descent(system: System, state: None) -> tuple[Array, None]:
    gradient = system.gradient()
    direction = -gradient / system.reference_diagonal()
    return direction * -jnp.sum(gradient * direction) / (system.curvature(direction) + 1e-20), None


class _Secant(NamedTuple):
    step: Array
    gradient: Array


def _secant_init(system: System) -> _Secant:
    return _Secant(*jnp.zeros((2, system.whitening().shape[1])))


def _secant(
    start: float, cap: float, alignment: float, system: System, last: _Secant
) -> tuple[Array, _Secant]:
    gradient = contract(system.gradient(), system.whitening())
    moved = jnp.sum(last.step**2) > _TINY
    length = jnp.sqrt(jnp.sum(last.step**2) + _TINY)
    along, change = last.step / length, (gradient - last.gradient) / length * moved
    # An AAM's gradient is only nearly that of its cost, and undamped secants would drift with it.
    shown = jnp.sum(along * change)
    least = jnp.maximum(1 / cap, alignment * jnp.sqrt(jnp.sum(change**2) + _TINY))
    curvature = jnp.maximum(shown, least)
    change += (curvature - shown) * along
    first = jnp.sum(along * gradient) / curvature
    rest = (gradient - first * change) * curvature / jnp.maximum(jnp.sum(change**2), curvature**2)
    secant = rest + along * (first - jnp.sum(change * rest) / curvature)
    step = -jnp.where(moved, secant, start * gradient)
    return inner(system.whitening(), step), _Secant(step, gradient)


class _Regulation(NamedTuple):
    coefficients: Array
    previous: Array


def _regulated_init(start: float, system: System) -> _Regulation:
    diagonal = system.reference_diagonal()
    return _Regulation(start / diagonal, jnp.zeros_like(diagonal))


def _regulated(
    eta_inc: float, eta_dec: float, cap: float, system: System, state: _Regulation
) -> tuple[Array, _Regulation]:
    increment = -state.coefficients * system.gradient()
    factor = jnp.where(increment * state.previous > 0, eta_inc, 1 / eta_dec)
    # The first step of parameters that start at their optimum is rounding, with any sign.
    energy = state.previous**2 * system.reference_diagonal()
    coefficients = state.coefficients * jnp.where(energy > _ROUNDING * jnp.max(energy), factor, 1)
    excess = coefficients * system.reference_diagonal() / cap  # So an infinite cap has gradients.
    return increment, _Regulation(coefficients / jnp.maximum(excess, 1), increment)
