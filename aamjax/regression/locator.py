"""The global step: linear templates, slid over a whole image at several sizes."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.checks import assert_shape
from aamjax.features import Feature
from aamjax.numerics import Tensor, function, pytree, real, static
from aamjax.shape.procrustes import size

if TYPE_CHECKING:
    from jaxtyping import Float, UInt8

SIZE_STEP = 0.18

_SMALLEST, _ANY_BOXES, _OTHER_BOXES = 0.08, (0.45, 1.3), (0.6, 1.45)
_CANDIDATES = 48
_NOWHERE = -1e9
_SAME_OBJECT = 0.3  # Candidates within this share of the best one's size are averaged with it.
_RIVAL = 0.7  # They count by how far their score exceeds this share of the best.


@pytree
class Locator:
    """A template for each way that the object may be turned, and the sizes to look for.

    Attributes:
        shapes: (templates, points, 2): the mean shape that each one answers to, in a view's pixels,
            about the middle of its window.
        filters: (templates, channels, rows, columns): their weights on the feature's cells.
        biases: (templates,).
        sizes: The object's sizes, as shares of the diagonals of the boxes or images that it saw.
        resolution: The object's size in a view, in pixels.
        feature: The function from a grey view to cells.
    """

    shapes: Tensor
    filters: Tensor
    biases: Tensor
    sizes: Tensor
    resolution: float = static()
    feature: Feature = function()


def cells_of(feature: Feature, view: UInt8[Tensor, "1 side side"]) -> Array:
    """A view's features, (channels, rows, columns)."""
    return feature(view[..., None].astype(float) / 255)[..., 0]


@functools.lru_cache(64)
def grid_of(feature: Feature, side: int) -> tuple[int, np.ndarray]:
    """A feature's channels, and where its cells lie along a view's side, from the middle."""
    small, large = (
        jax.eval_shape(lambda x: cells_of(feature, x), jax.ShapeDtypeStruct((1, x, x), np.uint8))
        for x in (side, side + 240)
    )
    channels, count, _ = small.shape
    return channels, (np.arange(count) - (count - 1) / 2) * 240 / (large.shape[1] - count)


def extent_of(locator: Locator) -> float:
    """The side of a view in which one window fits."""
    places = grid_of(locator.feature, 240)[1]
    return float(240 - (len(places) - max(locator.filters.shape[2:])) * (places[1] - places[0]))


def sizes_for(locator: Locator, saw_boxes: bool, boxes: bool) -> np.ndarray:
    """The sizes to look for in ``boxes`` or else in whole images, as shares of their diagonals."""
    seen = np.asarray(locator.sizes, float)
    if not (boxes or saw_boxes):
        return seen
    filling = locator.resolution / np.hypot(*np.ptp(locator.shapes, axis=1).T).mean()
    if not boxes:
        low, high = _SMALLEST * filling, filling
    elif saw_boxes:  # Another detector's boxes may be looser or tighter than those.
        low, high = np.median(seen) * np.array(_OTHER_BOXES)
    else:
        low, high = filling * np.array(_ANY_BOXES)
    return np.geomspace(low, high, round(np.log(high / low) / SIZE_STEP) + 1)


def candidates(
    locator: Locator, view: UInt8[Tensor, "1 side side"], reach: Float[Tensor, "2"]
) -> tuple[Float[Array, " best"], Float[Array, "best points 2"]]:
    """The highest scores in a view, and their shapes in its pixels.

    A score is near 1 on the object, and near 0 elsewhere. Only windows whose middles lie within
    ``reach`` of the view's, along x and y, are considered.
    """
    assert_shape("view", view, 1, side := view.shape[-1], side)
    filters, cells = real(jnp.asarray(locator.filters)), cells_of(locator.feature, view)
    scores = _correlated(cells, filters) + locator.biases[:, None, None]
    places = grid_of(locator.feature, side)[1]
    y, x = (jnp.asarray(places[: 1 - n or None] + places[n - 1 :]) / 2 for n in filters.shape[2:])
    inside = (abs(y)[:, None] <= reach[1]) & (abs(x) <= reach[0])
    scores -= 1e-6 * (abs(y)[:, None] + abs(x))  # In a blank view, the middle wins.
    best, index = lax.top_k(
        jnp.where(inside, scores, _NOWHERE).ravel(), min(_CANDIDATES, scores.size)
    )
    template, row, column = jnp.unravel_index(index, scores.shape)
    middles = jnp.stack([x[column], y[row]], -1) + (side - 1) / 2
    return best, jnp.asarray(locator.shapes)[template] + middles[:, None]


def _correlated(cells: Array, filters: Array) -> Array:
    """Each filter's response at every window. They are so large that Fourier transforms pay."""
    rows, columns = np.subtract(cells.shape[1:], filters.shape[2:]) + 1
    padded = (-(-cells.shape[1] // 8) * 8,) * 2
    products = jnp.fft.rfft2(cells, padded) * jnp.fft.rfft2(filters, padded).conj()
    return jnp.fft.irfft2(products.sum(1), padded)[:, :rows, :columns]


def hypotheses(scores: np.ndarray, shapes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The best distinct candidates, each moved between the grid's steps by its neighbours."""
    kept = np.argsort(-scores, kind="stable")[: 4 * _CANDIDATES]
    scores, shapes, tops, found = scores[kept], shapes[kept], [], []
    for _ in range(count):
        best = scores.argmax()
        distances = np.linalg.norm(shapes - shapes[best], axis=-1).mean(1)
        near = distances < _SAME_OBJECT * size(shapes[best])
        weights = near * np.maximum(scores - _RIVAL * abs(scores[best]), 0)
        tops.append(scores[best])
        found.append(np.average(shapes, 0, weights) if weights.any() else shapes[best])
        scores = np.where(near, _NOWHERE, scores)
    return np.array(tops), np.array(found)
