"""Image pyramids and bilinear sampling, of bytes or of floats."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array, lax

from aamjax.checks import assert_shape
from aamjax.numerics import Tensor, pytree, real, stack, static, stored, take

if TYPE_CHECKING:
    from jaxtyping import Float, Shaped

OCTAVES = 4
_MOST_COLOURS = 4


@pytree
class Bytes:
    """A level of bytes. Word y * width + x of a channel holds the 2 x 2 pixels at (x, y)."""

    words: Array
    height: int = static()
    width: int = static()
    unit = 1 / 255

    def neighbours(self, index: Array) -> list[Array]:
        """One gather fetches all four."""
        words = stored(stack([take(channel, index) for channel in self.words]))
        return [((words >> shift) & 255).astype(float) for shift in (0, 8, 16, 24)]


@pytree
class Floats:
    """A level of floats, (channels, height * width), through which gradients flow."""

    values: Array
    height: int = static()
    width: int = static()
    unit = 1.0

    def neighbours(self, index: Array) -> list[Array]:
        return [take(self.values, index + step, 1) for step in (0, 1, self.width, self.width + 1)]


@pytree
class Tokens:
    """A backbone's coarse view of a crop.

    Attributes:
        values: (rows, columns, channels).
        transform: (2, 3): from the crop's x, y and 1 to a column and a row.
    """

    values: Tensor
    transform: Tensor

    def at(self, x: Array, y: Array) -> Array:
        """Bilinear values at places in the crop, (*x.shape, channels)."""
        rows, columns, channels = self.values.shape
        level = Floats(jnp.reshape(self.values, (-1, channels)).T, rows, columns)
        return jnp.moveaxis(
            sample(level, *(a * x + b * y + c for a, b, c in self.transform)), 0, -1
        )


@pytree
class Pyramid:
    """An image's octaves, finest first.

    ``window``, (2, 3), maps a crop's x, y and 1 to fractions of the picture that it was cut from.
    Without one, all of it counts as real. Only response maps that have a backbone read ``tokens``.
    """

    octaves: tuple[Bytes | Floats, ...]
    window: Tensor | None
    tokens: Tokens | None = None


Image = Tensor | Pyramid
"""(channels, height, width), or its pyramid, which saves building that again at every call."""


def build_pyramid(
    image: Shaped[Tensor, "channels height width"] | Pyramid,
    window: Tensor | None = None,
    tokens: Tokens | None = None,
) -> Pyramid:
    """Halve an image repeatedly. uint8 is read as 0 to 1; floats are read as they are.

    Under `jit`, levels that no frame reads cost nothing.
    """
    if isinstance(image, Pyramid):
        return image
    assert_shape("image", image, None, None, None)
    if image.shape[2] <= _MOST_COLOURS < image.shape[0]:
        raise ValueError(
            f"The argument image must be (channels, height, width), but is {image.shape}, which "
            "has its channels last. Pass image.transpose(2, 0, 1)."
        )
    if image.dtype != jnp.uint8 and not jnp.issubdtype(image.dtype, jnp.floating):
        raise TypeError(f"The argument image must be uint8 or floats, not {image.dtype}.")
    packs, level = image.dtype == jnp.uint8, real(jnp.asarray(image))
    margins = [max(-side % 2 ** (OCTAVES - 1), 2**OCTAVES - side) for side in image.shape[1:]]
    levels = [jnp.pad(level, [(0, x) for x in (0, *margins)], "edge") if any(margins) else level]
    for _ in range(OCTAVES - 1):
        levels.append((_halved if packs else _halved_floats)(levels[-1]))
    octaves = (_packed(x) if packs else Floats(x.reshape(len(x), -1), *x.shape[1:]) for x in levels)
    return Pyramid(tuple(octaves), window, tokens)


def octave_for(pixels: float, wanted: float) -> int:
    """The level to sample an object of so many pixels from, to see it at about the wanted size."""
    return min(max(int(math.log2(pixels / wanted) + 0.15), 0), OCTAVES - 1)


def sample(octave: Bytes | Floats, x: Array, y: Array) -> Array:
    """Bilinear values, (channels, *x.shape). Beyond the edge, the edge is repeated."""
    # Selecting, unlike clipping, also maps NaN into range, which the unchecked gather needs.
    x = jnp.where(x > 0, jnp.minimum(x, octave.width - 1.001), 0)
    y = jnp.where(y > 0, jnp.minimum(y, octave.height - 1.001), 0)
    left, top = jnp.floor(x), jnp.floor(y)
    a, b, c, d = octave.neighbours(
        stored(top.astype(jnp.int32) * octave.width + left.astype(jnp.int32))
    )
    upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
    return (upper + (y - top) * (lower - upper)) * octave.unit


def resample(
    image: Shaped[Tensor, "channels rows columns"],
    transform: Float[Tensor, "2 3"],
    height: int,
    width: int,
) -> Float[Array, "channels height width"]:
    """A crop, as a pure function. ``transform`` maps its x, y and 1 into the image.

    It does not average, so an object over twice as large as its crop should be reduced first.
    """
    assert_shape("transform", transform, 2, 3)
    y, x = jnp.mgrid[:height, :width]
    x, y = (row[0] * x + row[1] * y + row[2] for row in real(transform))
    return sample(build_pyramid(image).octaves[0], x, y)


def _halved_floats(image: Array) -> Array:
    for axis in (1, 2):
        padded = jnp.pad(image, [(1, 1) if x == axis else (0, 0) for x in range(3)], "edge")
        end = image.shape[axis] - 1
        a, b, c, d = (lax.slice_in_dim(padded, tap, tap + end, 2, axis) for tap in range(4))
        image = stored((a + d + 3 * (b + c)) / 8)
    return image


def _halved(image: Array) -> Array:
    """Filter by (1, 3, 3, 1) / 8 both ways, which blurs by about half a new pixel."""
    rows = jnp.concatenate([image[:, :1], image, image[:, -1:]], 1)
    a, b, c, d = (stored(rows)[:, tap : tap + image.shape[1] - 1 : 2] for tap in range(4))
    tall = stored(a.astype(jnp.uint16) + d + 3 * (b.astype(jnp.uint16) + c))
    # Neighbouring columns are read as one word, which keeps every load contiguous.
    pairs = lax.bitcast_convert_type(tall.reshape(*tall.shape[:2], -1, 2), jnp.uint32)
    pairs = stored(jnp.concatenate([pairs[..., :1] << 16, pairs, pairs[..., -1:] >> 16], -1))
    middle = (pairs[..., 1:-1] & 0xFFFF) + (pairs[..., 1:-1] >> 16)
    total = (pairs[..., :-2] >> 16) + 3 * middle + (pairs[..., 2:] & 0xFFFF)
    return stored(((total + 32) >> 6).astype(jnp.uint8))


def _packed(image: Array) -> Bytes:
    channels, height, width = image.shape
    flat = image.reshape(channels, -1).astype(jnp.int32)
    count = flat.shape[1] - width - 1
    a, b, c, d = (flat[:, start : start + count] for start in (0, 1, width, width + 1))
    return Bytes(stored(a | (b << 8) | (c << 16) | (d << 24)), height, width)
