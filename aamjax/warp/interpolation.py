"""Warps: how each point of a tile is a mixture of its anchors. NumPy, once for each frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
lazy from scipy.interpolate import RBFInterpolator
lazy from scipy.spatial import Delaunay

from aamjax.numerics import Tensor, pytree

if TYPE_CHECKING:
    from jaxtyping import Float


@pytree
class Grid:
    """For each point of a tile, its triangle's anchors and their weights: (3, height, width).

    Without ``corners``, there is a weight for every anchor: (anchors, height, width).
    """

    corners: Tensor | None
    weights: Tensor


Warp = Callable[[np.ndarray, np.ndarray], "Grid | np.ndarray"]
"""From the mean's anchors (anchors, 2) and points (height, width, 2), to the anchors' weights."""


def piecewise_affine(
    anchors: Float[np.ndarray, "anchors 2"], points: Float[np.ndarray, "height width 2"]
) -> Grid:
    """W(x; p) = sum of b_k(x) v_k(p): barycentric weights in the anchors' Delaunay triangles."""
    triangles = Delaunay(anchors)
    found = triangles.find_simplex(points, tol=1e-9)
    affine = triangles.transform[found]
    first = np.einsum("hwij,hwj->ihw", affine[..., :2, :], points - affine[..., 2, :])
    return Grid(
        np.moveaxis(triangles.simplices[found], -1, 0).astype(np.int32),
        np.concatenate([first, 1 - first.sum(0, keepdims=True)]).astype(np.float32),
    )


def thin_plate_spline(
    anchors: Float[np.ndarray, "anchors 2"], points: Float[np.ndarray, "height width 2"]
) -> Float[np.ndarray, "height width anchors"]:
    """Bookstein's warp, with the kernel r^2 log r. It is smooth, and slower than triangles."""
    # A little smoothing allows for landmarks that coincide, as closed lips do.
    spline = RBFInterpolator(anchors, np.eye(len(anchors)), smoothing=1e-6)
    return spline(points.reshape(-1, 2)).reshape(*points.shape[:2], -1)
