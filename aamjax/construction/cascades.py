"""Training the cascade on found shapes (Antonakos and Zafeiriou, Sec. 2.2.2)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from aamjax.construction import work
from aamjax.construction.levels import how_many, learn_appearance
from aamjax.construction.plans import CascadePlan, RegressionPlan
from aamjax.construction.population import Population
from aamjax.construction.starts import draw_shake, draw_starts
from aamjax.construction.state import Context
from aamjax.errors import InputError
from aamjax.numerics import Tensor, by_rows, contract, inner
from aamjax.regression.cascade import Regressions, advance
from aamjax.regression.regressors import Linear, Regressor, mean_of, moments
from aamjax.samples import Samples
from aamjax.shape.model import ShapeModel, add, decompose, difference, synthesise
from aamjax.warp.frame import ReferenceFrame
from aamjax.warp.warping import warped_features

_MOST_STARTS = 30

_advance_all = jax.jit(jax.vmap(advance, (None, None, 0, 0)))


def learn_cascade(
    context: Context, plan: CascadePlan, shapes: np.ndarray, weights: np.ndarray
) -> tuple[Regressions, ...]:
    """Learn to move perturbed starts onto the weighted objects' shapes, stage by stage."""
    if not plan.samples:
        return ()
    population, rng = context.population, context.rng
    targets = population.both_ways(shapes)
    shares = population.weights_both_ways(weights, plan.samples // 2)
    count = int(np.clip(round(plan.samples / np.count_nonzero(shares)), 1, _MOST_STARTS))
    starts = draw_starts(plan, population.both_ways(population.starts), targets, shares, count, rng)
    cascade = []
    for number, block in enumerate(plan.blocks, 1):
        frame = replace(population.frame(block.view), triangles=None)  # Only fitting needs them.
        modes = how_many(block.modes, population.shape_model.variances)
        model, basis, stages = population.shape_model.truncated(modes), None, []
        if block.components is not None:
            learned = learn_appearance(context, frame, shapes, weights, block.components)
            basis = learned.basis[: how_many(block.components, learned.variances, learned.residual)]
        for stage, noise in enumerate(block.noise, 1):
            shake = draw_shake(model, noise, starts.shape[:2], rng)
            starts, needed = _shaken(model, starts, shake, targets, shares > 0)
            stages.append(_stage(population.samples(frame, starts, shares, needed), block, basis))
            if number < len(plan.blocks) or stage < len(block.noise):
                starts = _advanced(population, frame, model, stages[-1][0], starts, shares)
            context.advance(work.of_regression(population, plan, block.view))
        cascade.append(Regressions(frame, model, *jax.tree.map(lambda *x: np.stack(x), *stages)))
    return tuple(cascade)


def _stage(samples: Samples, plan: RegressionPlan, basis: Tensor | None) -> tuple[Regressor, Any]:
    """A regressor, and the mean of its inputs, which is summed as the learner goes through them."""
    parts: list[tuple[Any, ...]] = []

    def watched() -> Iterator[tuple[Any, ...]]:
        parts.clear()  # A learner may begin several passes.
        for batch in samples:
            parts.append(moments(batch[0], batch[-1]))
            yield batch

    seen = replace(samples, batches=watched)
    if basis is None:
        regressor = plan.learner(seen, plan.ridge)
    else:
        small = plan.learner(seen.mapped(lambda x: inner(x, basis)), plan.ridge)
        if not isinstance(small, Linear):
            raise InputError("Only a linear regressor takes a plan's components. Leave them out.")
        regressor = Linear(contract(small.weights, basis), small.bias)
    if jax.tree_util.all_leaves([regressor]):
        raise InputError(
            "A learner must return a pytree, such as jax.tree_util.Partial(f, arrays)."
        )
    sums = tuple(sum(each) for each in zip(*jax.device_get(parts), strict=True))
    return regressor, mean_of(samples.total(sums))


def _shaken(
    model: ShapeModel, starts: np.ndarray, shake: np.ndarray, targets: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The used objects' starts after their shakes, and the increments that they then need."""
    places = np.nonzero(np.broadcast_to(used, starts.shape[:2]))
    shaken, needed = starts.copy(), np.zeros_like(shake)
    found = by_rows(_shaken_one, model, starts[places], shake[places], targets[places[1]])
    shaken[places], needed[places] = found
    return shaken, needed


def _shaken_one(
    model: ShapeModel, shape: Array, change: Array, target: Array
) -> tuple[Array, Array]:
    shaken = add(model, decompose(model, shape), change)
    return synthesise(model, shaken), difference(model, shaken, decompose(model, target))


def _advanced(
    population: Population,
    frame: ReferenceFrame,
    model: ShapeModel,
    regressor: Regressor,
    starts: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """After one stage. Only this process's starts move, since it needs no others."""
    moved = starts.copy()
    for features, places, _ in population.crops.batches(warped_features, (frame,), starts, weights):
        moved[places] = _advance_all(model, regressor, features, starts[places])
    return moved
