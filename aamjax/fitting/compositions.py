"""Compositions: whose gradient the steepest-descent images are made from.

Each is a function of the warped image's features and the model's. It returns the template whose
gradient moves the shape. Any further templates add unknowns that the step allows for, and that are
then forgotten.
"""

from collections.abc import Callable

from jax import Array

__all__ = ["asymmetric", "bidirectional", "forward", "inverse"]

Composition = Callable[[Array, Array], tuple[Array, ...]]


def inverse(image: Array, model: Array) -> tuple[Array, ...]:
    """W(p) <- W(p) o W(dp)^-1, with the model's gradient, of which much can be precomputed."""
    return (model,)


def forward(image: Array, model: Array) -> tuple[Array, ...]:
    """W(p) <- W(p) o W(dp), with the image's gradient."""
    return (image,)


def asymmetric(image: Array, model: Array) -> tuple[Array, ...]:
    """Half of one increment warps the image, and half of it the model."""
    return ((image + model) / 2,)


def bidirectional(image: Array, model: Array) -> tuple[Array, ...]:
    """W(p) <- W(p) o W(dp) o W(dq)^-1, with an increment for the image and one for the model.

    With d = dp - dq and u = dp + dq, J_i dp - J_m dq = (J_i + J_m) d / 2 + (J_i - J_m) u / 2, and
    to first order only d moves the shape.
    """
    return (image + model) / 2, (image - model) / 2
