"""How much a fitted region looks like the object."""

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


def confidence(reference: Reference, likeness: Tensor) -> Array:
    """From 0 to 1: a likeness relative to that of a good fit.

    Fitting finds some likeness even in noise, so 0 lies at a third of the typical value.
    """
    return jnp.clip(1.5 * likeness / reference.typical - 0.5, 0, 1)
