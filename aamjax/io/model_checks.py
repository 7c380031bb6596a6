"""Checks that a decoded model is sound. Compiled code trusts its sizes and indices blindly."""

import math
import operator
from typing import Any

import jax
import numpy as np

from aamjax.backbones.encoder import MOST_TOKENS, Encoder, encode
from aamjax.checks import MAX_POINTS
from aamjax.fitting.confidence import CUES
from aamjax.fitting.fitter import MAX_ITERATIONS
from aamjax.model import Model
from aamjax.placement import Crop
from aamjax.regression.locator import Locator, extent_of, grid_of
from aamjax.regression.regressors import Linear
from aamjax.regression.responses import CELLS_A_BLOCK, ResponseMaps
from aamjax.shape.model import ShapeModel
from aamjax.warp.frame import ReferenceFrame
from aamjax.warp.sampling import OCTAVES

_MOST_PARTS = 100
_MOST_SIDE = 4096
_MOST_BYTES = 8 * 10**9


def check_model(model: Any) -> None:
    """Raise `ValueError`, or another error of a wrong type, unless this is a whole `Model`."""
    _require(isinstance(model, Model) and 0 < len(model.levels) <= _MOST_PARTS)
    leaves, points, crop = jax.tree.leaves(model), len(model.mean_shape), model.crop
    leaves = list(map(np.asarray, leaves))
    _require(
        sum(leaf.nbytes for leaf in leaves) <= _MOST_BYTES and len(model.cascade) <= _MOST_PARTS
    )
    _require(all(x.dtype.kind in "fi" and np.isfinite(x).all() for x in leaves))
    _require(model.mean_shape.shape == (points, 2) and 3 <= points <= MAX_POINTS)
    _require(all(0 < side <= _MOST_SIDE and side % 16 == 0 for side in (crop.height, crop.width)))
    _require(crop.channels in (range(1, _MOST_SIDE + 1) if crop.floats else (1, 3)))
    _require(0 < crop.resolution <= _MOST_SIDE)
    _require(np.isfinite([*model.placement, model.turn_below]).all())
    _require(len(model.about.point_names) in (0, points))
    _require(model.confidence.template.shape == (_features(model.confidence.frame, model),))
    if known := model.confidence.calibration:
        _require(known.usual.shape == (len(CUES),) and known.profile.shape == (points,))
        _require(known.typical.shape == known.offset.shape == known.scatter.shape == ())
        _require(known.scatter > 0)
    if model.search is not None:
        _check_locator(model.search.locator, points)
        _check_maps(model.search.maps, points)
        _check_encoder(model.search.encoder, model.search.maps.tokens)
        if framing := model.search.framing:
            _require(framing.places.shape == (points, 2) and framing.reach.min() > 0)
            _require(framing.pull.shape == framing.reach.shape == (2,))
    for block in model.cascade:
        stages, size = len(block.means), _features(block.frame, model)
        parameters = _parameters(block.shape_model, points)
        _require(block.means.shape == (stages, size))
        increments = jax.eval_shape(jax.vmap(operator.call), block.regressors, block.means)
        _require(increments.shape == (stages, parameters))
    for level in model.levels:
        appearance, size = level.appearance, _features(level.frame, model)
        _require(appearance.mean.shape == (size,) and 0 <= level.iterations <= MAX_ITERATIONS)
        _require(
            appearance.basis.shape == (len(appearance.variances), size) and 0 <= level.blend <= 1
        )
        # Fitting tabulates how every cell moves with every parameter.
        _require(20 * size * _parameters(level.shape_model, points) <= _MOST_BYTES)


