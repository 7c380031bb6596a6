"""How likely a fit is to be right: within 0.05 of the object's size of the truth."""

import jax
import jax.numpy as jnp
from jax import Array

from aamjax.model import Reference
from aamjax.numerics import Tensor, inner, stack


def likeness(reference: Reference, features: Tensor) -> Array:
    """The features' correlation with the mean appearance: near 0 for clutter, and 0 if flat."""
    frame = reference.frame
    mask = jnp.broadcast_to(frame.mask[..., None], frame.layout).ravel()
    count = jnp.sum(mask)
    template = reference.template - mask * (jnp.sum(reference.template) / count)
    overlap, total = inner(stack([template, mask]), features)
    spread = jnp.sum(template**2) * jnp.maximum(jnp.sum(features**2) - total**2 / count, 0)
    return overlap / (jnp.sqrt(spread) + 1e-6 * count)


@jax.jit
def gap(regressed: Tensor, fitted: Tensor) -> Array:
    """How far apart the cascade and the generative model put the points, in object sizes."""
    distance = jnp.mean(jnp.sqrt(jnp.sum((regressed - fitted) ** 2, -1) + 1e-12), -1)
    return distance / jnp.mean(jnp.ptp(fitted, axis=-2), -1)


@jax.jit
def confidence(reference: Reference, likeness: Tensor, gap: Tensor | None = None) -> Array:
    """A logistic function of the likeness, relative to a good fit's, and of the `gap`.

    docs/accuracy.md says how its coefficients were found, and how well they hold.
    """
    relative = jnp.minimum(likeness / reference.typical, 1.1) - 1
    if gap is None:
        return jax.nn.sigmoid(4.5 + 12.5 * relative)
    return jax.nn.sigmoid(3.2 + 11.4 * relative - 4.2 * jnp.log((gap + 0.005) / 0.025))
