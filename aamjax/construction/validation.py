"""Models that have not seen some of the labels, by which those are cross-validated."""

import math
from dataclasses import replace

import numpy as np

from aamjax.construction.calibration import learn_confidence
from aamjax.construction.loop import context_of
from aamjax.construction.maps import with_prior
from aamjax.construction.models import final_models
from aamjax.construction.state import Context, State
from aamjax.construction.survey import Survey, model_of
from aamjax.model import Model

_FEWEST = 3
_HELD_OUT = 100
_SAMPLES = 5000
_IMAGES = 500


def held_out(context: Context, subjects: np.ndarray) -> list[np.ndarray]:
    """Masks of the labelled objects to hold out in turn. With many labels, only some are.

    ``subjects`` has a number for each labelled object, and those that share one stay together.
    """
    population, count = context.population, context.recipe.folds
    rows = np.flatnonzero(population.labelled)
    if not count or len(np.unique(population.crops.identities[rows])) < _FEWEST:
        return []
    rng = np.random.default_rng([context.seed, 0, 1])
    sizes, folds = np.bincount(subjects), np.full(len(population), -1)
    filled = np.zeros(max(count, len(rows) // _HELD_OUT), int)
    fold_of = np.zeros_like(sizes)
    for subject in np.argsort(rng.random(len(sizes)) - sizes):  # The largest first, to balance.
        fold_of[subject] = filled.argmin()
        filled[fold_of[subject]] += sizes[subject]
    folds[rows] = fold_of[subjects]
    needed = min(np.count_nonzero(filled), math.ceil(_HELD_OUT / filled[0]))
    return [folds == fold for fold in range(needed)]


def model_without(
    held: np.ndarray,
    context: Context,
    state: State,
    weights: np.ndarray,
    model: Model,
    surveyed: Survey,
    example_of: np.ndarray,
) -> Model:
    """A smaller model, whose shape model and final parts are learned without a fold.

    ``model`` has that fold's search. ``example_of`` is each object's row of the examples.
    """
    population, recipe = context.population, context.recipe
    order = np.random.default_rng([context.seed, 0, 2]).random(len(population))
    examples = np.delete(surveyed.examples, example_of[held], 0)
    modes = model_of(examples, np.asarray(model.mean_shape), surveyed.symmetry, recipe)
    rest = replace(population, shape_model=replace(modes, mean=model.mean_shape))
    kept, own = weights * ~held, context_of(rest, recipe, context.seed)
    kept[np.argsort(np.where(kept > 0, order - population.labelled, np.inf))[_IMAGES:]] = 0
    smaller = replace(recipe.cascade, samples=min(recipe.cascade.samples, _SAMPLES))
    cascade, levels, _ = final_models(own, state, kept, smaller)
    judge, _ = learn_confidence(rest, model.confidence.frame, state.shapes, kept > 0)
    if (search := model.search) and recipe.search:
        search = replace(search, maps=with_prior(search.maps, recipe.search.maps, rest.shape_model))
    return replace(model, cascade=cascade, levels=levels, confidence=judge, search=search)
