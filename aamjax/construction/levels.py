"""Appearance from shapes, and shapes from appearance (Antonakos and Zafeiriou, Sec. 2.1.1)."""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.appearance import AppearanceModel, Learner, pca, random_guess
from aamjax.construction.plans import Count, LevelPlan
from aamjax.construction.state import Context, Guesses
from aamjax.fitting import lucas_kanade
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.confidence import likeness
from aamjax.fitting.problem import Problem, about
from aamjax.model import ConfidenceModel, Level
from aamjax.numerics import Tensor
from aamjax.warp.frame import ReferenceFrame
from aamjax.warp.sampling import Pyramid
from aamjax.warp.warping import warped_features

_SPARE_COMPONENTS = 10
_WARMING_PASSES = 2
_MOST_FOR_A_SHARE = 400
_OBJECTS_FOR_ONE_WAY = 12  # With so many for each component, a mirror image of each adds little.


def learn_level(
    context: Context,
    plan: LevelPlan,
    shapes: np.ndarray,
    weights: np.ndarray,
    guesses: Guesses | None = None,
    padded: bool = True,
) -> tuple[Level, Guesses]:
    """A level of the weighted objects under these shapes, and the ``guesses`` with its PCA.

    The stages' levels on one view are ``padded`` to one size, so they share a compiled program.
    """
    population, view, guesses = context.population, plan.view, guesses or {}
    rounds = [x for x in context.recipe.round_levels if x.view == view]
    users = [plan, *rounds, *(x for x in context.recipe.levels if x.view == view)]
    most = max(_supported(context, x.components) for x in users)
    frame, start = population.frame(view), guesses.get(view, most)
    learned = learn_appearance(context, frame, shapes, weights, start, plan.learner)

    def counts(each: LevelPlan) -> tuple[int, int]:
        components = how_many(each.components, learned.variances, learned.residual)
        modes = how_many(each.modes, population.shape_model.variances)
        return _supported(context, components), modes

    components, modes = counts(plan)
    sizes = [counts(x) for x in (plan, *rounds * padded)]
    level = Level(
        frame,
        population.shape_model.truncated(modes, max(x for _, x in sizes)),
        learned.truncated(components, max(x for x, _ in sizes)),
        np.array(plan.prior_weight, np.float32),
        plan.iterations,
        plan.after_cascade,
        plan.blend,
    )
    return level, guesses | {view: learned}


def learn_appearance(
    context: Context,
    frame: ReferenceFrame,
    shapes: np.ndarray,
    weights: np.ndarray,
    guess: AppearanceModel | Count,
    learner: Learner = pca,
) -> AppearanceModel:
    """The model of the weighted objects' features, from a recent one or from its wanted size."""
    population, size, passes = context.population, math.prod(frame.layout), 0
    if not isinstance(guess, AppearanceModel):  # Spare rows make the wanted ones converge sooner.
        rows = min(_most(guess) + _SPARE_COMPONENTS, size)
        guess, passes = random_guess(context.rng, rows, size), _WARMING_PASSES
    weights = population.weights_both_ways(weights, _OBJECTS_FOR_ONE_WAY * len(guess.basis))
    samples = population.samples(frame, population.both_ways(shapes)[None], weights)
    for _ in range(passes):
        guess = pca(samples, guess)
    return learner(samples, guess)


def fit_level(
    context: Context,
    level: Level,
    shapes: np.ndarray,
    chosen: np.ndarray,
    priors: bool = True,
    loose: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen objects' shapes, costs and likenesses to the mean, by the recipe's algorithm.

    A fit that diverges keeps the shape it had. A ``loose`` one has its prior about that shape.
    """
    algorithm = context.recipe.algorithm or Algorithm()
    problem = lucas_kanade.prepare(level, replace(algorithm, priors=priors and algorithm.priors))
    return context.population.crops.map(_loosely if loose else _fitted, (problem,), shapes, chosen)


def how_many(count: Count, variances: Tensor, rest: Tensor | float = 0.0) -> int:
    """A count as it is; or how many of the variances make up that share of them and the rest."""
    if not 0 < count < 1:
        return int(count)
    sums = np.cumsum(variances)
    return min(int(np.searchsorted(sums, count * (sums[-1] + float(rest)))) + 1, len(sums))


def _most(count: Count) -> int:
    return _MOST_FOR_A_SHARE if 0 < count < 1 else int(count)


def _supported(context: Context, components: Count) -> int:
    """Too many components would explain a misalignment in place of correcting it."""
    population = context.population
    labels = int(population.labelled.sum()) * (1 if population.partners is None else 2)
    supported = max(len(population) // context.recipe.images_a_component, labels - 1, 1)
    return min(_most(components), supported)


def _loosely(problem: Problem, pyramid: Pyramid, shape: Array) -> tuple[Array, Array, Array]:
    return _fitted(about(problem, shape), pyramid, shape)


def _fitted(problem: Problem, pyramid: Pyramid, shape: Array) -> tuple[Array, Array, Array]:
    (state, _), level = lucas_kanade.fit(problem, pyramid, shape), problem.level
    mean = ConfidenceModel(level.frame, level.appearance.mean, np.ones(()))
    alike = likeness(mean, warped_features(level.frame, pyramid, state.shape))
    blend = jnp.where(state.diverged, 0, level.blend)
    return shape + blend * (state.shape - shape), lucas_kanade.cost(problem, pyramid, state), alike
