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
from aamjax.numerics import Tensor, function, pytree, real, static, stored
from aamjax.shape.procrustes import poses, size

if TYPE_CHECKING:
    from jaxtyping import Float, UInt8

SIZE_STEP, ANGLE_STEP = 0.18, np.pi / 10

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


def covers(locator: Locator, shapes: np.ndarray) -> np.ndarray:
    """Whether a template faces the same way as each shape, within a step of its angle."""
    own = np.asarray(locator.shapes)
    (turn, _, mirrored), (turns, _, ways) = (poses(own[0], x) for x in (shapes, own))
    return ((abs(np.angle(turn / turns.T)) < ANGLE_STEP) & (mirrored[:, None] == ways)).any(1)


def spectra_of(locator: Locator, side: int) -> Array:
    """The filters' conjugate Fourier transforms. They are so large that those pay."""
    padded = -(-len(grid_of(locator.feature, side)[1]) // 8) * 8
    return jnp.fft.rfft2(real(locator.filters), (padded, padded)).conj()


def candidates(
    locator: Locator,
    view: UInt8[Tensor, "1 side side"],
    reach: Float[Tensor, "2"],
    spectra: Tensor | None = None,
) -> tuple[Float[Array, " best"], Float[Array, "best points 2"]]:
    """The highest scores in a view, and their shapes in its pixels.

    A score is near 1 on the object, and near 0 elsewhere. Only windows whose middles lie within
    ``reach`` of the view's, along x and y, are considered. Many views can share the ``spectra``.
    """
    assert_shape("view", view, 1, side := view.shape[-1], side)
    spectra = spectra_of(locator, side) if spectra is None else spectra
    places, padded = grid_of(locator.feature, side)[1], (spectra.shape[2],) * 2
    y, x = (
        jnp.asarray(places[: 1 - n or None] + places[n - 1 :]) / 2
        for n in locator.filters.shape[2:]
    )
    products = jnp.fft.rfft2(cells_of(locator.feature, view), padded) * spectra
    responses = jnp.fft.irfft2(products.sum(1), padded)[:, : len(y), : len(x)]
    inside = (abs(y)[:, None] <= reach[1]) & (abs(x) <= reach[0])
    central = -1e-6 * (abs(y)[:, None] + abs(x))  # In a blank view, the middle wins.
    scores = (
        responses + locator.biases[:, None, None] + stored(jnp.where(inside, central, _NOWHERE))
    )
    best, index = lax.top_k(stored(scores).ravel(), min(_CANDIDATES, scores.size))
    template, row, column = jnp.unravel_index(index, scores.shape)
    middles = jnp.stack([x[column], y[row]], -1) + (side - 1) / 2
    return best, jnp.asarray(locator.shapes)[template] + middles[:, None]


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
