"""Cross-validation on the labelled images, so that a user knows whether the results are usable."""

import copy
import math
from dataclasses import replace

import numpy as np

from aamjax.api.progress import progress_bar
from aamjax.api.survey import Survey, model_of
from aamjax.batching import Batched
from aamjax.construction.loop import Builder, State
from aamjax.construction.population import Population
from aamjax.construction.stages import Recipe
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.fitter import fit_pyramid, make_fitter
from aamjax.model import Model

_FEWEST = 3
_ENOUGH = 100
_SAMPLES = 5000
_IMAGES = 500

_fit = Batched(lambda *arguments: fit_pyramid(*arguments).shape, shared=1)


def cross_validated(
    model: Model,
    population: Population,
    state: State,
    weights: np.ndarray,
    surveyed: Survey,
    example_of: np.ndarray,
    recipe: Recipe,
    seed: int,
    progress: bool,
) -> np.ndarray:
    """Each labelled object's fit by final models that are built without it; NaN for the others.

    The shape model is learned again without it too. The models are smaller than the real ones, and
    with many labels only some are held out. ``example_of`` is each object's row of the examples.
    """
    fits, labelled = np.full_like(state.shapes, np.nan), population.labelled
    if not recipe.folds or len(set(population.identities[labelled].tolist())) < _FEWEST:
        return fits
    rng = np.random.default_rng([seed, 0, 1])
    folds = population.folds(labelled, max(recipe.folds, labelled.sum() // _ENOUGH), rng)
    cascade = replace(recipe.cascade, samples=min(recipe.cascade.samples, _SAMPLES))
    order = rng.random(len(population)) - labelled
    needed = min(folds.max() + 1, math.ceil(_ENOUGH / np.count_nonzero(folds == 0)))
    for fold in progress_bar("Validating", needed, progress, range(needed)):
        held, rest = folds == fold, copy.copy(population)
        examples = np.delete(surveyed.examples, example_of[held], 0)
        modes = model_of(examples, np.asarray(model.mean_shape), surveyed.symmetry, recipe)
        rest.shape_model = replace(modes, mean=model.mean_shape)
        kept = weights * ~held
        kept[np.argsort(np.where(kept > 0, order, np.inf))[_IMAGES:]] = 0
        fresh = state._replace(guesses=dict(state.guesses))
        regressions, levels = Builder(rest, recipe, seed).final_models(fresh, kept, cascade)
        fitter = make_fitter(replace(model, cascade=regressions, levels=levels), Algorithm())
        fits[held] = population.gather(
            lambda pyramids, rows, fitter=fitter: _fit(fitter, pyramids, population.starts[rows]),  # type: ignore[misc]
            held,
        )
    return fits
