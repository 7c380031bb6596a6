"""Response maps: for each landmark, how much each place near the object looks like it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.checks import assert_shape
from aamjax.features import Feature, intensity
from aamjax.numerics import (
    Tensor,
    channel_sum,
    contract,
    function,
    inner,
    pytree,
    static,
    stored,
    take,
)
from aamjax.placement import Crop
from aamjax.regression.locator import grid_of
from aamjax.regression.regressors import Linear
from aamjax.warp.sampling import Image, build_pyramid, sample

if TYPE_CHECKING:
    from jaxtyping import Float

_TAPS = np.arange(-2, 3)
CELLS_A_BLOCK = 2 * len(_TAPS) ** 2
_WIDE = 3  # The spacing of a descriptor's second, blurred set of taps.
_BLUR = np.array([1, 6, 15, 20, 15, 6, 1], np.float32) / 64
_PLACE_WEIGHT = 4.0
_SELECTIVITY = 4.0
_KERNEL_WEIGHT = 8.0


@pytree
class ResponseMaps:
    """A kernel regression from each block of 2 x 2 cells to the maps there, and a shape prior.

    Attributes:
        mean: (points, 2): the mean shape. A view has it upright in its middle.
        chosen: The landmarks that have maps. The others follow them.
        reduction: From a block's `descriptors` to a few components.
        centres: Unit vectors of components and places, with which each block is compared.
        output: From a block's `expanded` components to (2, 2, chosen) responses.
        precision: The inverse covariance of the chosen landmarks' x and y, in object sizes.
        completion: From their offsets to every landmark's.
        sharpness: The power that makes a response a likelihood: how far it outweighs the prior.
        view: What is looked at, in grey.
        octave: The pyramid level that it is sampled from.
        feature: The function from a view to cells.
        tokens: The channels of a backbone's `Tokens` that they also read, if any.
    """

    mean: Tensor
    chosen: Tensor
    reduction: Linear
    centres: Tensor
    output: Linear
    precision: Tensor
    completion: Tensor
    sharpness: Tensor
    view: Crop = static()
    octave: int = static()
    feature: Feature = function()
    tokens: int = static(default=0)


def respond(
    maps: ResponseMaps, image: Image, axes: Float[Tensor, "3 2"]
) -> Float[Array, "chosen rows columns"]:
    """Each chosen landmark's response at each cell of a view: near 1 on it, and 0 elsewhere.

    ``axes`` are the view's x and y axes, one object size long, and its middle, in the image.
    """
    found = descriptors(maps, image, axes)
    rows, columns = found.shape[:2]
    reduced = inner(found.reshape(rows * columns, -1), maps.reduction.weights) + maps.reduction.bias
    places = cell_places(maps, 2).reshape(-1, 2)
    inputs = stored(expanded(maps.centres, with_places(reduced, places)))
    blocks = stored(inner(inputs, maps.output.weights)) + maps.output.bias
    blocks = blocks.reshape(rows, columns, 2, 2, -1).transpose(4, 0, 2, 1, 3)
    return stored(blocks.reshape(-1, 2 * rows, 2 * columns))


def descriptors(
    maps: ResponseMaps, image: Image, axes: Float[Tensor, "3 2"]
) -> Float[Array, "rows columns size"]:
    """For each block of a view: the 5 x 5 cells around it, and as many blurred ones further out.

    Any tokens come last.
    """
    assert_shape("axes", axes, 3, 2)
    view, pyramid = maps.view, build_pyramid(image)
    down, across = (
        (jnp.arange(n) - (n - 1) / 2) / view.resolution for n in (view.height, view.width)
    )
    x, y = (
        (a * across + b * down[:, None] + c + 0.5) / 2**maps.octave - 0.5
        for a, b, c in jnp.transpose(axes)
    )
    pixels = stored(sample(pyramid.octaves[maps.octave], *stored((x, y))))
    cells = jnp.moveaxis(maps.feature(intensity(pixels[..., None]))[..., 0], 0, -1)
    (rows, columns, channels), reach = cells.shape, len(_BLUR) // 2
    blurred = stored(jnp.pad(cells, ((reach, reach), (reach, reach), (0, 0)), "edge"))
    blurred = stored(channel_sum(w * blurred[k : k + rows] for k, w in enumerate(_BLUR)))
    blurred = channel_sum(w * blurred[:, k : k + columns] for k, w in enumerate(_BLUR))

    def taps(count: int) -> np.ndarray:
        offsets = np.multiply.outer([1, _WIDE], _TAPS)
        return np.clip(np.arange(0, count - 1, 2)[:, None, None] + offsets, 0, count - 1)

    row = taps(rows) + np.array([[0], [rows]])
    index = row[:, None, :, :, None] * columns + taps(columns)[None, :, :, None, :]
    both = stored(jnp.concatenate([cells, blurred]).reshape(-1, channels))
    found = stored(take(both, index.astype(np.int32)).reshape(rows // 2, columns // 2, -1))
    if not maps.tokens:
        return found
    if pyramid.tokens is None:
        raise ValueError("These maps were learned with a backbone, and need a pyramid with tokens.")
    places = contract(cell_places(maps, 2), axes[:2]) + axes[2]
    return jnp.concatenate([found, pyramid.tokens.at(places[..., 0], places[..., 1])], -1)


def cell_places(maps: ResponseMaps, cells: int = 1) -> np.ndarray:
    """(rows, columns, 2): a view's squares of so many cells, in object sizes from its middle."""
    across, down = (grid_of(maps.feature, side)[1] for side in (maps.view.width, maps.view.height))
    step = float(cells * (across[1] - across[0])) / maps.view.resolution
    counts = len(across) // cells, len(down) // cells
    x, y = ((np.arange(n, dtype=np.float32) - (n - 1) / 2) * step for n in counts)
    return np.stack(np.meshgrid(x, y), -1)


def with_places(components: Tensor, places: Tensor) -> Array:
    """Blocks' components, and where they lie: that tells one paw from another."""
    return jnp.concatenate([components, _PLACE_WEIGHT * places], -1)


def expanded(centres: Tensor, blocks: Tensor) -> Array:
    """Each row, and a Gaussian kernel of its direction with each centre (Nystrom's method)."""
    directions = blocks / jnp.sqrt(jnp.sum(blocks**2, -1, keepdims=True) + 1e-12)
    kernel = jnp.exp(_SELECTIVITY * (stored(inner(stored(directions), centres)) - 1))
    return jnp.concatenate([blocks, _KERNEL_WEIGHT * kernel], -1)
