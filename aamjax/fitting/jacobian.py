"""J: how the features change with the shape's increment. It is formed only where it must be."""

import jax.numpy as jnp
from jax import Array

from aamjax.fitting.hessian import shape_hessian
from aamjax.fitting.problem import Gradients, Problem, descent_images, structure_tensor
from aamjax.numerics import Tensor, channel_sum, combination, inner, one_by_one, stack, stored
from aamjax.warp.warping import gradients


@one_by_one
def _gram(
    warp: Array, templates: list[Gradients], more: list[Tensor], weights: Array | None
) -> Array:
    images = jnp.concatenate(
        [*(descent_images(warp, x) for x in templates), *(jnp.negative(x) for x in more)]
    )
    if weights is not None:
        images *= jnp.tile(jnp.sqrt(weights), images.shape[1] // len(weights))
    images = stored(images)
    return inner(images, images)


class Jacobian:
    """For each template, n columns: its gradient times dW/dp. W holds the cells' ``weights``."""

    def __init__(
        self, problem: Problem, templates: tuple[Array, ...], weights: Array | None
    ) -> None:
        self._tables, self._frame, self._weights = problem.tables, problem.level.frame, weights
        self._warp = problem.tables.warp_jacobian
        self.gradients = [gradients(self._frame, x, problem.tables.interior) for x in templates]
        self.count = len(templates) * len(self._warp)

    def images(self) -> Array:
        """J', the steepest-descent images."""
        return jnp.concatenate([descent_images(self._warp, each) for each in self.gradients])

    def times(self, direction: Array) -> Array:
        """J d."""
        moves = (stored(combination(x, self._warp)) for x in direction.reshape(-1, len(self._warp)))
        pairs = zip(self.gradients, moves, strict=True)
        return channel_sum([(dx * x + dy * y).ravel() for (dx, dy), (x, y) in pairs])

    def transposed(self, error: Array) -> Array:
        """J'e, for e as (channels, cells)."""
        forces = (stored(stack([channel_sum(x * error) for x in each])) for each in self.gradients)
        flat = self._warp.reshape(len(self._warp), -1)
        return jnp.concatenate([inner(flat, force.ravel()) for force in forces])

    def hessian(self) -> Array:
        """J'WJ, triangle by triangle if the frame has triangles."""
        triangles, at_edges = self._frame.triangles, self._tables.edge_jacobian
        if triangles is None or at_edges is None or len(self.gradients) > 1:
            return self.dense_hessian()
        return shape_hessian(triangles, *at_edges, self._tensors()[0])

    def dense_hessian(self, *bases: Tensor) -> Array:
        """H = sum of SD' W SD, over J's images and the negated rows of any ``bases``."""
        return _gram(self._warp, self.gradients, list(bases), self._weights)

    def hessian_diagonal(self) -> Array:
        """The diagonal of J'WJ."""
        squared = self._tables.jacobian_squared.reshape(len(self._warp), -1)
        return jnp.concatenate([inner(squared, tensor.ravel()) for tensor in self._tensors()])

    def _tensors(self) -> list[Array]:
        tensors = map(structure_tensor, self.gradients)
        return [stored(x if self._weights is None else x * self._weights) for x in tensors]
