"""The Lucas-Kanade fit of one level to one image: `init`, `step`, and the one scan over them.

All are pure functions, for use under `jit`, `vmap`, `scan` and `grad`. An image is
(channels, height, width), with the object about as large as in the model's crops.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from aamjax.appearance import project
from aamjax.fitting.problem import Problem, prepare
from aamjax.fitting.system import AppearanceSystem, Estimate, observe
from aamjax.numerics import Tensor, real
from aamjax.shape.model import Parameters, decompose, difference, synthesise
from aamjax.warp.sampling import Image, build_pyramid

if TYPE_CHECKING:
    from jaxtyping import Float

__all__ = ["History", "State", "cost", "fit", "init", "prepare", "steepest_descent_images", "step"]


class State(NamedTuple):
    """Where a fit stands. Once it has diverged, it keeps its last sound shape.

    Attributes:
        shape: (points, 2).
        parameters: The same in the shape model's terms.
        appearance: The appearance parameters (lambda), as the latest step had them.
        rule: The step rule's own state.
        diverged: Whether a step gave NaN, collapsed the shape or threw it far off.
        start: The parameters that it began with.
    """

    shape: Array
    parameters: Parameters
    appearance: Array
    rule: Any
    diverged: Array
    start: Parameters


class History(NamedTuple):
    """The shape and the cost at the start of each iteration, and after the last."""

    shapes: Tensor
    costs: Tensor


def init(problem: Problem, image: Image, shape: Float[Tensor, "points 2"]) -> State:
    """The state at a starting shape, which is projected onto the shape model."""
    level, pyramid = problem.level, build_pyramid(image)
    start = decompose(level.shape_model, real(shape))
    features = observe(problem, pyramid, start)
    appearance = project(level.appearance, features, problem.tables.appearance_precision)
    rule = problem.algorithm.rule.init(
        AppearanceSystem(problem, pyramid, Estimate(start, appearance))
    )
    points = synthesise(level.shape_model, start)
    return State(points, start, appearance, real(rule), jnp.array(False), start)


def step(problem: Problem, image: Image, state: State) -> tuple[State, Float[Array, ""]]:
    """One iteration, and the `cost` before it: the rule's increment d, then W(p) <- W(p) o W(d)."""
    system, model = _system(problem, image, state), problem.level.shape_model
    increment, rule = problem.algorithm.rule.step(system, state.rule)
    moved = system.moved(increment)
    diverged = state.diverged | ~_sound(difference(model, state.start, moved.shape))
    old = Estimate(state.parameters, state.appearance)
    shape, appearance = jax.tree.map(lambda x, y: jnp.where(diverged, x, y), old, moved)
    new = State(synthesise(model, shape), shape, appearance, real(rule), diverged, state.start)
    return new, system.cost()


def cost(problem: Problem, image: Image, state: State) -> Float[Array, ""]:
    """|a(p) - mean - A c|^2 / 2, with any robust weights and priors."""
    return _system(problem, image, state).cost()


def fit(
    problem: Problem,
    image: Image,
    shape: Float[Tensor, "points 2"],
    iterations: int | None = None,
) -> tuple[State, History]:
    """`init`, and a scan of so many `step`s: by default, the level's own number.

    Under `jit`, a history that is not used is not computed.
    """
    pyramid = build_pyramid(image)

    def iterate(state: State, _: None) -> tuple[State, History]:
        new, before = step(problem, pyramid, state)
        return new, History(state.shape, before)

    length = problem.level.iterations if iterations is None else iterations
    last, steps = lax.scan(iterate, init(problem, pyramid, shape), length=length)
    end = History(last.shape, cost(problem, pyramid, last))
    return last, jax.tree.map(lambda past, now: jnp.concatenate([past, now[None]]), steps, end)


def steepest_descent_images(
    problem: Problem, image: Image, state: State
) -> Float[Array, "parameters features"]:
    """SD = gradient dW/dp, for x, y, scale, rotation and each mode, as the next step has them."""
    return _system(problem, image, state).jacobian.images()


def _system(problem: Problem, image: Image, state: State) -> AppearanceSystem:
    estimate = Estimate(state.parameters, state.appearance)
    return AppearanceSystem(problem, build_pyramid(image), estimate)


def _sound(change: Array) -> Array:
    """False for NaN, and for a shape that has collapsed, blown up or left its crop."""
    scale = jnp.hypot(1 + change[2], change[3])
    deformation = jnp.sum(change[4:] ** 2)
    return (scale > 1 / 3) & (scale < 3) & (jnp.hypot(*change[:2]) < 1) & (deformation < 1e3)
