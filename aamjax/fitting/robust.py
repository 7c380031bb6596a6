"""Robust error functions, as weights. Each takes a cell's residual, in standard deviations.

The constants are the usual ones, which keep 95% efficiency under Gaussian noise.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from aamjax.numerics import Tensor, channel_sum

__all__ = ["cauchy", "huber", "tukey"]

RobustWeight = Callable[[Array], Array]


def huber(size: Array) -> Array:
    """Squared error near zero and absolute error beyond."""
    return 1.345 / jnp.maximum(size, 1.345)


def cauchy(size: Array) -> Array:
    """A weight that falls with the square of the residual."""
    return 1 / (1 + (size / 2.385) ** 2)


def tukey(size: Array) -> Array:
    """The biweight, which ignores large residuals altogether."""
    return jnp.maximum(1 - (size / 4.685) ** 2, 0) ** 2


def cell_weights(weight: RobustWeight, residual: Array, mask: Tensor) -> Array:
    """A weight for each cell of a (channels, cells) residual."""
    size = jnp.sqrt(channel_sum(residual**2) + 1e-20)
    # A median would need a sort, which costs more than the rest of the iteration.
    scale = jnp.sum(size) / jnp.sum(mask)
    for _ in range(2):
        scale = jnp.sum(jnp.minimum(size, 1.5 * scale)) / jnp.sum(mask)
    return weight(size / (1.6 * scale))
