"""Learning a `Locator` from labelled images, by one ridge regression."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jax import Array, lax, vmap

from aamjax.construction.plans import LocatorPlan
from aamjax.construction.population import Viewer
from aamjax.numerics import each_of
from aamjax.placement import Crop, affine, to_crop
from aamjax.regression.locator import ANGLE_STEP, SIZE_STEP, Locator, cells_of, grid_of
from aamjax.regression.regressors import ridges
from aamjax.samples import Batch, Samples, padded_batches
from aamjax.shape.procrustes import poses, robust_mean, to_complex, to_points

_DEVIATIONS = 2.5  # The search covers so many of the labels' deviations, either way.
_MOST_SIZE_STEPS = 5
_SIDE = 8  # Of a view that is learned from, in object sizes.
_RARE = 0.02
_MARGIN = 0.15  # Of the object's size, around it in a window.
_TOLERANCE = 0.12  # The deviation of the target's Gaussian, in object sizes.
_NEAR, _ELSEWHERE = 4, 16  # Windows in a view: a square of this side on the object, and others.
_BATCH = 32


def learn_locators(
    plan: LocatorPlan,
    mean: np.ndarray,
    rows: np.ndarray,
    shapes: np.ndarray,
    regions: np.ndarray,
    subsets: Sequence[np.ndarray],
    viewer: Viewer,
    rng: np.random.Generator,
) -> list[Locator]:
    """From the shapes of the viewer's ``rows``, which lie in these boxes or whole images.

    A window's target for each template falls off with the distance between the template's shape
    and the mean shape laid over the label. So one object teaches every template, turned this way
    and that, both what to answer to and what not to.

    There is a locator for each of the ``subsets``, masks of the rows. All search the same poses.
    """
    turn, centre, mirrored = poses(mean, shapes)
    turn, centre = turn[:, 0], centre[:, 0]
    # A few shapes that face the other way may be mistakes.
    counts = np.bincount(mirrored[np.unique(rows, return_index=True)[1]], minlength=2)
    fewest = min(max(2, _RARE * counts.sum()), counts.max())
    each = {x: _angles(turn[mirrored == x]) for x in (0, 1) if counts[x] >= fewest}
    shares = abs(turn) / np.hypot(*(regions[:, 2:] - regions[:, :2]).T)
    angles = np.concatenate(list(each.values()))
    ways = np.repeat(list(each), [len(x) for x in each.values()]).astype(bool)
    blank = _blank(plan, mean, angles, ways, _sizes(shares[np.isfinite(shares)]))
    view = Crop(side := round(_SIDE * plan.resolution), side, plan.resolution, 1)
    places, window = grid_of(plan.feature, side)[1], blank.filters
    spare = len(places) - np.array(window.shape[:1:-1]) + 1
    middle, templates = (view.width - 1) / 2, to_complex(blank.shapes)

    def batch(chosen: np.ndarray, count: int) -> Batch:
        noise, like = rng.standard_normal((3, _BATCH)), rng.integers(0, len(angles), _BATCH)
        angle = angles[like] + 0.6 * ANGLE_STEP * noise[0]
        deviation = np.where(noise[2] > 0.5, 1.5, 0.4)
        zoom = np.exp(noise[1] * deviation * SIZE_STEP)
        flip = ways[like] != mirrored[chosen]
        seen = view.resolution * zoom * np.exp(1j * angle)
        along_x = turn[chosen] / np.where(flip, seen.conj(), seen)
        shift = middle + rng.uniform(-0.5, 0.5, (2, _BATCH)) * (places[1] - places[0])
        transforms = affine(along_x, flip, to_complex(shift.T), centre[chosen])
        source = np.where(mirrored[chosen, None], to_complex(mean).conj(), to_complex(mean))
        truth = to_crop(transforms, to_points(turn[chosen, None] * source + centre[chosen, None]))

        square = np.indices((_NEAR, _NEAR)).reshape(2, -1).T + (spare - _NEAR + 1) // 2
        others = rng.integers(0, spare, (_BATCH, _ELSEWHERE, 2))
        corners = np.concatenate([np.tile(square.clip(0, spare - 1), (_BATCH, 1, 1)), others], 1)
        middles = to_complex(middle + (corners - (spare - 1) / 2) * (places[1] - places[0]))
        gaps = templates - to_complex(truth)[:, None]
        # The mean square of gaps + middles, without an array of every window's points.
        squares = abs(gaps.mean(-1)[:, None] + middles[..., None]) ** 2 + gaps.var(-1)[:, None]
        targets = np.exp(-squares / (2 * (_TOLERANCE * view.resolution) ** 2))
        inputs = each_of(_windows, blank, (viewer.cut(view, rows[chosen], transforms), corners))
        targets = targets.reshape(-1, len(templates)).astype(np.float32)
        real = np.repeat(np.arange(_BATCH) < count, corners.shape[1]).astype(np.float32)
        return inputs.reshape(len(targets), -1), targets, real

    def samples_of(some: np.ndarray) -> Samples:
        return Samples(lambda: (batch(*x) for x in padded_batches(views[some], _BATCH)))

    views = np.linspace(0, len(rows), plan.views, False, dtype=int)
    learned = jax.device_get(ridges(samples_of, np.array(subsets)[:, views], plan.ridge))
    return [replace(blank, filters=x.weights.reshape(window.shape), biases=x.bias) for x in learned]


def _angles(turns: np.ndarray) -> np.ndarray:
    """Steps about the labels' mean direction; or all round, if they cover most of the circle."""
    usual = np.mean(turns / abs(turns))
    reach = _DEVIATIONS * np.sqrt(-2 * np.log(np.clip(abs(usual), 1e-6, 1)))
    if reach > np.pi / 2:
        return np.arange(0, 2 * np.pi, ANGLE_STEP)
    steps = round(reach / ANGLE_STEP)
    return np.angle(usual) + ANGLE_STEP * np.arange(-steps, steps + 1)


def _sizes(shares: np.ndarray) -> np.ndarray:
    usual = robust_mean(logs := np.log(shares if len(shares) else [0.5]))
    reach = _DEVIATIONS * np.sqrt(robust_mean((logs - usual) ** 2) * 2)
    steps = int(np.clip(round(reach / SIZE_STEP), 1, _MOST_SIZE_STEPS))
    return np.exp(usual + SIZE_STEP * np.arange(-steps, steps + 1))


def _blank(
    plan: LocatorPlan, mean: np.ndarray, angles: np.ndarray, ways: np.ndarray, sizes: np.ndarray
) -> Locator:
    """A locator without its weights."""
    resolution, points = plan.resolution, to_complex(mean)
    turns = resolution * np.exp(1j * angles)[:, None]
    shapes = to_points(turns * np.where(ways[:, None], points.conj(), points))
    extent = 2 * (abs(shapes).max((0, 1)) + _MARGIN * resolution)
    channels, places = grid_of(plan.feature, 240)
    columns, rows = np.ceil(extent / (places[1] - places[0])).astype(int) + 1
    return Locator(
        shapes.astype(np.float32),
        np.zeros((len(shapes), channels, rows, columns), np.float32),
        np.zeros(len(shapes), np.float32),
        sizes.astype(np.float32),
        resolution,
        plan.feature,
    )


def _windows(locator: Locator, view: Array, corners: Array) -> Array:
    cells = cells_of(locator.feature, view)

    def window(corner: Array) -> Array:
        start = (0 * corner[0], corner[1], corner[0])
        return lax.dynamic_slice(cells, start, locator.filters.shape[1:])

    return vmap(window)(corners)
