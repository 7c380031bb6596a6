"""The shape Hessian J'J, summed triangle by triangle.

A cell moves with only three anchors. So its structure tensor is summed onto the mesh's edges, at 18
multiply-adds a cell however many parameters there are, and only the edges meet the shape basis.
"""

import jax.numpy as jnp
from jax import Array

from aamjax.numerics import Tensor, contract, stack, stored, take
from aamjax.warp.triangles import RUN, Triangles


def shape_hessian(mesh: Triangles, near: Tensor, far: Tensor, tensor: Array) -> Array:
    """J'J from the structure tensor (xx, xy and yy for each cell).

    The edges' two ends move with the parameters by ``near``, (2 * edges, parameters), and ``far``,
    (2, parameters, edges).
    """
    runs = stored(stack([take(part, mesh.cells) for part in tensor]))
    sums = stored(sum(runs[:, None, slot] * mesh.products[:, slot] for slot in range(RUN)))
    edges = jnp.zeros((3, mesh.ends.shape[1])).at[:, mesh.edge_of]
    xx, xy, yy = stored(edges.add(jnp.reshape(sums, (3, -1)), mode="promise_in_bounds"))
    far_x, far_y = far
    pulled = jnp.concatenate([xx * far_x + xy * far_y, xy * far_x + yy * far_y], 1)
    half = stored(contract(stored(pulled), near))
    return half + half.T
