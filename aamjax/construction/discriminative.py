"""Training the cascade on found shapes (Antonakos and Zafeiriou, Sec. 2.2.2)."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.batching import Batched
from aamjax.cascade import Regressions, advance, regress, solve_ridge
from aamjax.construction.generative import cold_subspace, learn_appearance
from aamjax.construction.population import Population, features_of, parameters_of
from aamjax.construction.stages import CascadePlan, RegressionPlan
from aamjax.construction.starts import draw_shake, draw_starts
from aamjax.devices import replicated
from aamjax.frame import Frame
from aamjax.model import Reference
from aamjax.numerics import Tensor, contract, inner
from aamjax.procrustes import to_complex
from aamjax.pyramid import Pyramid
from aamjax.search import search
from aamjax.shape import ShapeModel, add, decompose, difference, synthesise

_MOST_STARTS = 30
_POSE_DEVIATION = 0.15


def implausibility(population: Population, shapes: np.ndarray) -> np.ndarray:
    """How unlikely each shape is, under the shape prior and given its box."""
    model = population.shape_model.truncated(28)
    turn, _, weights = parameters_of(model, shapes)
    pose = np.log(to_complex(turn) / to_complex(parameters_of(model, population.starts).turn))
    deformation = np.mean(np.square(weights) / model.variances, 1)
    return deformation + (abs(pose) / _POSE_DEVIATION) ** 2


def train_cascade(
    population: Population,
    plan: CascadePlan,
    targets: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    done: Callable[[RegressionPlan], None],
) -> tuple[Regressions, ...]:
    """Learn to move perturbed starts onto the weighted objects' targets, stage by stage."""
    unmirrored = targets, weights
    targets = population.both_ways(targets)
    weights = population.weights_both_ways(weights, plan.samples // 2)
    count = int(np.clip(round(plan.samples / np.count_nonzero(weights)), 1, _MOST_STARTS))
    shapes = draw_starts(
        plan, population.both_ways(population.starts), targets, weights, count, rng
    )
    cascade = []
    for block in plan.blocks:
        frame = population.frame(block.view)
        shape_model = population.shape_model.truncated(block.modes)
        basis = None
        if block.components is not None:
            guess = cold_subspace(rng, frame, block.components)
            subspace = learn_appearance(population, frame, *unmirrored, guess, cold=True)
            basis = subspace.truncated(block.components).basis
        stages = []
        for stage, noise in enumerate(block.noise, 1):
            shake = draw_shake(shape_model, noise, shapes.shape[:2], rng)
            samples = _samples(population, frame, shape_model, shapes, shake, targets, weights)
            stages.append(_solve(samples, block.ridge, basis))
            if block is not plan.blocks[-1] or stage < len(block.noise):
                _advance_all(population, frame, shape_model, stages[-1][:2], shapes, weights)
            done(block)
        cascade.append(Regressions(frame, shape_model, *map(np.stack, zip(*stages, strict=True))))
    return tuple(cascade)


def apply_cascade(
    population: Population,
    cascade: tuple[Regressions, ...],
    reference: Reference | None,
    chosen: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The chosen objects' shapes from their boxes: with a reference by `search`; and by one run."""
    models = replicated((cascade,) if reference is None else (cascade, reference))
    run = _regress if reference is None else _search
    return population.gather(
        lambda pyramids, indices: run(*models, pyramids, population.starts[indices]), chosen
    )


def _samples(
    population: Population,
    frame: Frame,
    shape_model: ShapeModel,
    shapes: np.ndarray,
    shake: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Shake ``shapes`` in place, and give their features with the increments that they need."""

    def batch(pyramids: Pyramid, indices: np.ndarray, weights: np.ndarray) -> tuple:
        features, increments = [], []
        for current, change in zip(shapes, shake, strict=True):
            shaken, increment = _shaken(
                shape_model, current[indices], change[indices], targets[indices]
            )
            features.append(features_of(frame, pyramids, shaken))
            increments.append(increment)
            current[indices] = shaken
        return _by_object(features), _by_object(increments), np.repeat(weights, len(shapes))

    return population.each_batch(batch, weights)


@jax.jit
def _by_object(starts: list[Array]) -> Array:
    """Each object's rows together, so that they stay on its device."""
    return jnp.stack(starts, 1).reshape(-1, starts[0].shape[1])


def _solve(
    samples: Iterator[tuple[Tensor, Tensor, Tensor]], ridge: float, basis: Tensor | None
) -> tuple[Array, Array, Array]:
    if basis is None:
        return solve_ridge(samples, ridge)
    weights, bias, mean = solve_ridge(((inner(x, basis), y, w) for x, y, w in samples), ridge)
    return contract(weights, basis), bias, contract(mean, basis)


def _advance_all(
    population: Population,
    frame: Frame,
    shape_model: ShapeModel,
    stage: tuple[Tensor, Tensor],
    shapes: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Apply one stage, in place, to every start of the chosen objects."""
    on_device = replicated(stage)

    def batch(pyramids: Pyramid, indices: np.ndarray, _: np.ndarray) -> None:
        for current in shapes:
            features = features_of(frame, pyramids, current[indices])
            current[indices] = _advance(shape_model, *on_device, features, current[indices])

    for _ in population.each_batch(batch, chosen):
        pass


def _shaken_one(
    model: ShapeModel, shape: Array, change: Array, target: Array
) -> tuple[Array, Array]:
    shaken = add(model, decompose(model, shape), change)
    return synthesise(model, shaken), difference(model, shaken, decompose(model, target))


_shaken = Batched(_shaken_one, shared=1)
_advance = Batched(advance, shared=3)
_regress = Batched(lambda *arguments: (regress(*arguments).shape,) * 2, shared=1)
_search = Batched(search, shared=2)
