"""Running the cascade from several starts, for boxes that are unlike those it was trained on."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.fitting.confidence import likeness
from aamjax.model import ConfidenceModel
from aamjax.numerics import Tensor
from aamjax.regression.cascade import Regressions, regress
from aamjax.shape.model import compose, decompose, synthesise
from aamjax.warp.sampling import Pyramid

# Shift in x and y, and change of scale. Other detectors' boxes are more often loose than tight.
_STARTS = np.array(
    [
        [0, 0, 0],
        [0.12, 0, -0.15],
        [-0.12, 0, -0.15],
        [0, 0.12, -0.15],
        [0, -0.12, -0.15],
        [0, 0, 0.25],
    ],
    np.float32,
)
_RESTARTS = 2


def search(
    cascade: tuple[Regressions, ...], judge: ConfidenceModel, pyramid: Pyramid, start: Tensor
) -> tuple[Array, Array]:
    """Keep the result that looks most like the object, and run again from its pose.

    One cascade trained on such wide starts would be less exact on ordinary boxes. The result
    comes with that of every run. The first is from the start itself.
    """
    rigid = cascade[0].shape_model.truncated(0)

    def attempt(
        best: tuple[Array, Array], step: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        (best_shape, best_score), (change, restart) = best, step
        pose = compose(rigid, decompose(rigid, jnp.where(restart, best_shape, start)), change)
        shape, features = regress(cascade, pyramid, synthesise(rigid, pose))
        score = likeness(judge, features)
        better = restart | (score > best_score)
        return (jnp.where(better, shape, best_shape), jnp.maximum(score, best_score)), shape

    changes = jnp.pad(_STARTS, ((0, _RESTARTS), (0, 1)))
    steps = changes, jnp.arange(len(changes)) >= len(_STARTS)
    (shape, _), runs = lax.scan(attempt, (jnp.asarray(start, float), jnp.array(-jnp.inf)), steps)
    return shape, runs
