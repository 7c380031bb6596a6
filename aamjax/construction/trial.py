"""A trial on held-out labels: do response maps or a cascade follow this object better?"""

from dataclasses import replace

import numpy as np

from aamjax.construction.cascades import learn_cascade
from aamjax.construction.maps import responses_of, with_prior
from aamjax.construction.plans import ResponsePlan
from aamjax.construction.population import parameters_of
from aamjax.construction.state import Context
from aamjax.construction.survey import Survey, model_of
from aamjax.fitting.local_model import fit_responses
from aamjax.regression.cascade import regress
from aamjax.shape.model import ShapeModel
from aamjax.shape.procrustes import misses

_FOLDS = 3
_SAMPLES, _VIEWS = 3000, 480
_SHARPNESS = (1.0, 0.5)
_OWN_CREDIT = 0.975  # Of the first.
_CASCADES_CREDIT = 0.8  # It is faster, and from boxes it gains more from unlabelled images.
_MODES, _MOST_GAIN = 5, 1.25


def better_maps(
    context: Context,
    plan: ResponsePlan,
    labels: np.ndarray,
    surveyed: Survey,
    rows: np.ndarray,
    boxes: bool,
) -> tuple[ResponsePlan | None, np.ndarray]:
    """The plan with its best sharpness and gains; or None, if with ``boxes`` a cascade will do.

    It comes with the held-out fits. The population is all labelled, and ``rows`` are its objects'
    among the survey's examples.
    """
    population, recipe, rng = context.population, context.recipe, context.rng
    folds = population.folds(population.labelled, _FOLDS, rng)
    cascade = replace(recipe.cascade, samples=min(recipe.cascade.samples, _SAMPLES))
    fits = np.full((1 + len(_SHARPNESS), *labels.shape), np.inf)
    subsets = [folds != fold for fold in range(_FOLDS)]
    smaller = replace(plan, views=min(plan.views, _VIEWS))
    learned = responses_of(population, smaller, labels, np.ones(len(labels)), subsets, rng)
    for held, maps in zip(~np.array(subsets), learned, strict=True):
        mean, weights = np.asarray(population.shape_model.mean), (~held).astype(np.float32)
        modes = model_of(
            np.delete(surveyed.examples, rows[held], 0), mean, surveyed.symmetry, recipe
        )
        rest = replace(population, shape_model=replace(modes, mean=mean))
        own_context = replace(context, population=rest)
        if boxes and (regressions := learn_cascade(own_context, cascade, labels, weights)):
            fits[0, held] = rest.crops.map(regress, (regressions,), rest.starts, held).shape
        for found, factor in zip(fits[1:], _SHARPNESS, strict=True):
            sharper = with_prior(
                maps, replace(plan, sharpness=plan.sharpness * factor), rest.shape_model
            )
            found[held] = rest.crops.map(fit_responses, (sharper,), rest.starts, held).shape
    errors = np.array([misses(found, labels) for found in fits])
    # One lost part can decide a mean, so the geometric mean must agree.
    own, softer = errors[1:] + 1e-9
    best = 1 + int(softer.mean() < own.mean() and np.exp(np.log(softer / own).mean()) < _OWN_CREDIT)
    if _CASCADES_CREDIT * errors[0].mean() <= errors[best].mean():
        return None, fits[0]
    gains = _gains(population.shape_model, fits[best], labels)
    return replace(plan, sharpness=plan.sharpness * _SHARPNESS[best - 1], gains=gains), fits[best]


def _gains(model: ShapeModel, fits: np.ndarray, labels: np.ndarray) -> tuple[float, ...]:
    """A fit keeps the share 1 - error / variance of a mode. If that is little, it is noise."""
    model = model.truncated(_MODES)
    errors = parameters_of(model, fits).weights - parameters_of(model, labels).weights
    noise = (np.median(abs(errors), 0) / 0.675) ** 2
    kept = 1 - np.sqrt(noise * noise.mean()) / model.variances
    gains = np.interp(kept, [0.3, 0.7, 1], [1, _MOST_GAIN, 1])
    return tuple(gains.round(2).tolist())
