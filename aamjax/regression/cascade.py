"""A cascade of regressions on warped features (Antonakos and Zafeiriou, Sec. 2.2)."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from aamjax.numerics import Tensor, pytree, real, stored
from aamjax.regression.regressors import Regressor
from aamjax.shape.model import ShapeModel, add, decompose, synthesise
from aamjax.warp.frame import ReferenceFrame
from aamjax.warp.sampling import Image, build_pyramid
from aamjax.warp.warping import warped_features, where_visible

if TYPE_CHECKING:
    from jaxtyping import Float


@pytree
class Regressions:
    """Consecutive stages on one frame. Their ``regressors``' arrays are stacked, a row a stage.

    ``means`` are each stage's mean features, which stand in for patches outside the picture.
    """

    frame: ReferenceFrame
    shape_model: ShapeModel
    regressors: Regressor
    means: Tensor


class Regressed(NamedTuple):
    """A cascade's result, and the features that its last stage saw."""

    shape: Array
    features: Array


def advance(shape_model: ShapeModel, regressor: Regressor, features: Array, shape: Tensor) -> Array:
    """The shape after one stage, given its features."""
    return synthesise(
        shape_model, add(shape_model, decompose(shape_model, shape), regressor(features))
    )


def regress(
    cascade: Iterable[Regressions], image: Image, shape: Float[Tensor, "points 2"]
) -> Regressed:
    """Run a cascade on one image: p <- p + R_k a(p) + b_k for each stage k (Eq. 5)."""
    pyramid = build_pyramid(image)

    def stage(block: Regressions, last: Regressed, part: tuple) -> tuple[Regressed, None]:
        regressor, mean = part
        features = warped_features(block.frame, pyramid, last.shape)
        known = stored(where_visible(block.frame, pyramid, last.shape, features, mean))
        return Regressed(advance(block.shape_model, regressor, known, last.shape), features), None

    result = Regressed(real(jnp.asarray(shape)), jnp.zeros(0))
    for block in cascade:
        first = Regressed(result.shape, jnp.zeros(block.means.shape[-1]))
        result, _ = lax.scan(
            functools.partial(stage, block), first, (block.regressors, block.means)
        )
    return result
