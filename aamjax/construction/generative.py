"""Learning appearance from shapes, and shapes from appearance (Antonakos and Zafeiriou, 2.1.1)."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.batching import Batched
from aamjax.confidence import likeness
from aamjax.construction.population import Population, features_of, parameters_of, shapes_of
from aamjax.construction.stages import Spread
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.loop import fit_level
from aamjax.fitting.problem import Problem, prepare
from aamjax.fitting.rules import StepRule
from aamjax.frame import Frame
from aamjax.model import Level, Reference
from aamjax.numerics import Tensor
from aamjax.procrustes import poses, robust_mean, to_complex, to_points
from aamjax.pyramid import Pyramid
from aamjax.subspace import Subspace, random_subspace, refine_subspace
from aamjax.warp import appearance

_SPARE_COMPONENTS = 10
_COLD_PASSES = 3
_ENOUGH = 12  # With so many objects for each component, a mirror image of each adds little.
_FIT_ERROR = 0.03  # Counts as one more observation of the scatter, which one label cannot show.


def cold_subspace(rng: np.random.Generator, frame: Frame, components: int) -> Subspace:
    """A first guess, with a few spare rows, which make the wanted ones converge sooner."""
    size = math.prod(frame.layout)
    return random_subspace(rng, min(components + _SPARE_COMPONENTS, size), size)


def learn_appearance(
    population: Population,
    frame: Frame,
    shapes: np.ndarray,
    weights: np.ndarray,
    guess: Subspace,
    cold: bool,
) -> Subspace:
    """The PCA of the weighted objects' features. A warm guess needs one pass."""
    shapes = population.both_ways(shapes)
    weights = population.weights_both_ways(weights, _ENOUGH * len(guess.basis))

    def features(pyramids: Pyramid, indices: np.ndarray, weights: np.ndarray) -> tuple:
        return features_of(frame, pyramids, shapes[indices]), weights

    for _ in range(_COLD_PASSES if cold else 1):
        guess = refine_subspace(guess, population.each_batch(features, weights))
    return guess


def fit_objects(
    population: Population, level: Level, priors: bool, shapes: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen objects' fitted shapes, costs and likenesses to the level's mean.

    A fit that diverges keeps the shape it had.
    """
    algorithm = Algorithm(priors=priors)
    problem, rule = prepare(level, algorithm), algorithm.traced_rule
    return population.gather(
        lambda pyramids, indices: _fit(problem, rule, pyramids, shapes[indices]), chosen
    )


def without_drift(population: Population, shapes: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Remove from all shapes what those ``among`` them have in common relative to their starts.

    The cost cannot see such a drift, since the appearance model simply follows it.
    """
    model = population.shape_model
    turn, centre, weights = parameters_of(model, shapes)
    start_turn, start_centre, _ = parameters_of(model, population.starts)
    a, a_start = to_complex(turn), to_complex(start_turn)
    scale = np.exp(to_complex(robust_mean(to_points(np.log(a / a_start)[among]))))
    shift = to_complex(robust_mean(to_points(to_complex(centre - start_centre) / a)[among]))
    recentred = (
        to_points(a / scale),
        centre - to_points(a * shift),
        weights - weights[among].mean(0),
    )
    return shapes_of(model, *recentred)


def spread(
    population: Population, stage: Spread, shapes: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """The unlabelled shapes, stretched along the first modes towards the examples' variation."""
    model, examples = population.shape_model.truncated(stage.modes), population.examples
    found = parameters_of(model, shapes)
    deviations = found.weights - found.weights[among].mean(0)
    wanted = parameters_of(model, examples).weights.std(0) / (1 + (2 * len(examples)) ** -0.5)
    ratio = np.clip(wanted / (deviations[among].std(0) + 1e-9), 1, 2)
    change = deviations * (ratio**stage.strength - 1) * ~population.labelled[:, None]
    stretched = shapes_of(model, found.turn, found.centre, found.weights + change)
    return shapes + (stretched - shapes_of(model, *found))


def without_offset(
    mean: Tensor, shapes: np.ndarray, fits: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Move ``shapes`` by the mean offset from ``fits`` to their ``labels``.

    The offset is shrunk by the share of it that so few fits would show by chance.
    """
    offsets = to_complex(labels - fits) / poses(np.asarray(mean), fits)[0]
    offset = offsets.mean(0)
    scatter = np.mean(abs(offsets - offset) ** 2, 1).sum()
    chance = (scatter + _FIT_ERROR**2) / len(offsets) ** 2
    trust = max(0.0, 1 - chance / (np.mean(abs(offset) ** 2) + 1e-12))
    return shapes + to_points(trust * offset * poses(np.asarray(mean), shapes)[0])


def _fit_one(
    problem: Problem, rule: StepRule, pyramid: Pyramid, shape: Array
) -> tuple[Array, Array, Array]:
    fit = fit_level(problem, rule, pyramid, shape)
    level = problem.level
    mean = Reference(level.frame, level.appearance.mean, np.ones(()))
    alike = likeness(mean, appearance(level.frame, pyramid, fit.shape))
    return shape + jnp.where(fit.diverged, 0, level.blend) * (fit.shape - shape), fit.cost, alike


_fit = Batched(_fit_one, shared=2)
