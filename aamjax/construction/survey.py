"""A first look at some images: which way objects face, their symmetry, and the placement."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aamjax.construction import facing, loop
from aamjax.construction.edges import match_edges
from aamjax.construction.population import Crops, Population, frames_of
from aamjax.construction.recipe import Recipe
from aamjax.construction.recipes import CONGEAL
from aamjax.construction.state import State
from aamjax.placement import (
    FLIPS,
    Crop,
    Placement,
    flipped,
    is_flat,
    learn_placement,
    place,
    to_crop,
    to_image,
    ways_faced,
)
from aamjax.regression.locator import Locator
from aamjax.shape.model import ShapeModel
from aamjax.shape.procrustes import learn_shape_model, modes_about, overlaid
from aamjax.shape.symmetry import Symmetry, find_symmetry, mirrored

_log = logging.getLogger("aamjax")
_SAMPLE = 300
_ENOUGH_LABELS = 500  # Mirror images then add nothing, and blur what is lopsided in the labelling.
_UNSURE = 0.85


class Supervision(NamedTuple):
    """The given objects, followed by the labelled ones that are not among them.

    Attributes:
        images: Each object's image.
        boxes: Its box. A labelled object may have NaN.
        rows: The objects that have labels.
        shapes: Those labels as they were given, followed by the other example shapes.
        shape_boxes: Their boxes, or NaN.
        placement: If it was given.
        uses_boxes: False if each whole image is its box.
    """

    images: list[Any]
    boxes: np.ndarray
    rows: np.ndarray
    shapes: np.ndarray
    shape_boxes: np.ndarray
    placement: Placement | None
    uses_boxes: bool


class Viewer(NamedTuple):
    """How the survey gets at pixels.

    Attributes:
        cut: From a crop, some objects' rows and their transforms, to grey bytes.
        hold: From such pixels, to `Crops`.
    """

    cut: Callable[[Crop, np.ndarray, np.ndarray], np.ndarray]
    hold: Callable[[np.ndarray], Crops]


class Survey(NamedTuple):
    """What is settled before the crops are cut.

    Attributes:
        shape_model: With all of its modes.
        examples: The shapes that it is made from, with any gaps filled in.
        symmetric: Whether the object is its own mirror image.
        symmetry: That symmetry, if mirror images are to be learned from.
        placement: Where the mean shape sits in a box.
        origin: Whether that was given, learned or estimated.
        ways: How each object faces: an index into `placement.FLIPS`.
        mixed: Whether the labelled objects face more than one way.
        locator: What found the objects, if they had to be searched for.
        found: (objects, hypotheses, points, 2): where it puts the mean shape, the best first.
    """

    shape_model: ShapeModel
    examples: np.ndarray
    symmetric: bool
    symmetry: Symmetry | None
    placement: Placement
    origin: str
    ways: np.ndarray
    mixed: bool
    locator: Locator | None = None
    found: np.ndarray | None = None

    def starts(self, known: Supervision) -> np.ndarray:
        """The mean shape in each object's box; or over its labels, if it has no box."""
        if self.found is not None:
            return self.found[:, 0].copy()
        mean, boxes = np.asarray(self.shape_model.mean), np.nan_to_num(known.boxes)
        starts = flipped(place(mean, self.placement, boxes), boxes, self.ways)
        unboxed = np.isnan(known.boxes[known.rows, 0])
        starts[known.rows[unboxed]] = overlaid(mean, self.examples[: len(unboxed)][unboxed])
        return starts