def _check_locator(locator: Locator, points: int) -> None:
    templates, sizes = len(locator.filters), locator.sizes
    _require(1 < locator.resolution <= 512 and 0 < templates <= _MOST_PARTS)
    _require(sizes.ndim == 1 and 0 < len(sizes) <= _MOST_PARTS and sizes.min() > 1e-3)
    _require(0 < getattr(locator.feature, "cell", 1) <= 64 and extent_of(locator) <= 1024)
    _require(locator.shapes.shape == (templates, points, 2) and np.ptp(locator.shapes) > 1)
    _require(locator.biases.shape == (templates,))
    _require(locator.filters.ndim == 4 and locator.filters.size)
    _require(locator.filters.shape[1] == grid_of(locator.feature, 240)[0])


def _check_maps(maps: ResponseMaps, points: int) -> None:
    view, chosen = maps.view, maps.chosen
    _require(
        0 < min(view.height, view.width, view.resolution) <= max(view.height, view.width) <= 2048
    )
    _require(0 <= maps.octave < OCTAVES and 0 < getattr(maps.feature, "cell", 1) <= 64)
    _require(maps.mean.shape == (points, 2) and maps.sharpness.shape == ())
    _require(chosen.dtype == np.int32 and 0 <= chosen.min() <= chosen.max() < points)
    (channels, places), count = grid_of(maps.feature, 240), 2 * chosen.size
    _require(min(view.height, view.width) >= 240 - (len(places) - 4) * (places[1] - places[0]))
    reduced, centres = len(maps.reduction.bias), len(maps.centres)
    _check_linear(maps.reduction, reduced, CELLS_A_BLOCK * channels + maps.tokens)
    _check_linear(maps.output, 2 * count, reduced + 2 + centres)
    _require(chosen.ndim == 1 and maps.centres.shape == (centres, reduced + 2))
    _require(maps.precision.shape == (count, count))
    _require(maps.completion.shape == (2 * points, count))


def _check_linear(linear: Linear, outputs: int, inputs: int) -> None:
    _require(linear.weights.shape == (outputs, inputs) and linear.bias.shape == (outputs,))


def _check_encoder(encoder: Encoder | None, tokens: int) -> None:
    if encoder is None:
        return _require(not tokens)
    view, backbone, reduction = encoder.view, encoder.backbone, encoder.reduction
    cells = np.array([view.height, view.width]) / backbone.stride
    _require(view == Crop(view.height, view.width, backbone.resolution, 3))
    _require(cells.min() >= 2 and cells.prod() <= MOST_TOKENS and not (cells % 1).any())
    _require(reduction.bias.shape == (tokens,) == reduction.weights.shape[:1])
    if backbone.network is not None:
        pixels = np.zeros((3, view.height, view.width), np.uint8)
        _require(jax.eval_shape(encode, backbone.tree, reduction, pixels).shape == (*cells, tokens))


def _parameters(shape_model: ShapeModel, points: int) -> int:
    _require(shape_model.mean.shape == (points, 2))
    _require(shape_model.modes.shape == (len(shape_model.variances), points, 2))
    return shape_model.parameter_count


def _features(frame: ReferenceFrame, model: Model) -> int:
    axes, anchors, tiles, coordinates = frame.anchor_map.shape
    _require((axes, coordinates) == (2, model.mean_shape.size) and 0 <= frame.octave < OCTAVES)
    for grid in (frame.pixels, frame.cells):
        corners = grid.corners
        _require(
            grid.weights.shape == (anchors if corners is None else 3, *grid.weights.shape[1:3])
        )
        if corners is not None:
            _require(corners.shape == grid.weights.shape and corners.dtype == np.int32)
            _require(0 <= corners.min() <= corners.max() < anchors)
    _require(frame.mask.shape == frame.cells.weights.shape[1:] and frame.cells_per_size > 0)
    _require(
        0 < getattr(frame.feature, "cell", 1) <= 64 and frame.pixels.weights.size * tiles < 10**8
    )
    pixels = (model.crop.channels, *frame.pixels.weights.shape[1:], tiles)
    cells = jax.eval_shape(lambda x: frame.feature(x), jax.ShapeDtypeStruct(pixels, np.float32))
    _require(cells.shape == frame.layout)
    return math.prod(frame.layout)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the model's parts do not fit together")
