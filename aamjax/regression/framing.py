"""Where objects lie in their pictures, as evidence that their looks may not give."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.numerics import Tensor, inner, pytree
from aamjax.shape.procrustes import robust_mean

if TYPE_CHECKING:
    from jaxtyping import Float

_MOST_PULL = 0.7
_DEVIATIONS = 2.0  # A pull is used if it is so many of its standard errors.
_REACH = 3.0  # In typical distances of a fit from the usual places.


@pytree
class Framing:
    """In pictures that are framed alike, the frame tells one vertebra or segment from the next.

    Attributes:
        places: (points, 2): where each landmark usually lies, in fractions of its picture.
        pull: Along x and y, the share of the way to there that a fit is moved.
        reach: A fit that is further from there is in a picture of another kind. The pull fades
            out between this distance and one and a half times it.
    """

    places: Tensor
    pull: Tensor
    reach: Tensor


def framed(
    framing: Framing, shape: Float[Tensor, "points 2"], window: Float[Tensor, "2 3"]
) -> Float[Array, "points 2"]:
    """A shape, moved towards its usual place. ``window`` is as in `warp.Pyramid`."""
    (a, b), (c, d) = linear = window[:, :2]
    gaps = framing.places - inner(shape, linear) - window[:, 2]
    near = jnp.clip(3 - 2 * jnp.sqrt(jnp.mean(gaps**2, 0)) / framing.reach, 0, 1)
    inverse = jnp.array([[d, -b], [-c, a]]) / (a * d - b * c)
    return inner(gaps * framing.pull * jnp.min(jnp.where(framing.pull, near, 1)), inverse) + shape


def learn_framing(labels: np.ndarray, fits: np.ndarray) -> Framing | None:
    """From labels and their held-out fits, in fractions of their pictures; None if no help."""
    others = np.array([robust_mean(np.delete(labels, x, 0)) for x in range(len(labels))])
    gaps = others - fits
    gains, squares = np.mean(gaps * (labels - fits), 1), np.mean(gaps**2, 1) + 1e-12
    pull = gains.sum(0) / squares.sum(0)
    deviation = np.linalg.norm(gains - pull * squares, axis=0) / squares.sum(0)
    pull = np.where(pull > _DEVIATIONS * deviation, np.minimum(pull, _MOST_PULL), 0)
    if not pull.any():
        return None
    parts = robust_mean(labels), pull, _REACH * np.sqrt(squares.mean(0))
    return Framing(*(x.astype(np.float32) for x in parts))
