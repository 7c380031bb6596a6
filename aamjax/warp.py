"""The piecewise-affine warp, from an image to a frame, and its derivatives."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.frame import Frame, Grid
from aamjax.numerics import Tensor, in_turn, inner, stored, take
from aamjax.pyramid import Pyramid, sample


def anchors(frame: Frame, shape: Tensor) -> Array:
    """Where a shape puts the frame's anchors: (2, anchors, tiles)."""
    flat = frame.anchor_map.reshape(-1, shape.size)
    return inner(flat, shape.ravel()).reshape(frame.anchor_map.shape[:3])


def positions(grid: Grid, anchors: Array) -> Array:
    """W(x; p): x and y of every point of a grid, (2, height, width, tiles)."""
    if anchors.shape[1] == 3:  # One triangle: no point needs to look its corners up.
        corners = [anchors[:, grid.corners[corner, 0, 0], None, None] for corner in range(3)]
    else:
        corners = [take(anchors, grid.corners[corner], 1) for corner in range(3)]
    first, second, third = (grid.weights[k][..., None] * corners[k] for k in range(3))
    return first + second + third


def warp(frame: Frame, pyramid: Pyramid, shape: Tensor) -> Array:
    """The image under a shape, in the frame: (channels, height, width, tiles)."""
    in_octave = stored((anchors(frame, shape) + 0.5) / 2**frame.octave - 0.5)
    x, y = stored(positions(frame.pixels, in_octave))
    return stored(sample(pyramid.octaves[frame.octave], x, y))


@in_turn
def appearance(frame: Frame, pyramid: Pyramid, shape: Tensor) -> Array:
    """a(p): features of the warped image, zero outside the mask, as one vector."""
    cells = frame.feature(warp(frame, pyramid, shape))
    return stored(stored(cells * frame.mask[..., None]).ravel())


def where_visible(
    frame: Frame, pyramid: Pyramid, shape: Tensor, seen: Array, unseen: Tensor | float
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


def interior(frame: Frame) -> np.ndarray:
    """1 at each cell whose four neighbours are in the mask, as one vector. Not for `jit`."""
    mask = np.pad(frame.mask, 1)
    inside = mask[1:-1, 1:-1] * mask[:-2, 1:-1] * mask[2:, 1:-1] * mask[1:-1, :-2] * mask[1:-1, 2:]
    return np.repeat(inside, frame.layout[-1])


def gradients(frame: Frame, appearance: Array, interior: Tensor) -> tuple[Array, Array]:
    """An appearance's slopes along x and y, per unit of object size: each (channels, cells).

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
