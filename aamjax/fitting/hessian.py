"""The shape Hessian J'J, summed triangle by triangle.

A cell moves with only three anchors. So its structure tensor is summed onto the mesh's edges, at 18
multiply-adds a cell however many parameters there are, and only the edges meet the shape basis.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.frame import Frame
from aamjax.numerics import Tensor, contract, pytree, stored, take

_RUN = 32
_FIRST, _SECOND = np.triu_indices(3)


@pytree
class Mesh:
    """The cells of each triangle, cut into runs of one length.

    Attributes:
        cells: (runs, length): indices of cells.
        products: (runs, length, 6): products of pairs of barycentric weights; 0 for padding.
        edge_of: (runs * 6,): the edge that each pair of corners forms.
        ends: (2, edges): the anchors that each edge joins. An anchor has an edge to itself too.
    """

    cells: Tensor
    products: Tensor
    edge_of: Tensor
    ends: Tensor


def group_cells(frame: Frame) -> Mesh:
    """Sort a frame's cells by triangle. This runs on the host, outside `jit`."""
    tiles = frame.layout[-1]
    cells = np.flatnonzero(np.repeat(np.ravel(frame.mask), tiles))
    corners = np.reshape(frame.cells.corners, (3, -1))[:, cells // tiles] * tiles + cells % tiles
    weights = np.reshape(frame.cells.weights, (3, -1))[:, cells // tiles]
    anchors = int(corners.max()) + 1
    keys = np.ravel_multi_index(tuple(corners), (anchors,) * 3)
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    slot = rank % _RUN
    run = np.cumsum(slot == 0) - 1

    members = np.zeros((run[-1] + 1, _RUN), np.int32)
    members[run, slot] = cells[order]
    # The Hessian is M + M', which would count an anchor's edge to itself twice.
    pairs = weights[_FIRST] * weights[_SECOND] * np.where(_FIRST == _SECOND, 0.5, 1)[:, None]
    products = np.zeros((*members.shape, 6), np.float32)
    products[run, slot] = pairs.T[order]

    triangles = np.sort(corners[:, order[slot == 0]].T[:, [_FIRST, _SECOND]], axis=1)
    edges, edge_of = np.unique(triangles[:, 0] * anchors + triangles[:, 1], return_inverse=True)
    ends = np.stack(np.divmod(edges, anchors))
    return Mesh(members, products, edge_of.ravel().astype(np.int32), ends.astype(np.int32))


def shape_hessian(mesh: Mesh, end_motion: Tensor, tensor: Array) -> Array:
    """J'J from the structure tensor (xx, xy and yy for each cell).

    ``end_motion``, (2 ends, 2 axes, edges, parameters), is how the edges' anchors move.
    """
    runs = stored(take(tensor, mesh.cells, 1))
    sums = jnp.einsum("trs,rsk->trk", runs, mesh.products, precision=lax.Precision.HIGHEST)
    edges = jnp.zeros((3, mesh.ends.shape[1])).at[:, mesh.edge_of]
    xx, xy, yy = edges.add(stored(sums).reshape(3, -1), mode="promise_in_bounds")[..., None]
    (near, (far_x, far_y)), count = end_motion, end_motion.shape[-1]
    pulled = stored(jnp.stack([xx * far_x + xy * far_y, xy * far_x + yy * far_y]))
    half = stored(contract(pulled.reshape(-1, count), near.reshape(-1, count), (0, 0)))
    return half + half.T
