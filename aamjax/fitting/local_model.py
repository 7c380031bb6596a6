"""A Constrained Local Model: the shape that best agrees with response maps and with its prior."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.numerics import Tensor, contract, inner, one_by_one, real, stored
from aamjax.regression.responses import ResponseMaps, cell_places, respond
from aamjax.shape.model import ShapeModel, decompose, perpendicular
from aamjax.warp.sampling import Image, build_pyramid

if TYPE_CHECKING:
    from jaxtyping import Float

_SWEEPS = 8
_DAMPING = 0.6
_FLOOR = 0.01  # The response that any place is granted.
_LEAST_PULL = 0.1  # Of a map on its landmark, relative to that of all the other landmarks.
_SHIFTS = np.array([[0, 0], [0.02, -0.02], [-0.02, 0.02]], np.float32)


class Located(NamedTuple):
    """A shape, and the mean response under its landmarks."""

    shape: Array
    score: Array


def fit_responses(
    maps: ResponseMaps, image: Image, shape: Float[Tensor, "points 2"], passes: int = len(_SHIFTS)
) -> Located:
    """Fit up to three views, each posed by the last result. Those after the first are averaged.

    Only the pose of ``shape`` is used, so a landmark may end anywhere in the view.
    """
    return averaged(fit_views(maps, image, shape, passes))


def averaged(views: Located) -> Located:
    """The one result of `fit_views`."""
    return jax.tree.map(lambda leaf: jnp.mean(leaf[min(len(leaf) - 1, 1) :], 0), views)


def fit_views(
    maps: ResponseMaps, image: Image, shape: Tensor, passes: int = len(_SHIFTS)
) -> Located:
    """Each of the views of `fit_responses`."""
    pyramid = build_pyramid(image)

    def again(last: Array, shift: Array) -> tuple[Array, Located]:
        found = _fit_view(maps, pyramid, last, shift)
        return found.shape, found

    return lax.scan(again, real(jnp.asarray(shape)), jnp.asarray(_SHIFTS[:passes], float))[1]


@one_by_one
def _fit_view(maps: ResponseMaps, image: Image, shape: Array, shift: Array) -> Located:
    rigid = ShapeModel(maps.mean, jnp.zeros((0, *maps.mean.shape)), jnp.zeros(0))
    turn, centre, _ = decompose(rigid, shape)
    linear = jnp.stack([turn, perpendicular(turn)])
    middle = centre + contract(shift, linear)
    responses = respond(maps, image, jnp.concatenate([linear, middle[None]]))
    offsets, score = _posterior(maps, responses)
    points = maps.mean + inner(maps.completion, offsets.ravel()).reshape(-1, 2)
    return Located(contract(points, linear) + middle, score)


def _posterior(maps: ResponseMaps, responses: Array) -> tuple[Array, Array]:
    """The chosen landmarks' mean offsets, by expectation propagation (Minka 2001).

    Each map is multiplied by what all the others say of its landmark, and stands in the next sweep
    as the Gaussian that has the same effect. A sharp peak then wins wherever it lies, and a ridge
    pulls only across itself.
    """
    count, usual = len(responses), jnp.asarray(maps.mean)[maps.chosen]
    places = cell_places(maps)
    blur = np.eye(2, dtype=np.float32) * (places[0, 1, 0] - places[0, 0, 0]) ** 2 / 4
    x, y = places.reshape(-1, 2).T
    powers, responses = np.stack([x, y, x * x, x * y, x * y, y * y]), responses.reshape(count, -1)
    evidence = stored(maps.sharpness * jnp.log(jnp.maximum(responses, 0) + _FLOOR))
    own = np.arange(count)

    def joint(pulls: Array, forces: Array) -> tuple[Array, Array]:
        precision = jnp.reshape(maps.precision, (count, 2, count, 2)).at[own, :, own].add(pulls)
        covariance = _swept(precision.reshape(2 * count, -1))
        means = inner(covariance, forces.ravel()).reshape(count, 2)
        return means, covariance.reshape(count, 2, count, 2)[own, :, own]

    def sweep(sites: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple]:
        means, spreads = joint(*sites)
        marginal = _inverse(spreads)
        spread = _inverse(marginal - sites[0])
        expected, cavity = (
            _times(spread, _times(marginal, means) - sites[1]),
            _inverse(spread + blur),
        )

        quadratic = jnp.concatenate(
            [_times(cavity, expected + usual), -cavity.reshape(-1, 4) / 2], 1
        )
        logits = stored(evidence + contract(quadratic, powers))
        weights = stored(jnp.exp(jnp.maximum(logits - jnp.max(logits, 1, keepdims=True), -40)))
        total = jnp.sum(weights, 1, keepdims=True)
        moments = inner(weights, powers) / total
        mean = moments[:, :2]
        tilted = moments[:, 2:].reshape(-1, 2, 2) - mean[:, :, None] * mean[:, None] + blur / 4

        pull = _at_least(_inverse(tilted) - cavity, _LEAST_PULL * _eigenvalues(cavity)[0])
        new = pull, _times(pull + cavity, mean - usual) - _times(cavity, expected)
        score = jnp.mean(jnp.sum(weights * responses, 1, keepdims=True) / total)
        return jax.tree.map(lambda a, b: a + _DAMPING * (b - a), sites, new), (means, score)

    start = jnp.zeros((count, 2, 2)), jnp.zeros((count, 2))
    means, scores = lax.scan(sweep, start, length=_SWEEPS + 1)[1]
    sound = jnp.isfinite(means[-1]).all() & jnp.isfinite(scores[-1])
    return jnp.where(sound, means[-1], 0), jnp.where(sound, scores[-1], 0)


def _swept(matrix: Array) -> Array:
    """A positive matrix's inverse, by the sweep operator. LAPACK's idle threads cost far more."""
    scale, identity = lax.rsqrt(jnp.diagonal(matrix)), jnp.eye(len(matrix))

    def factors(rest: Array, index: Array | int) -> tuple[Array, Array, Array]:
        """Carried, so that XLA does not compute them again for every entry."""
        row = rest[index] - identity[index]
        return rest, row, row / rest[index, index]

    def step(last: tuple[Array, Array, Array], index: Array) -> tuple[tuple, None]:
        return factors(last[0] - jnp.outer(*last[1:]), index), None

    following = jnp.roll(jnp.arange(len(matrix)), -1)
    swept = lax.scan(step, factors(matrix * scale * scale[:, None], 0), following)[0][0]
    return (2 * identity - swept) * scale * scale[:, None]


def _times(matrices: Array, vectors: Array) -> Array:
    return jnp.sum(matrices * vectors[:, None], -1)


def _inverse(matrices: Array) -> Array:
    """Of symmetric 2 x 2 matrices, for which LAPACK is far too slow."""
    xx, xy, yy = matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1]
    return (jnp.stack([yy, -xy, -xy, xx], 1) / (xx * yy - xy * xy)[:, None]).reshape(-1, 2, 2)


def _eigenvalues(matrices: Array) -> tuple[Array, Array]:
    xx, xy, yy = matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1]
    radius = jnp.sqrt((xx - yy) ** 2 / 4 + xy**2 + 1e-6)
    return (xx + yy) / 2 - radius, (xx + yy) / 2 + radius


def _at_least(matrices: Array, floor: Array) -> Array:
    """With their eigenvalues raised to a floor."""
    low, high = (x[:, None, None] for x in _eigenvalues(matrices))
    lower, higher = (jnp.maximum(x, floor[:, None, None]) for x in (low, high))
    slope = (higher - lower) / jnp.maximum(high - low, 1e-3)
    return lower * np.eye(2, dtype=np.float32) + slope * (matrices - low * np.eye(2, dtype="f"))
