"""The shape Hessian J'J, summed triangle by triangle.

A cell moves with only three anchors. So its structure tensor is summed onto the mesh's edges, at 18
multiply-adds a cell however many parameters there are, and only the edges meet the shape basis.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.frame import Frame
from aamjax.numerics import Tensor, contract, pytree, stack, stored, take

_RUN = 12
_FIRST, _SECOND = np.triu_indices(3)


@pytree
class Mesh:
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


def group_cells(frame: Frame, used: np.ndarray) -> Mesh:
    """Sort the used cells by triangle. This runs on the host, outside `jit`."""
    tiles = frame.layout[-1]
    cells = np.flatnonzero(used)
    corners = np.reshape(frame.cells.corners, (3, -1))[:, cells // tiles] * tiles + cells % tiles
    weights = np.reshape(frame.cells.weights, (3, -1))[:, cells // tiles]
    anchors = int(corners.max()) + 1
    keys = np.ravel_multi_index(tuple(corners), (anchors,) * 3)
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    slot = rank % _RUN
    run = np.cumsum(slot == 0) - 1

    members = np.zeros((_RUN, run[-1] + 1), np.int32)
    members[slot, run] = cells[order]
    # The Hessian is M + M', which would count an anchor's edge to itself twice.
    pairs = weights[_FIRST] * weights[_SECOND] * np.where(_FIRST == _SECOND, 0.5, 1)[:, None]
    products = np.zeros((6, *members.shape), np.float32)
    products[:, slot, run] = pairs[:, order]

    low, high = np.sort(corners[:, order[slot == 0]][[_FIRST, _SECOND], :], axis=0)
    edges, edge_of = np.unique(low * anchors + high, return_inverse=True)
    ends = np.stack(np.divmod(edges, anchors))
    return Mesh(members, products, edge_of.ravel().astype(np.int32), ends.astype(np.int32))


def shape_hessian(mesh: Mesh, near: Tensor, far: Tensor, tensor: Array) -> Array:
    """J'J from the structure tensor (xx, xy and yy for each cell).

    The edges' two ends move with the parameters by ``near``, (2 * edges, parameters), and ``far``,
    (2, parameters, edges).
    """
    runs = stored(stack([take(part, mesh.cells) for part in tensor]))
    sums = stored(sum(runs[:, None, slot] * mesh.products[:, slot] for slot in range(_RUN)))
    edges = jnp.zeros((3, mesh.ends.shape[1])).at[:, mesh.edge_of]
    xx, xy, yy = stored(edges.add(jnp.reshape(sums, (3, -1)), mode="promise_in_bounds"))
    far_x, far_y = far
    pulled = jnp.concatenate([xx * far_x + xy * far_y, xy * far_x + yy * far_y], 1)
    half = stored(contract(stored(pulled), near))
    return half + half.T
