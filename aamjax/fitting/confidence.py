"""How likely a fit is to be right: within 0.05 of the object's size of the truth."""

import jax
import jax.numpy as jnp
from jax import Array

from aamjax.model import ConfidenceModel
from aamjax.numerics import Tensor, inner, stack
from aamjax.shape.model import ShapeModel, decompose

_MODES = 20


def likeness(judge: ConfidenceModel, features: Tensor) -> Array:
    """The features' correlation with the mean appearance: near 0 for clutter, and 0 if flat."""
    frame = judge.frame
    mask = jnp.broadcast_to(frame.mask[..., None], frame.layout).ravel()
    count = jnp.sum(mask)
    template = judge.template - mask * (jnp.sum(judge.template) / count)
    overlap, total = inner(stack([template, mask]), features)
    spread = jnp.sum(template**2) * jnp.maximum(jnp.sum(features**2) - total**2 / count, 0)
    return overlap / (jnp.sqrt(spread) + 1e-6 * count)


def doubt(shape_model: ShapeModel, regressed: Tensor, fitted: Tensor) -> Array:
    """What speaks against a fit besides its looks, in log odds.

    That is how far it is from one run of the cascade from the box, and how unusual its shape is.
    """
    distance = jnp.mean(jnp.sqrt(jnp.sum((regressed - fitted) ** 2, -1) + 1e-12))
    gap = distance / jnp.mean(jnp.ptp(fitted, axis=0))
    squares = (decompose(shape_model, fitted).weights ** 2 / shape_model.variances)[:_MODES]
    deformation = jnp.sum(squares) / max(len(squares), 1)
    return 1.4 * jnp.log((gap + 0.005) / 0.025) + 1.2 * jnp.log(deformation + 0.1)


@jax.jit
def confidence(judge: ConfidenceModel, likeness: Tensor, doubt: Tensor | None = None) -> Array:
    """A logistic function of the likeness, relative to a good fit's, and of any `doubt`.

    docs/accuracy.md says how the coefficients were found, and how well they hold.
    """
    relative = jnp.minimum(likeness / judge.typical, 1.1) - 1
    return jax.nn.sigmoid(4.9 + 12 * relative if doubt is None else 4.1 + 9.1 * relative - doubt)