def survey(known: Supervision, viewer: Viewer, recipe: Recipe, seed: int) -> Survey:
    """Look at the shapes, and at up to a few hundred of the images."""
    shape_model, examples, reflected = learn_shape_model(known.shapes, recipe.smooth)
    if reflected.any():
        _log.warning("%d of the shapes face the other way, and were reflected.", reflected.sum())
    mean = np.asarray(shape_model.mean)
    given = ways_faced(mean, examples)
    ways = np.full(len(known.images), -1)
    ways[known.rows] = given[: len(known.rows)]
    boxed = np.flatnonzero(~np.isnan(known.boxes[:, 0]))
    sample = np.union1d(_some(boxed), _some(np.intersect1d(boxed, known.rows)))

    symmetry = find_symmetry(mean) if recipe.mirror or recipe.either_way else None
    if symmetry or (recipe.either_way and (ways < 0).any()):
        described = _described(known, viewer, sample)
        template = facing.common_template(described, ways[sample])
        separations = facing.separations(described, template)
        # A symmetric outline may hold a lopsided picture, as a fish's does.
        if symmetry and separations[symmetry.way]:
            symmetry = None
        if symmetry:
            separations[symmetry.way ^ 3] = 0
        if recipe.either_way and facing.ways_of(described, template, separations).any():
            for start in range(0, len(boxed), _SAMPLE):
                rows = boxed[start : start + _SAMPLE]
                found = facing.ways_of(_described(known, viewer, rows), template, separations)
                ways[rows] = np.where(ways[rows] < 0, found, ways[rows])
    ways = np.maximum(ways, 0)

    placement, origin = known.placement, "given"
    if placement is None and (with_box := ~np.isnan(known.shape_boxes[:, 0])).any():
        placement = learn_placement(mean, examples[with_box], known.shape_boxes[with_box])
        origin = f"learned from {with_box.sum()} boxes"
    if placement is None:
        placement, way = _estimated(known, viewer, sample, ways, mean, seed, symmetry)
        mean, origin = mean * FLIPS[way], "estimated from the images' edges"
        shape_model = modes_about(mean, examples, recipe.smooth)
    edges = ",".join(f"{edge:.3f}" for edge in placement)
    _log.info("The shapes' placement in their boxes was %s: %s.", origin, edges)
    symmetric, learns = symmetry is not None, recipe.mirror and len(known.rows) < _ENOUGH_LABELS
    if symmetry := find_symmetry(mean) if symmetric and learns else None:
        _log.info("The object is symmetric, so mirror images are learned from too.")
        shape_model = model_of(examples, symmetry.mean, symmetry, recipe)
    if recipe.linear:
        shape_model = replace(shape_model, linear_size=recipe.resolution)
    # Bare shapes that face the other way, or one such label, say nothing sure about the images.
    mixed = recipe.either_way and bool(np.count_nonzero(ways[known.rows]) > 1)
    return Survey(shape_model, examples, symmetric, symmetry, placement, origin, ways, mixed)


def model_of(
    examples: np.ndarray, mean: np.ndarray, symmetry: Symmetry | None, recipe: Recipe
) -> ShapeModel:
    """The shape model of these examples, and of their mirror images if there is a symmetry."""
    if symmetry:
        examples = np.concatenate([examples, mirrored(examples, symmetry.partners)])
    return modes_about(mean, examples, recipe.smooth)


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]


def _described(known: Supervision, viewer: Viewer, rows: np.ndarray) -> np.ndarray:
    side, (low, high) = facing.THUMBNAIL, np.split(known.boxes[rows], 2, 1)
    transforms = np.zeros((len(rows), 2, 3))
    transforms[:, [0, 1], [0, 1]] = (high - low) / side
    transforms[:, :, 2] = low + (high - low) / side / 2
    return facing.describe(viewer.cut(Crop(side, side, side, 1), rows, transforms)[:, 0])


def _estimated(
    known: Supervision,
    viewer: Viewer,
    rows: np.ndarray,
    ways: np.ndarray,
    mean: np.ndarray,
    seed: int,
    symmetry: Symmetry | None,
) -> tuple[Placement, int]:
    """Congeal the boxes' contents, and lay the shape on their edges, flipped if need be."""
    boxes = known.boxes[rows]
    sides = np.clip(np.median(boxes[:, 2:] - boxes[:, :2], 0), 1e-6, None)
    corners = FLIPS / 2 * np.clip(sides / sides.mean(), 0.3, 1.7)
    crop = Crop.around(corners, CONGEAL.resolution, 1)
    starts = flipped(place(corners, Placement(), boxes), boxes, ways[rows])
    transforms = crop.transforms(corners, starts)
    crops = viewer.cut(crop, rows, transforms)
    usable = ~is_flat(crops)
    if len({crop.tobytes() for crop in crops[usable]}) < 2:  # Each fold needs a picture of its own.
        return Placement(), 0
    rows, boxes, transforms = rows[usable], boxes[usable], transforms[usable]
    starts, model = to_crop(transforms, starts[usable]), modes_about(corners, corners[None])
    labelled, held = np.zeros(len(rows), bool), viewer.hold(crops[usable])
    population = Population(held, starts, labelled, model, crop, frames_of(model, crop))
    *_, state = loop.run(loop.context_of(population, CONGEAL, seed), State.first(starts, labelled))

    transforms = crop.transforms(corners, to_image(transforms, state.shapes))
    field = facing.mean_field(viewer.cut(crop, rows, transforms)[:, 0])
    tight = mean * crop.resolution + [(crop.width - 1) / 2, (crop.height - 1) / 2]
    matches = [match_edges(mean * flip, field, tight) for flip in FLIPS]
    allowed = [0, 3] if symmetry else range(len(FLIPS))
    way = max(allowed, key=lambda x: matches[x].score * (1 if x == 0 else _UNSURE**2))
    if matches[way].rival > _UNSURE * matches[way].score:
        _log.warning(
            "The shape matches the images' edges in no one place, so its placement is a guess. "
            "Check it; and give --labelled, --placement, or a boxes.csv beside the shapes."
        )
    if way:
        _log.warning("The example shapes face another way than the images, and were flipped.")
    found = to_image(transforms, matches[way].shape[None])
    return learn_placement(mean * FLIPS[way], found, boxes), way
