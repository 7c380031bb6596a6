"""Image pyramids, stored so that one gather fetches a point's four neighbours."""

import jax.numpy as jnp
from jax import Array, lax

from aamjax.numerics import Tensor, pytree, stack, static, stored, take

OCTAVES = 4


@pytree
class Octave:
    """One level. Word y * width + x of a channel holds the 2 x 2 pixels at (x, y), a byte each."""

    words: Array
    height: int = static()
    width: int = static()


@pytree
class Pyramid:
    """A crop's octaves, finest first.

    ``window``, (2, 3), maps the crop's x, y and 1 to fractions of the picture that it was cut from.
    Without one, all of the crop counts as real.
    """

    octaves: tuple[Octave, ...]
    window: Tensor | None


def build_pyramid(image: Tensor, window: Tensor | None = None) -> Pyramid:
    """Halve a uint8 (channels, height, width) image repeatedly; its sides are multiples of 8.

    Under `jit`, levels that no frame reads cost nothing.
    """
    levels = [jnp.asarray(image)]
    for _ in range(OCTAVES - 1):
        levels.append(_halved(levels[-1]))
    return Pyramid(tuple(_packed(level) for level in levels), window)


def sample(octave: Octave, x: Array, y: Array) -> Array:
    """Bilinear values in 0..1, (channels, *x.shape). Beyond the edge, the edge is repeated."""
    # Selecting, unlike clipping, also maps NaN into range, which the unchecked gather needs.
    x = jnp.where(x > 0, jnp.minimum(x, octave.width - 1.001), 0)
    y = jnp.where(y > 0, jnp.minimum(y, octave.height - 1.001), 0)
    left, top = jnp.floor(x), jnp.floor(y)
    index = stored((top * octave.width + left).astype(jnp.int32))
    words = stored(stack([take(channel, index) for channel in octave.words]))
    a, b, c, d = (((words >> shift) & 255).astype(jnp.float32) for shift in (0, 8, 16, 24))
    upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
    return (upper + (y - top) * (lower - upper)) * (1 / 255)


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


def _packed(image: Array) -> Octave:
    channels, height, width = image.shape
    flat = image.reshape(channels, -1).astype(jnp.int32)
    count = flat.shape[1] - width - 1
    a, b, c, d = (flat[:, start : start + count] for start in (0, 1, width, width + 1))
    return Octave(stored(a | (b << 8) | (c << 16) | (d << 24)), height, width)
