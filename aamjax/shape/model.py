"""The point distribution model: s = a (mean + modes q) + t.

``a`` is a scale and rotation, held as the pair (scale cos, scale sin). The mean is centred, and its
width and height average 1, so lengths in the model are fractions of the object's size.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.checks import assert_shape
from aamjax.numerics import Tensor, contract, inner, pytree, static

if TYPE_CHECKING:
    from jaxtyping import Float

SIMILARITY = 4
"""An increment starts with this many similarity parameters: x, y, scale and rotation."""


@pytree
class ShapeModel:
    """Mean (points, 2), orthonormal modes (modes, points, 2), and the variances of their weights.

    The modes are orthogonal to the mean's similarity transforms. A mode of zeros is switched off.

    With ``linear_size`` it is the linear model of Antonakos and Zafeiriou, s = mean + U p with
    4 + N vectors in U: modes and increments keep that size in pixels, and do not turn with ``a``.
    """

    mean: Tensor
    modes: Tensor
    variances: Tensor
    linear_size: float | None = static(default=None)

    @property
    def parameter_count(self) -> int:
        """The length of an increment (Mercier's n)."""
        return SIMILARITY + len(self.modes)

    def truncated(self, count: int, padded: int = 0) -> ShapeModel:
        """The first ``count`` modes. Padding with zeros lets several counts share one program."""
        kept = max(count, padded)
        used = (np.arange(len(self.modes)) < count)[:kept, None, None]
        return replace(self, modes=self.modes[:kept] * used, variances=self.variances[:kept])


class Parameters(NamedTuple):
    """A shape in the model's terms: a as (scale cos, scale sin), t, and the modes' weights q."""

    scale_rotation: Array
    centre: Array
    weights: Array


def perpendicular(points: Tensor) -> Array:
    """Points turned by a right angle."""
    return jnp.flip(points, -1) * np.array([-1, 1], np.float32)


def turned(points: Tensor, turn: Tensor) -> Array:
    """Points scaled and rotated about the origin: a complex product."""
    return turn[0] * points + turn[1] * perpendicular(points)


def unturned(points: Tensor, turn: Tensor) -> Array:
    """The inverse of `turned`."""
    return (turn[0] * points - turn[1] * perpendicular(points)) / (turn[0] ** 2 + turn[1] ** 2)


def basis(model: ShapeModel) -> Array:
    """How the mean's points move with each parameter of an increment: (parameters, points, 2)."""
    shifts = jnp.broadcast_to(np.eye(2, dtype=np.float32)[:, None], (2, *model.mean.shape))
    return jnp.concatenate(
        [shifts, jnp.stack([model.mean, perpendicular(model.mean)]), model.modes]
    )


def decompose(model: ShapeModel, shape: Float[Tensor, "points 2"]) -> Parameters:
    """The parameters of a shape, by projection: q = U'((s - t) / a). The remainder is dropped."""
    assert_shape("shape", shape, *model.mean.shape)
    centre = jnp.mean(shape, 0)
    centred = shape - centre
    axes = jnp.stack([model.mean, perpendicular(model.mean)]).reshape(2, -1)
    turn = inner(centred.ravel(), axes) / jnp.sum(model.mean**2)
    deformation = unturned(centred, _unit(model, turn))
    return Parameters(turn, centre, inner(deformation.ravel(), _flat_modes(model)))


def synthesise(model: ShapeModel, parameters: Parameters) -> Float[Array, "points 2"]:
    """The shape that has these parameters: s = a (mean + U q) + t."""
    turn, centre, weights = parameters
    assert_shape("parameters.weights", weights, len(model.modes))
    deformation = _deformation(model, weights)
    if model.linear_size is None:
        return turned(model.mean + deformation, turn) + centre
    return turned(model.mean, turn) + model.linear_size * deformation + centre


def add(model: ShapeModel, parameters: Parameters, increment: Tensor) -> Parameters:
    """The parameters after an increment, which turns and scales as the modes do.

    In the linear model, that is the plain sum of Eq. 5.
    """
    turn, centre, weights = parameters
    unit = _unit(model, turn)
    return Parameters(
        turn + turned(increment[2:SIMILARITY], unit),
        centre + turned(increment[:2], unit),
        weights + increment[SIMILARITY:],
    )


def difference(model: ShapeModel, start: Parameters, end: Parameters) -> Array:
    """The increment for which ``add(model, start, increment)`` is ``end``."""
    unit = _unit(model, start.scale_rotation)
    return jnp.concatenate(
        [
            unturned(end.centre - start.centre, unit),
            unturned(end.scale_rotation - start.scale_rotation, unit),
            end.weights - start.weights,
        ]
    )


def compose(
    model: ShapeModel, parameters: Parameters, increment: Float[Tensor, " 4+modes"]
) -> Parameters:
    """W(x; p) after W(x; increment), for an increment that is given in the reference frame.

    The similarities compose exactly, and the modes add, which is right to first order.
    """
    assert_shape("increment", increment, model.parameter_count)
    if model.linear_size is not None:
        turn = parameters.scale_rotation / model.linear_size
        similarity = turned(increment[:SIMILARITY].reshape(2, 2), turn).ravel()
        deformation = turned(_deformation(model, increment[SIMILARITY:]), turn).ravel()
        increment = jnp.concatenate([similarity, inner(deformation, _flat_modes(model))])
    return add(model, parameters, increment)


def _unit(model: ShapeModel, turn: Array) -> Array:
    return turn if model.linear_size is None else jnp.array([model.linear_size, 0.0])


def _deformation(model: ShapeModel, weights: Tensor) -> Array:
    return contract(weights, _flat_modes(model)).reshape(model.mean.shape)


def _flat_modes(model: ShapeModel) -> Tensor:
    return model.modes.reshape(len(model.modes), model.mean.size)
