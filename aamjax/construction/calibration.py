"""Calibrating the confidence on the shapes that a model is built from."""

from dataclasses import replace

import numpy as np

from aamjax.construction.population import Population
from aamjax.fitting.confidence import likeness
from aamjax.model import ConfidenceModel
from aamjax.numerics import each_of
from aamjax.regression.regressors import moments
from aamjax.warp.frame import ReferenceFrame

_OBJECTS_FOR_ONE_WAY = 200


def learn_confidence(
    population: Population, frame: ReferenceFrame, shapes: np.ndarray, chosen: np.ndarray
) -> tuple[ConfidenceModel, np.ndarray]:
    """The confidence model of the chosen objects, and every object's likeness to their mean."""
    shares = population.weights_both_ways(chosen.astype(np.float32), _OBJECTS_FOR_ONE_WAY)
    samples = population.samples(frame, population.both_ways(shapes)[None], shares / shares.sum())
    template = samples.total(sum(np.asarray(moments(*batch)[0]) for batch in samples))
    raw, count = ConfidenceModel(frame, template, np.ones((), np.float32)), len(population)
    scores, rows = np.zeros(count, np.float32), np.arange(count)[None]
    for features, places, weights in population.samples(frame, shapes[None], np.ones(count), rows):
        scores[places[weights > 0]] = np.asarray(each_of(likeness, raw, (features,)))[weights > 0]
    scores = samples.total(scores)
    typical = np.array(max(np.median(scores[chosen]), 1e-3), np.float32)
    return ConfidenceModel(replace(frame, triangles=None), template, typical), scores
