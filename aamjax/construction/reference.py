"""Calibrating the confidence on the shapes that a model is built from."""

import functools

import numpy as np

from aamjax.batching import Batched
from aamjax.confidence import confidence, likeness
from aamjax.construction.population import Population, features_of
from aamjax.frame import Frame
from aamjax.model import Reference
from aamjax.pyramid import Pyramid

_likeness = Batched(likeness, shared=1)


def learn_reference(
    population: Population, frame: Frame, shapes: np.ndarray, chosen: np.ndarray
) -> tuple[Reference, np.ndarray]:
    """The reference of the chosen objects, and their confidences under it."""

    def total(pyramids: Pyramid, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.einsum("i,ij->j", weights, features_of(frame, pyramids, shapes[indices]))

    def score(pyramids: Pyramid, indices: np.ndarray) -> np.ndarray:
        return np.asarray(_likeness(raw, features_of(frame, pyramids, shapes[indices])))

    shares = (chosen / np.count_nonzero(chosen)).astype(np.float32)
    template = functools.reduce(np.add, population.each_batch(total, shares))
    raw = Reference(frame, template, np.ones((), np.float32))
    scores = population.gather(score, chosen)
    reference = Reference(frame, template, np.array(max(np.median(scores), 1e-3), np.float32))
    return reference, np.asarray(confidence(reference, scores))
