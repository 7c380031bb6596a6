"""From an image to a reference frame and back, and gradients within the frame."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from aamjax.checks import assert_shape
from aamjax.numerics import Tensor, contract, inner, one_by_one, real, stored, take
from aamjax.warp.frame import ReferenceFrame
from aamjax.warp.interpolation import Grid
from aamjax.warp.sampling import Image, Pyramid, build_pyramid, sample

if TYPE_CHECKING:
    from jaxtyping import Bool, Float


def anchors(frame: ReferenceFrame, shape: Tensor) -> Array:
    """Where a shape puts the frame's anchors: (2, anchors, tiles)."""
    flat = frame.anchor_map.reshape(-1, shape.size)
    return inner(flat, shape.ravel()).reshape(frame.anchor_map.shape[:3])


def positions(grid: Grid, anchors: Array) -> Array:
    """W(x; p): x and y of every point of a grid, (2, height, width, tiles)."""
    if grid.corners is None:
        return jnp.moveaxis(contract(anchors, grid.weights, (1, 0)), 1, -1)
    if anchors.shape[1] == 3:  # One triangle: no point needs to look its corners up.
        corners = [anchors[:, grid.corners[corner, 0, 0], None, None] for corner in range(3)]
    else:
        corners = [take(anchors, grid.corners[corner], 1) for corner in range(3)]
    first, second, third = (grid.weights[k][..., None] * corners[k] for k in range(3))
    return first + second + third


def warp(
    frame: ReferenceFrame, image: Image, shape: Float[Tensor, "points 2"]
) -> Float[Array, "channels height width tiles"]:
    """I(W(x; p)): the image under a shape, in the frame."""
    assert_shape("shape", shape, frame.anchor_map.shape[-1] // 2, 2)
    in_octave = stored((anchors(frame, real(shape)) + 0.5) / 2**frame.octave - 0.5)
    x, y = stored(positions(frame.pixels, in_octave))
    return stored(sample(build_pyramid(image).octaves[frame.octave], x, y))


@one_by_one
def warped_features(
    frame: ReferenceFrame, image: Image, shape: Float[Tensor, "points 2"]
) -> Float[Array, " features"]:
    """a(p) = F(I(W(x; p))): zero outside the mask, and flattened from the frame's ``layout``."""
    cells = frame.feature(warp(frame, image, shape))
    assert_shape("image, through the frame's feature,", cells, *frame.layout)
    return stored(stored(cells * frame.mask[..., None]).ravel())


def unwarp(
    frame: ReferenceFrame,
    values: Float[Tensor, "channels rows columns tiles"],
    shape: Float[Tensor, "points 2"],
    height: int,
    width: int,
    density: int = 4,
) -> tuple[Float[Array, "channels height width"], Bool[Array, "height width"]]:
    """The inverse of `warp`: an image with the frame's values under a shape, and where it has any.

    Args:
        frame: The reference frame.
        values: At its pixels, as from `warp`; or at its cells, as an appearance in its ``layout``.
        shape: In the new image.
        height: Of that image.
        width: Of that image.
        density: Each value is spread over so many points a side. There are holes if that is less
            than the pixels that it covers.
    """
    assert_shape("shape", shape, frame.anchor_map.shape[-1] // 2, 2)
    at_cells = values.shape[1:3] == frame.mask.shape
    grid = frame.cells if at_cells else frame.pixels
    assert_shape("values", values, None, *grid.weights.shape[1:], frame.layout[-1])
    mask = jnp.broadcast_to(frame.mask[..., None] if at_cells else 1.0, (1, *values.shape[1:]))
    layers = jnp.concatenate([positions(grid, anchors(frame, real(shape))), mask, values * mask])
    count, rows, columns, tiles = layers.shape
    fine = jax.image.resize(layers, (count, density * rows, density * columns, tiles), "linear")
    x, y = jnp.round(fine[:2]).astype(int)
    sums = jnp.zeros((count - 2, height, width)).at[:, y, x]
    found = sums.add(fine[2:] * (fine[2] > 0.5), mode="drop", wrap_negative_indices=False)
    return found[1:] / jnp.maximum(found[0], 1e-6), found[0] > 0


def where_visible(
    frame: ReferenceFrame, pyramid: Pyramid, shape: Tensor, seen: Array, unseen: Tensor | float
) -> Array:
    """One appearance in the patches whose centres lie in the picture, and another in the rest."""
    tiles = frame.layout[-1]
    if pyramid.window is None or tiles == 1:
        return seen
    x, y = inner(jnp.mean(frame.anchor_map, 1), shape.ravel())
    u, v = (row[0] * x + row[1] * y + row[2] for row in pyramid.window)
    visible = stored((abs(u - 0.5) <= 0.5) & (abs(v - 0.5) <= 0.5))
    other = jnp.broadcast_to(unseen, seen.shape).reshape(-1, tiles)
    return jnp.where(visible, seen.reshape(-1, tiles), other).ravel()


def gradients(frame: ReferenceFrame, appearance: Array, interior: Tensor) -> tuple[Array, Array]:
    """An appearance's gradients along x and y, per unit of object size: each (channels, cells).

    They are zero outside the `interior`, since the mask's edge is no edge of the object.
    """
    channels, _, width, tiles = frame.layout
    row, count = width * tiles, len(interior)
    padded = stored(jnp.pad(appearance.reshape(channels, count), ((0, 0), (row, row))))
    scale = interior * (frame.cells_per_size / 2)

    def slope(step: int) -> Array:
        ahead, behind = row + step, row - step
        return (padded[:, ahead : ahead + count] - padded[:, behind : behind + count]) * scale

    return slope(tiles), slope(row)
