"""The one fitting loop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from aamjax.fitting.problem import Problem
from aamjax.fitting.rules import StepRule
from aamjax.fitting.system import AppearanceSystem, Estimate, observe, project
from aamjax.numerics import Tensor
from aamjax.pyramid import Pyramid
from aamjax.shape import decompose, difference, synthesise


class History(NamedTuple):
    """The shape and the cost at the start of each iteration, and after the last."""

    shapes: Tensor
    costs: Tensor


class LevelFit(NamedTuple):
    """A fitted shape and its cost. If the fit diverged, the shape is the last that was sound."""

    shape: Array
    cost: Array
    diverged: Array
    history: History | None


class _Carry(NamedTuple):
    estimate: Estimate
    rule_state: Any
    diverged: Array


def fit_level(
    problem: Problem,
    rule: StepRule,
    pyramid: Pyramid,
    shape: Tensor,
    iterations: int | None = None,
    history: bool = False,
) -> LevelFit:
    """Fit one level to one image, from a shape. Pure: use it under `jit` and `vmap`."""
    shape_model = problem.level.shape_model
    start = decompose(shape_model, shape)
    first = Estimate(start, project(problem, observe(problem, pyramid, start)))

    def record(system: AppearanceSystem) -> History | None:
        if not history:
            return None
        return History(synthesise(shape_model, system.estimate.shape), system.cost())

    def iterate(carry: _Carry, _: None) -> tuple[_Carry, History | None]:
        system = AppearanceSystem(problem, pyramid, carry.estimate)
        increment, rule_state = rule.step(system, carry.rule_state)
        moved = system.moved(increment)
        diverged = carry.diverged | ~_sound(difference(shape_model, start, moved.shape))
        estimate = jax.tree.map(
            lambda old, new: jnp.where(diverged, old, new), carry.estimate, moved
        )
        return _Carry(estimate, rule_state, diverged), record(system)

    state = rule.init(AppearanceSystem(problem, pyramid, first))
    length = problem.level.iterations if iterations is None else iterations
    last, steps = lax.scan(iterate, _Carry(first, state, jnp.array(False)), length=length)
    end = AppearanceSystem(problem, pyramid, last.estimate)
    steps = jax.tree.map(lambda past, now: jnp.concatenate([past, now[None]]), steps, record(end))
    return LevelFit(synthesise(shape_model, last.estimate.shape), end.cost(), last.diverged, steps)


def _sound(change: Array) -> Array:
    """False for NaN, and for a shape that has collapsed, blown up or left its crop."""
    scale = jnp.hypot(1 + change[2], change[3])
    deformation = jnp.sum(change[4:] ** 2)
    return (scale > 1 / 3) & (scale < 3) & (jnp.hypot(*change[:2]) < 1) & (deformation < 1e3)
