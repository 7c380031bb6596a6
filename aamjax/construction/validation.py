"""Cross-validation on the labelled images, so that a user knows whether the results are usable."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jax import Array

from aamjax.construction.loop import context_of
from aamjax.construction.maps import learn_responses
from aamjax.construction.models import final_models
from aamjax.construction.state import Context, State
from aamjax.construction.survey import Survey, model_of
from aamjax.fitting.fitter import Fitter, fit_crop, make_fitter
from aamjax.model import Model, Search
from aamjax.warp.sampling import Pyramid

_FEWEST = 3
_HELD_OUT = 100
_SAMPLES = 5000
_IMAGES = 500


def cross_validated(
    context: Context,
    state: State,
    weights: np.ndarray,
    model: Model,
    surveyed: Survey,
    example_of: np.ndarray,
    progress: Callable[[float], object],
) -> np.ndarray:
    """Each labelled object's fit by final models that are built without it; NaN for the others.

    The shape model is learned again without it too. The models are smaller than the real ones, and
    with many labels only some are held out. ``example_of`` is each object's row of the examples.
    """
    population, recipe = context.population, context.recipe
    fits, labelled = np.full_like(state.shapes, np.nan), population.labelled
    if not recipe.folds or len(set(population.crops.identities[labelled].tolist())) < _FEWEST:
        return fits
    rng = np.random.default_rng([context.seed, 0, 1])
    folds = population.folds(labelled, max(recipe.folds, labelled.sum() // _HELD_OUT), rng)
    cascade = replace(recipe.cascade, samples=min(recipe.cascade.samples, _SAMPLES))
    order = rng.random(len(population)) - labelled
    needed = min(folds.max() + 1, math.ceil(_HELD_OUT / np.count_nonzero(folds == 0)))
    for held in (folds == fold for fold in range(needed)):
        examples = np.delete(surveyed.examples, example_of[held], 0)
        modes = model_of(examples, np.asarray(model.mean_shape), surveyed.symmetry, recipe)
        rest = replace(population, shape_model=replace(modes, mean=model.mean_shape))
        kept = weights * ~held
        kept[np.argsort(np.where(kept > 0, order, np.inf))[_IMAGES:]] = 0
        regressions, levels, _ = final_models(
            context_of(rest, recipe, context.seed), state, kept, cascade
        )
        search: Search | None = None
        if model.search and recipe.search and not regressions:
            maps = learn_responses(rest, recipe.search.maps, state.shapes, kept, rng)
            search = replace(model.search, maps=maps)
        fitter = make_fitter(replace(model, cascade=regressions, levels=levels, search=search))
        fits[held] = population.crops.map(_fitted, (fitter,), population.starts, held)
        progress(1 / needed)
    return fits


def _fitted(fitter: Fitter, pyramid: Pyramid, start: Array) -> Array:
    return fit_crop(fitter, pyramid, start).shape
