"""The final models, from the shapes that the stages found."""

import numpy as np

from aamjax.appearance import check_basis
from aamjax.construction import work
from aamjax.construction.calibration import learn_confidence
from aamjax.construction.cascades import learn_cascade
from aamjax.construction.levels import learn_level
from aamjax.construction.plans import CascadePlan
from aamjax.construction.selection import implausibility, lowest
from aamjax.construction.state import Context, Guesses, State
from aamjax.fitting.confidence import Evidence, evidence_of
from aamjax.model import ConfidenceModel, Level
from aamjax.numerics import by_rows
from aamjax.regression.cascade import Regressions


def final_weights(context: Context, state: State) -> np.ndarray:
    """What each object counts for."""
    scores = implausibility(context.population, state.shapes)
    return context.population.weights(lowest(scores, context.recipe.keep, state.trusted))


def final_models(
    context: Context, state: State, weights: np.ndarray, cascade: CascadePlan
) -> tuple[tuple[Regressions, ...], tuple[Level, ...], Guesses]:
    """The discriminative and the generative model, and the latest PCAs."""
    regressions = learn_cascade(context, cascade, state.shapes, weights)
    levels, guesses = [], state.guesses
    for plan in context.recipe.levels:
        level, guesses = learn_level(context, plan, state.shapes, weights, guesses, padded=False)
        check_basis(level.appearance)
        levels.append(level)
        context.advance(work.of_passes(context.population, plan.view, 3))
    return regressions, tuple(levels), guesses


def final_confidence(
    context: Context, state: State, weights: np.ndarray
) -> tuple[ConfidenceModel, Evidence]:
    """The confidence model, as yet without its calibration, and the found shapes' evidence."""
    population, recipe, others = context.population, context.recipe, None
    frame = population.frame((recipe.cascade.blocks or recipe.levels)[-1].view)
    judge, likeness = learn_confidence(population, frame, state.shapes, weights > 0)
    if state.was_regressed:
        others = np.stack([state.unsearched, state.regressed], 1)
    alike = likeness / judge.typical
    return judge, by_rows(evidence_of, population.shape_model, state.shapes, alike, others)
