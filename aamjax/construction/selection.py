"""Which found shapes are worth learning from."""

import math

import numpy as np

from aamjax.construction.population import Population, parameters_of
from aamjax.shape.procrustes import to_complex

_POSE_DEVIATION = 0.15


def implausibility(population: Population, shapes: np.ndarray) -> np.ndarray:
    """How unlikely each shape is, under the shape prior and given its box."""
    model = population.shape_model.truncated(28)
    turn, _, weights = parameters_of(model, shapes)
    pose = np.log(
        to_complex(turn) / to_complex(parameters_of(model, population.starts).scale_rotation)
    )
    deformation = np.mean(np.square(weights) / model.variances, 1)
    return deformation + (abs(pose) / _POSE_DEVIATION) ** 2


def lowest(scores: np.ndarray, share: float, among: np.ndarray) -> np.ndarray:
    """A mask of this share of some objects: those with the lowest scores."""
    ranked = np.flatnonzero(among)[np.argsort(scores[among], kind="stable")]
    chosen = np.zeros(len(scores), bool)
    chosen[ranked[: math.ceil(share * len(ranked))]] = True
    return chosen
