"""Features: functions from a warped image to a feature image. Pictures run from 0 to 1.

Both are (channels, height, width, tiles): a patch model has a tile for each patch, and a
whole-object model has one. A feature may return fewer rows and columns than it gets, by dropping a
border or by pooling, as long as its output stays centred on its input. Frames measure both, and
sample enough pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.numerics import channel_sum, stack, stored

__all__ = [
    "Feature",
    "OrientationChannels",
    "colour",
    "identity",
    "intensity",
    "normalised_gradients",
    "normalised_intensity",
    "orientations_and_shade",
    "soft_gradients",
]

Feature = Callable[[Array], Array]
"""From a warped image to its features. Both are (channels, height, width, tiles)."""

# A tenth of a grey level a pixel: below this a gradient is rounding, and must not be amplified.
_FAINT = 0.1 / 255


def intensity(image: Array) -> Array:
    """Grey levels, the mean of all channels."""
    return image if len(image) == 1 else jnp.mean(image, 0, keepdims=True)


def identity(image: Array) -> Array:
    """Every channel, as it is. A model with this feature keeps arrays as floats."""
    return image


def colour(image: Array) -> Array:
    """Red, green and blue."""
    return image


def normalised_intensity(image: Array) -> Array:
    """Grey levels less each tile's mean, over its contrast."""
    centred = intensity(image) - jnp.mean(intensity(image), (0, 1, 2))
    return centred / (jnp.sqrt(jnp.mean(centred**2, (0, 1, 2)) + 1e-12) + 0.02)


def normalised_gradients(image: Array) -> Array:
    """The cosine and sine of the gradient's direction (Antonakos and Zafeiriou, Eq. 1).

    Their factor 1 / sqrt(pixels) changes no fit, and is left out.
    """
    gradients, length = _gradients(image)
    return gradients / (length + 0.01 * _FAINT)


def soft_gradients(image: Array) -> Array:
    """g / (|g| + mean |g|): directions, with those of faint gradients given less weight."""
    gradients, length = _gradients(image)
    return gradients / (length + (jnp.mean(length, (0, 1)) + _FAINT))


@dataclass(frozen=True)
class OrientationChannels:
    """Gradient strength in eight directions, pooled over ``cell`` pixels and locally normalised."""

    cell: int = 2

    def __call__(self, image: Array) -> Array:
        # |g| max(cos, 0)^4 is the fourth power of g's projection, over |g|^3.
        x, y = stored(_slopes(image))
        scale = stored(lax.rsqrt(x * x + y * y + (0.01 * _FAINT) ** 2) ** 3)
        angles = np.arange(8, dtype=np.float32)[:, None, None, None] * np.float32(np.pi / 4)
        strength = jnp.maximum(np.cos(angles) * x + np.sin(angles) * y, 0) ** 4 * scale
        pooled = _pooled(_pooled(strength, self.cell, 1), self.cell, 2)
        energy = stored(channel_sum(pooled**2))
        floor = 0.02 * jnp.mean(energy, (0, 1)) + _FAINT**2
        return jnp.sqrt(pooled * stored(lax.rsqrt(_blurred(energy) + floor)) + 1e-4)


def orientations_and_shade(image: Array) -> Array:
    """`OrientationChannels` of four pixels, and each cell's normalised intensity as a ninth."""
    shade = _pooled(_pooled(normalised_intensity(image)[:, 1:-1, 1:-1], 4, 1), 4, 2)
    return jnp.concatenate([OrientationChannels(4)(image), 0.35 * shade])


def _slopes(image: Array) -> tuple[Array, Array]:
    """Central differences of the grey image, along x and y."""
    grey = intensity(image)[0]
    return 0.5 * (grey[1:-1, 2:] - grey[1:-1, :-2]), 0.5 * (grey[2:, 1:-1] - grey[:-2, 1:-1])


def _gradients(image: Array) -> tuple[Array, Array]:
    x, y = _slopes(image)
    return stack([x, y]), jnp.sqrt(x * x + y * y + 1e-20)


def _pooled(image: Array, cell: int, axis: int) -> Array:
    """Every ``cell``-th value of the image under a triangular window two cells wide."""
    window = np.bartlett(4 * cell + 1)[1::2] / cell if cell > 1 else np.array([0.25, 0.5, 0.25])
    span = image.shape[axis] - len(window) + 1
    taps = (
        float(weight) * lax.slice_in_dim(image, tap, tap + span, cell, axis)
        for tap, weight in enumerate(window)
    )
    return stored(sum(taps, start=jnp.zeros((), image.dtype)))


def _blurred(image: Array) -> Array:
    padded = stored(jnp.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge"))
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16
