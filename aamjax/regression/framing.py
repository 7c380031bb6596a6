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

_PULLS = np.linspace(0, 0.7, 15)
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
    """From labels and their held-out fits, in fractions of their pictures; None if no help.

    The pull has the least absolute error. Squares would leave it to one lost fit, or one picture
    that is framed otherwise.
    """
    others = np.array([robust_mean(np.delete(labels, x, 0)) for x in range(len(labels))])
    gaps = others - fits
    pull = _PULLS[np.argmin([abs(fits + x * gaps - labels).mean((0, 1)) for x in _PULLS], 0)]
    if not pull.any():
        return None
    parts = robust_mean(labels), pull, _REACH * np.sqrt(np.mean(gaps**2, (0, 1)) + 1e-12)
    return Framing(*(x.astype(np.float32) for x in parts))
