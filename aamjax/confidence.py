"""How much a fitted region looks like the object."""

import jax.numpy as jnp
from jax import Array

from aamjax.frame import Frame
from aamjax.model import Reference
from aamjax.numerics import Tensor
from aamjax.pyramid import Pyramid
from aamjax.warp import appearance


def correlation(frame: Frame, template: Tensor, features: Tensor) -> Array:
    """The correlation of two appearances over the mask: near 0 for clutter, and 0 if one is flat."""
    mask = jnp.broadcast_to(frame.mask[..., None], frame.layout).ravel()
    first, second = (x - mask * (jnp.sum(x) / jnp.sum(mask)) for x in (template, features))
    spread = jnp.sqrt(jnp.sum(first**2) * jnp.sum(second**2))
    return jnp.sum(first * second) / (spread + 1e-6 * jnp.sum(mask))


def likeness(reference: Reference, pyramid: Pyramid, shape: Array) -> Array:
    """The correlation of the image under a shape with the mean appearance."""
    features = appearance(reference.frame, pyramid, shape)
    return correlation(reference.frame, reference.template, features)


def confidence(reference: Reference, likeness: Tensor) -> Array:
    """From 0 to 1: a likeness relative to that of a good fit.

    Fitting finds some likeness even in noise, so 0 lies at a third of the typical value.
    """
    return jnp.clip(1.5 * likeness / reference.typical - 0.5, 0, 1)
