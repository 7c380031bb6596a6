"""Where a shape that has no box belongs: on the edges of the aligned images."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.optimize import minimize

from aamjax.features import soft_gradients
from aamjax.shape.procrustes import to_complex, to_points

_SIZES = np.exp(np.arange(-1.2, 0.35, 0.03))
_BLUR = 0.02
_ENERGY = 0.5
_ELSEWHERE = 0.12


class Match(NamedTuple):
    """A placed shape, its score, and the best score of any place that is well away from it."""

    shape: np.ndarray
    score: float
    rival: float


def edge_field(image: Array) -> Array:
    """A feature. Of soft-normalised gradients g: the two parts of g squared, and |g|^2.

    The square has the direction of an edge, whichever side of it is the brighter.
    """
    x, y = soft_gradients(image)
    return jnp.stack([x * x - y * y, 2 * x * y, x * x + y * y])


def snapped(mean: np.ndarray, chosen: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """The similarity's offsets, in pixels, that best lay each landmark on its own patch's edges.

    ``fields`` is the mean `edge_field` around the ``chosen`` landmarks: (3, side, side, chosen).
    """
    maps = np.einsum("cyxp,pc->pyx", fields, _point_weights(mean)[chosen])
    maps = gaussian_filter(maps, (0, 1.2, 1.2), mode="nearest")
    points, middle = to_complex(mean), (len(maps[0]) - 1) / 2

    def offsets(change: np.ndarray) -> np.ndarray:
        return complex(*change[:2]) + complex(*change[2:]) * 2 * points

    def loss(change: np.ndarray) -> float:
        x, y = to_points(offsets(change)[chosen]).T + middle
        return -float(map_coordinates(maps, [range(len(x)), y, x], order=1, mode="nearest").sum())

    return offsets(_minimum(loss))


def support(mean: np.ndarray, chosen: np.ndarray, fields: np.ndarray) -> float:
    """By how many deviations the edges under the landmarks exceed those around them.

    It is near 0 for shapes of another object. Edges count in any direction, or along the
    landmarks' curves if that gives more. The arguments are as for `snapped`.
    """
    along = np.einsum("cyxp,pc->pyx", fields, _point_weights(mean)[chosen])
    maps = gaussian_filter([along, fields[2].transpose(2, 0, 1)], (0, 0, 1.5, 1.5), mode="nearest")
    maps -= maps.mean((2, 3), keepdims=True)
    middle = maps.shape[-1] // 2
    return float(np.max(maps[..., middle, middle].mean(1) / (maps.std((1, 2, 3)) + 1e-9)))


def match_edges(mean: np.ndarray, field: np.ndarray, tight: np.ndarray) -> Match:
    """The size and position at which a shape's points lie best along a picture's edges.

    Args:
        mean: (points, 2), centred, of size 1.
        field: The mean of `edge_field` over aligned pictures, with its channels last.
        tight: The shape as a tight box would place it. Places near that are preferred.
    """
    weights, usual = _point_weights(mean), float(np.ptp(tight, axis=0).mean())
    height, width = field.shape[:2]
    places = []
    for size in usual * _SIZES:
        maps = _contrast(field, size)
        offsets = np.rint((mean - mean.min(0)) * size).astype(int)
        columns, rows = (width, height) - offsets.max(0)
        if min(columns, rows) > 0:
            pairs = zip(offsets, weights, strict=True)
            scores = sum(
                (maps[y : y + rows, x : x + columns] @ w for (x, y), w in pairs), np.zeros(1)
            )
            centres = np.mgrid[:rows, :columns][::-1].reshape(2, -1).T - mean.min(0) * size
            away = ((centres - tight.mean(0)) ** 2).sum(1) / usual**2 + np.log(size / usual) ** 2
            places.append(np.c_[centres, np.full(len(away), size), scores.ravel() / (1 + away)])
    every = np.concatenate(places)
    x, y, size, score = every[every[:, 3].argmax()]
    across, down, growth = (every[:, :3] - [x, y, size]).T
    distances = np.hypot(np.hypot(across, down), 0.5 * growth)
    maps = _contrast(field, size)

    def placed(change: np.ndarray) -> np.ndarray:
        turn = size + complex(*change[2:]) * 2
        return to_points(to_complex(mean) * turn + complex(x + change[0], y + change[1]))

    def loss(change: np.ndarray) -> float:
        across, down = placed(change).T[:, None].astype(np.float32, order="C")
        return -float(np.sum(cv2.remap(maps, across, down, cv2.INTER_CUBIC)[0] * weights))

    rival = every[distances > _ELSEWHERE * size, 3].max(initial=0)
    return Match(placed(_minimum(loss)), score, rival)


def _minimum(loss: Callable[[np.ndarray], float]) -> np.ndarray:
    """Over four numbers, in pixels, from zero."""
    simplex = np.vstack([np.zeros(4), np.eye(4)])
    return minimize(loss, simplex[0], method="Nelder-Mead", options={"initial_simplex": simplex}).x


def _point_weights(mean: np.ndarray) -> np.ndarray:
    """What each point looks for: an edge along its curve, if it lies on one, and any contrast."""
    points = to_complex(mean)
    steps = np.diff(points)
    linked = abs(steps) < min(0.25, 2.5 * np.median(abs(steps)))
    doubled = np.where(linked, (steps / (abs(steps) + 1e-9)) ** 2, 0)
    along = (np.r_[0, doubled] + np.r_[doubled, 0]) / 2
    crowding = np.exp(-(abs(points[:, None] - points) ** 2) / (4 * _BLUR**2)).sum(1)
    wanted = np.stack([-along.real, -along.imag, np.full(len(points), _ENERGY)], 1)
    return (wanted / np.sqrt(crowding)[:, None]).astype(np.float32)


def _contrast(field: np.ndarray, size: float) -> np.ndarray:
    """Edges at the scale of a shape of this size, less their surroundings."""
    squares = np.ascontiguousarray(field, np.float32)
    near, far = (cv2.GaussianBlur(squares, (0, 0), k * max(_BLUR * size, 0.6)) for k in (1, 3))
    return near - far * np.array([0.5, 0.5, 1], np.float32)
