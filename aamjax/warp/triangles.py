"""A frame's cells, sorted by triangle, so that the Hessian can be summed onto the mesh's edges."""

from typing import Any

import numpy as np

from aamjax.numerics import Tensor, pytree
from aamjax.warp.interpolation import Grid

RUN = 12
_FIRST, _SECOND = np.triu_indices(3)


@pytree
class Triangles:
    """The cells of each triangle, cut into runs of one length.

    Attributes:
        cells: (length, runs): indices of cells.
        products: (6, length, runs): products of pairs of barycentric weights; 0 for padding.
        edge_of: (6 * runs,): the edge that each pair of corners forms.
        ends: (2, edges): the anchors that each edge joins. An anchor has an edge to itself too.
    """

    cells: Tensor
    products: Tensor
    edge_of: Tensor
    ends: Tensor


def interior(mask: Tensor, tiles: int) -> Any:
    """1 at each cell whose four neighbours are in the mask, as one vector."""
    xp = mask.__array_namespace__()
    mask = xp.pad(mask, 1)
    inside = mask[1:-1, 1:-1] * mask[:-2, 1:-1] * mask[2:, 1:-1] * mask[1:-1, :-2] * mask[1:-1, 2:]
    return xp.repeat(inside.ravel(), tiles)


def group_cells(grid: Grid, mask: np.ndarray, tiles: int) -> Triangles | None:
    """Sort the `interior` cells by triangle, if the warp has triangles. NumPy."""
    cells = np.flatnonzero(interior(mask, tiles))
    if grid.corners is None or not len(cells):
        return None
    corners = np.reshape(grid.corners, (3, -1))[:, cells // tiles] * tiles + cells % tiles
    weights = np.reshape(grid.weights, (3, -1))[:, cells // tiles]
    anchors = int(corners.max()) + 1
    keys = np.ravel_multi_index(tuple(corners), (anchors,) * 3)
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    slot = rank % RUN
    run = np.cumsum(slot == 0) - 1

    members = np.zeros((RUN, run[-1] + 1), np.int32)
    members[slot, run] = cells[order]
    # The Hessian is M + M', which would count an anchor's edge to itself twice.
    pairs = weights[_FIRST] * weights[_SECOND] * np.where(_FIRST == _SECOND, 0.5, 1)[:, None]
    products = np.zeros((6, *members.shape), np.float32)
    products[:, slot, run] = pairs[:, order]

    low, high = np.sort(corners[:, order[slot == 0]][[_FIRST, _SECOND], :], axis=0)
    edges, edge_of = np.unique(low * anchors + high, return_inverse=True)
    ends = np.stack(np.divmod(edges, anchors))
    return Triangles(members, products, edge_of.ravel().astype(np.int32), ends.astype(np.int32))
