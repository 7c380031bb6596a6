"""Calibrating the confidence on the shapes that a model is built from."""

import functools

import numpy as np

from aamjax.batching import Batched
from aamjax.confidence import likeness
from aamjax.construction.population import Population, features_of
from aamjax.devices import total
from aamjax.frame import Frame
from aamjax.model import Reference
from aamjax.pyramid import Pyramid

_ENOUGH = 200
_likeness = Batched(likeness, shared=1)


def learn_reference(
    population: Population, frame: Frame, shapes: np.ndarray, chosen: np.ndarray
) -> tuple[Reference, np.ndarray]:
    """The reference of the chosen objects, and every object's likeness to it."""

    def summed(pyramids: Pyramid, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.einsum("i,ij->j", weights, features_of(frame, pyramids, shapes[indices]))

    def score(pyramids: Pyramid, indices: np.ndarray) -> np.ndarray:
        return np.asarray(_likeness(raw, features_of(frame, pyramids, shapes[indices])))

    shares = population.weights_both_ways(chosen.astype(np.float32), _ENOUGH)
    shapes, shares = population.both_ways(shapes), shares / shares.sum()
    template = total(functools.reduce(np.add, population.each_batch(summed, shares)))
    raw = Reference(frame, template, np.ones((), np.float32))
    scores = population.gather(score, np.ones_like(chosen))
    return Reference(
        frame, template, np.array(max(np.median(scores[chosen]), 1e-3), np.float32)
    ), scores
