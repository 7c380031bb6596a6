"""Learning `ResponseMaps` from altered views of some objects, in closed form."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import jax
import numpy as np
import scipy.linalg
from jax import Array

from aamjax.construction.plans import ResponsePlan
from aamjax.construction.population import Population
from aamjax.numerics import concatenated, one_by_one, take
from aamjax.placement import Crop
from aamjax.regression.locator import grid_of
from aamjax.regression.regressors import Linear, ridges
from aamjax.regression.responses import (
    ResponseMaps,
    cell_places,
    descriptors,
    expanded,
    with_places,
)
from aamjax.samples import Batch, Samples, padded_batches
from aamjax.shape.model import ShapeModel
from aamjax.shape.procrustes import poses, to_complex, to_points, well_spread
from aamjax.warp.sampling import Pyramid, octave_for

_MARGIN = 0.3  # Of the object's size, around the mean shape in a view.
_SHIFT, _SCALE, _TURN, _SHEAR = 0.05, 0.07, 0.12, 0.06
_TARGET = 0.038  # The deviation of a landmark's Gaussian, in object sizes.
_BLOCKS = 80  # Learned from in each view: those at landmarks are the likeliest.
_BACKGROUND = 0.1
_WHITENING = 0.1
_BATCH = 2048
_SMOOTH_SHARE, _OWN_SHARE, _REACH, _POSE, _LEAST = 0.7, 0.15, 0.4, 0.1, 0.004

_expanded = jax.jit(lambda centres, x, places: expanded(centres, with_places(x, places)))


def learn_responses(
    population: Population,
    plan: ResponsePlan,
    shapes: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> ResponseMaps:
    """From the objects that have weight.

    Found shapes never take the labels' views or centres. They add views, and as many centres.
    """
    return responses_of(population, plan, shapes, weights, [weights > 0], rng)[0]


def responses_of(
    population: Population,
    plan: ResponsePlan,
    shapes: np.ndarray,
    weights: np.ndarray,
    subsets: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> list[ResponseMaps]:
    """`learn_responses` from each of some masks of the objects, for the cost of one.

    They share the views, the reduction, the centres and the prior.
    """
    blank = with_prior(_blank(plan, population), plan, population.shape_model)
    cells = cell_places(blank)
    shares = population.weights_both_ways(weights, plan.views // 2)
    labelled = np.resize(population.labelled, len(shares))
    kinds = (shares * labelled, plan.views), (shares * ~labelled, plan.found_views)
    groups = [_seen(population, blank, shapes, x, views, rng) for x, views in kinds if x.any()]
    found, blocks, points, objects = concatenated(groups)
    found = found.reshape(blocks.size, -1)
    reduction = _reduction(found, plan.components, blank.tokens)
    reduced = found @ reduction.weights.T + reduction.bias
    corners = cells.reshape(len(cells) // 2, 2, -1, 2, 2).swapaxes(1, 2).reshape(-1, 4, 2)
    corners, points = corners[blocks.ravel()], np.repeat(points, blocks.shape[1], 0)
    places = corners.mean(1)

    chances = _nearness(places[:, None], points).max((1, 2)).astype(float) + 0.03
    count = plan.centres * len(groups)
    picked = rng.choice(len(places), count, count > len(places), chances / chances.sum())
    centres = np.asarray(with_places(reduced[picked], places[picked]))
    centres = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-6)

    def batches(some: np.ndarray) -> Iterator[Batch]:
        for rows, count in padded_batches(some, _BATCH):
            targets = _nearness(corners[rows], points[rows]).reshape(_BATCH, -1)
            real = np.float32(np.arange(_BATCH) < count)
            yield _expanded(centres, reduced[rows], places[rows]), targets, real

    masks = np.array(subsets)[:, np.repeat(objects % len(population), blocks.shape[1])]
    outputs = ridges(lambda some: Samples(lambda: batches(some)), masks, plan.ridge)
    learned = replace(blank, reduction=reduction, centres=centres)
    return [replace(learned, output=x) for x in jax.device_get(outputs)]


def with_prior(maps: ResponseMaps, plan: ResponsePlan, model: ShapeModel) -> ResponseMaps:
    """With the prior of another shape model, or another slack, sharpness or gains."""
    precision, completion = _prior(model, np.asarray(maps.chosen), plan.slack)
    modes = np.reshape(model.modes, (-1, model.mean.size))[: len(plan.gains)]
    completion += modes.T * (np.array(plan.gains[: len(modes)]) - 1) @ modes @ completion
    return replace(
        maps,
        precision=precision.astype(np.float32),
        completion=completion.astype(np.float32),
        sharpness=np.array(plan.sharpness, np.float32),
    )


def _blank(plan: ResponsePlan, population: Population) -> ResponseMaps:
    """Maps without their regression and their prior."""
    mean = np.asarray(population.shape_model.mean)
    chosen = well_spread(mean, plan.landmarks)
    width, height = 8 * np.ceil(2 * (abs(mean).max(0) + _MARGIN) * plan.resolution / 8).astype(int)
    places = grid_of(plan.feature, 240)[1]
    block = round(2 * (places[1] - places[0]))
    border = 240 - len(places) * block // 2
    width, height = (int(side // block * block + border) for side in (width, height))
    nothing = Linear(np.zeros((0, 0), np.float32), np.zeros(0, np.float32))
    return ResponseMaps(
        mean,
        chosen.astype(np.int32),
        nothing,
        nothing.weights,
        nothing,
        nothing.weights,
        nothing.weights,
        nothing.bias,
        Crop(height, width, plan.resolution, 1),
        octave_for(population.crop.resolution, plan.resolution),
        plan.feature,
        population.crops.tokens,
    )


def _prior(model: ShapeModel, chosen: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """The examples' covariance, and more: the more a landmark moves, the more it may move alone."""
    mean = to_complex(np.asarray(model.mean, float))
    modes = np.asarray(model.modes, float) * np.sqrt(slack * model.variances)[:, None, None]
    variances = np.mean(modes**2, -1).sum(0)
    spreads = np.sqrt((variances + variances.mean()) / 2)
    distances = abs(mean[:, None] - mean[chosen])
    same = np.arange(len(mean))[:, None] == chosen
    kernel = _SMOOTH_SHARE * np.exp(-(distances**2) / (2 * _REACH**2)) + _OWN_SHARE * same
    kernel = kernel * spreads[:, None] * spreads[chosen] + _LEAST**2 * same
    ones = np.ones_like(mean)
    modes = np.concatenate([modes, _POSE * to_points(np.stack([ones, 1j * ones, mean, 1j * mean]))])
    cross = modes.reshape(len(modes), -1).T @ modes[:, chosen].reshape(len(modes), -1)
    cross += np.kron(kernel, np.eye(2))
    precision = np.linalg.inv(cross.reshape(len(mean), 2, -1)[chosen].reshape(2 * len(chosen), -1))
    return precision, cross @ precision


