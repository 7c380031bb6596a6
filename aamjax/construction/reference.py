"""Calibrating the confidence on the shapes that a model is built from."""

import numpy as np

from aamjax.batching import Batched
from aamjax.confidence import confidence, correlation
from aamjax.construction.population import Population, features_of
from aamjax.frame import Frame
from aamjax.model import Reference
from aamjax.pyramid import Pyramid

_correlations = Batched(correlation, shared=2)


def learn_reference(
    population: Population, frame: Frame, shapes: np.ndarray, chosen: np.ndarray
) -> tuple[Reference, np.ndarray]:
    """The reference of the chosen objects, and their confidences under it."""

    def total(pyramids: Pyramid, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.einsum("i,ij->j", weights, features_of(frame, pyramids, shapes[indices]))

    def likeness(pyramids: Pyramid, indices: np.ndarray) -> np.ndarray:
        features = features_of(frame, pyramids, shapes[indices])
        return np.asarray(_correlations(frame, template, features))

    shares = np.float32(chosen / np.count_nonzero(chosen))
    template = np.asarray(sum(population.each_batch(total, shares)))
    correlations = population.gather(likeness, chosen)
    reference = Reference(frame, template, np.float32(max(np.median(correlations), 1e-3)))
    return reference, np.asarray(confidence(reference, correlations))