def _seen(
    population: Population,
    maps: ResponseMaps,
    shapes: np.ndarray,
    weights: np.ndarray,
    views: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """For about so many views: blocks' descriptors, which those are, landmarks, and objects."""
    rows = np.sort(rng.permutation(np.flatnonzero(weights))[:views])
    copies, shapes = max(views // len(rows), 1), population.both_ways(shapes)
    turn, centre, _ = poses(np.asarray(maps.mean), shapes[rows])
    noise = rng.standard_normal((8, copies, len(rows), 1))
    along = turn * np.exp(_SCALE * noise[0] + 1j * _TURN * noise[1])
    shear = _SHEAR * (noise[2:5:2] + 1j * noise[3:6:2])
    middle = centre + turn * _SHIFT * (noise[6] + 1j * noise[7])
    axes = to_points(np.concatenate([along * (1 + shear[0]), along * (1j + shear[1]), middle], -1))
    points = (shapes[rows][:, maps.chosen] - axes[:, :, 2:]) @ np.linalg.inv(axes[:, :, :2])
    points = points.astype(np.float32)

    places = cell_places(maps, 2).reshape(-1, 2)
    near = np.stack([_nearness(places[None], x).max(-1) for x in points])
    draws = rng.exponential(size=near.shape) / (_BACKGROUND + 3 * near**0.5)
    blocks = np.argsort(draws)[..., : min(_BLOCKS, len(places) // 2 * 2)]

    # A pass takes one array of pairs for each copy of an object, in place of its shape.
    pairs = np.concatenate([axes, blocks.reshape(copies, len(rows), -1, 2)], 2)
    everyone, used = np.zeros((copies, len(shapes), *pairs.shape[2:]), "f"), np.zeros(len(shapes))
    everyone[:, rows], used[rows] = pairs, 1

    def batches() -> Iterator[Batch]:
        for found, (copy, row), real in population.crops.batches(_some, (maps,), everyone, used):
            at = copy, np.searchsorted(rows, row).clip(max=len(rows) - 1)
            yield found, blocks[at], points[at], row.astype(np.int32), real

    return Samples(batches, joined=population.crops.joined).arrays()[:-1]


@one_by_one
def _some(maps: ResponseMaps, pyramid: Pyramid, pairs: Array) -> Array:
    found = descriptors(maps, pyramid, pairs[:3])
    return take(found.reshape(-1, found.shape[-1]), pairs[3:].astype(np.int32).ravel())


def _nearness(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(views, places, landmarks): each landmark's Gaussian."""
    x, y = (places[:, :, None, axis] - points[:, None, :, axis] for axis in range(2))
    return np.exp(np.maximum((x * x + y * y) * np.float32(-0.5 / _TARGET**2), -30))


def _reduction(found: np.ndarray, count: int, tokens: int) -> Linear:
    """The last columns are ``tokens``, which are reduced already, and get half the variance."""
    cells = principal(found[:, : -tokens or None], count)
    if not tokens:
        return cells
    gain = np.sqrt(count / (found[:, -tokens:].var(0).sum() + 1e-12))
    halves = cells.weights, gain * np.eye(tokens)
    weights = (scipy.linalg.block_diag(*halves) * 0.5**0.5).astype(np.float32)
    return Linear(weights, -weights @ found.mean(0))


def principal(found: np.ndarray, count: int) -> Linear:
    """Principal components, a little whitened, with a mean variance of 1."""
    mean = found.mean(0)
    some = found[:: len(found) // 8000 + 1] - mean
    values, vectors = np.linalg.eigh(some.T @ some / len(some))
    values, vectors = np.maximum(values[::-1][:count], 1e-8), vectors.T[::-1][:count]
    gains = values**-_WHITENING / np.sqrt(np.mean(values ** (1 - 2 * _WHITENING)))
    weights = (vectors * gains[:, None]).astype(np.float32)
    return Linear(weights, -weights @ mean)
