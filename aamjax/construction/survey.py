"""A first look at some images: the objects' poses, their symmetry, and the placement."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aamjax.construction.agreement import BORDER, agreed, lopsided
from aamjax.construction.placing import on_edges
from aamjax.construction.plans import ResponsePlan
from aamjax.construction.population import Guessed, Viewer
from aamjax.construction.recipe import Recipe
from aamjax.placement import (
    FLIPS,
    Crop,
    Placement,
    flipped,
    learn_placement,
    other_ways,
    place,
    to_image,
    ways_faced,
)
from aamjax.regression.framing import Framing
from aamjax.samples import some_of
from aamjax.shape.learning import learn_shape_model, modes_about
from aamjax.shape.model import ShapeModel
from aamjax.shape.procrustes import overlaid, poses, size, to_complex, to_points
from aamjax.shape.symmetry import Symmetry, find_symmetry, mirrored

_ESTIMATED = "estimated from the images' edges"
_GUESSED = "a guess, since the shape matches the images' edges in no one place"

_log = logging.getLogger("aamjax")
_ENOUGH_LABELS = 500  # Mirror images then add nothing, and blur what is lopsided in the labelling.
_TURNING = 0.45  # The deviation of examples' angles, or of boxes' log proportions, that shows it.
_ANGLES = np.exp(2j * np.pi * np.arange(24) / 24)
_THUMBNAIL = 32  # An object's size, in pixels, when it is compared with its mirror image.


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


class Survey(NamedTuple):
    """What is settled before the crops are cut.

    Attributes:
        shape_model: With all of its modes.
        examples: The shapes that it is made from, with any gaps filled in.
        symmetric: Whether the object is its own mirror image.
        symmetry: That symmetry, if mirror images are to be learned from.
        placement: Where the mean shape sits in a box.
        origin: Whether that was given, learned, estimated or guessed.
        starts: The mean shape in each object's pose, as far as that is known.
        shapes: Its label; or else the best guess at its shape.
        guessed: As in `Population`.
        undecided: Whether a search could not tell each object from its flips, or from clutter. The
            final models do not learn from those, and so can judge them afresh.
        maps: If the labels show that response maps follow the object better than a cascade.
        framing: If they show that it helps those maps.
    """

    shape_model: ShapeModel
    examples: np.ndarray
    symmetric: bool
    symmetry: Symmetry | None
    placement: Placement
    origin: str
    starts: np.ndarray
    shapes: np.ndarray
    guessed: Guessed
    undecided: np.ndarray
    maps: ResponsePlan | None = None
    framing: Framing | None = None

    @property
    def unsure(self) -> bool:
        """Whether the placement is a guess."""
        return self.origin == _GUESSED


def survey(known: Supervision, viewer: Viewer, recipe: Recipe, seed: int) -> Survey:
    """Look at the shapes and the images. With labels and a search, that finds the poses later."""
    shape_model, examples, reflected = learn_shape_model(known.shapes, recipe.smooth)
    if reflected.any():
        _log.warning("%d of the shapes face the other way, and were reflected.", reflected.sum())
    given = np.asarray(shape_model.mean)
    symmetry = find_symmetry(given) if recipe.mirror or recipe.either_way else None
    moves, turning = _moves(known, viewer, recipe, given, examples)
    rough = not np.allclose(abs(np.linalg.det(moves[:, :, :2])), 1)
    mean, placement, origin, starts = _posed(
        known, viewer, seed, given, examples, symmetry, moves, turning
    )
    if mean is not given:
        shape_model = modes_about(mean, examples, recipe.smooth)
    edges = ",".join(f"{edge:.3f}" for edge in placement)
    _log.info("The shapes' placement in their boxes was %s: %s.", origin, edges)

    labels = examples[: len(known.rows)]
    if symmetry := symmetry and find_symmetry(mean):
        shapes, crop = starts.copy(), Crop.around(mean, _THUMBNAIL, 1)
        shapes[known.rows] = labels
        rows = some_of(known.rows if recipe.search and len(labels) else np.arange(len(shapes)))
        crop = replace(crop, height=crop.height + BORDER, width=crop.width + BORDER)
        # A symmetric outline may hold a lopsided picture, as a fish's does.
        if lopsided(viewer.cut(crop, rows, crop.transforms(mean, shapes[rows])), symmetry.way):
            symmetry = None
    if symmetry:  # Its left and right must not be swapped.
        swapped = poses(mean, starts)[2]
        starts[swapped] = starts[swapped][:, symmetry.partners]
    symmetric, learns = symmetry is not None, recipe.mirror and len(known.rows) < _ENOUGH_LABELS
    if symmetry := symmetry if learns else None:
        _log.info("The object is symmetric, so mirror images are learned from too.")
        shape_model = model_of(examples, symmetry.mean, symmetry, recipe)
        starts = overlaid(np.asarray(shape_model.mean), starts)
    if recipe.linear:
        shape_model = replace(shape_model, linear_size=recipe.resolution)
    shapes = starts.copy()
    shapes[known.rows] = labels
    guessed: Guessed = (
        ""
        if len(labels)
        else "pose"
        if origin in (_ESTIMATED, _GUESSED)
        else "shift"
        if rough
        else ""
    )
    nobody = np.zeros(len(shapes), bool)
    return Survey(
        shape_model,
        examples,
        symmetric,
        symmetry,
        placement,
        origin,
        starts,
        shapes,
        guessed,
        nobody,
    )


def _moves(
    known: Supervision, viewer: Viewer, recipe: Recipe, mean: np.ndarray, examples: np.ndarray
) -> tuple[np.ndarray, bool]:
    """What `agreed` gives for the unlabelled objects, and whether they come at any angle."""
    moves, turning = np.tile(np.eye(2, 3), (len(known.boxes), 1, 1)), False
    free = np.setdiff1d(np.arange(len(moves)), known.rows)
    if len(free) > 1 and (not len(known.rows) if recipe.search else recipe.either_way):
        boxes = known.boxes[free]
        turning = bool(recipe.search) and _turning(mean, examples, boxes, known.uses_boxes)
        moves[free] = agreed(boxes, free, viewer.cut, recipe.either_way, turning)
    return moves, turning


def _posed(
    known: Supervision,
    viewer: Viewer,
    seed: int,
    mean: np.ndarray,
    examples: np.ndarray,
    symmetry: Symmetry | None,
    moves: np.ndarray,
    turning: bool,
) -> tuple[np.ndarray, Placement, str, np.ndarray]:
    """The mean as the images have it, its placement and where that came from, and the starts."""
    boxes, boxed = np.nan_to_num(known.boxes), np.flatnonzero(~np.isnan(known.boxes[:, 0]))
    free, labels = np.setdiff1d(boxed, known.rows), examples[: len(known.rows)]
    placement, origin = known.placement, "given"
    if placement is None and (with_box := ~np.isnan(known.shape_boxes[:, 0])).any():
        placement = learn_placement(mean, examples[with_box], known.shape_boxes[with_box])
        origin = f"learned from {with_box.sum()} boxes"
    middles, sides = boxes.reshape(-1, 2, 2).mean(1, keepdims=True), size(boxes.reshape(-1, 2, 2))
    if turning:  # No placement can say at which angle the objects have come to agree.
        if known.placement is not None:
            _log.warning("The placement is not used, since the objects come at any angle.")
        diagonals = np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)[:, None, None]
        squares = (middles + diagonals * np.array([[-0.5], [0.5]])).reshape(-1, 4)
        turned = to_points(to_complex(mean) * _ANGLES[:, None]) / np.hypot(*np.ptp(mean, axis=0))
        others = [] if symmetry else turned * FLIPS[1]
        shape, _, unsure = on_edges(turned, others, squares, moves, some_of(free), viewer, seed)  # type: ignore[arg-type]
        starts = overlaid(mean, to_image(moves, middles + diagonals * shape))
        return mean, placement or Placement(), _GUESSED if unsure else _ESTIMATED, starts
    ways, way = [0, *other_ways(bool(symmetry))], 0
    if placement is None or (moves[:, [0, 1], [0, 1]] < 0).any():
        others = [mean * FLIPS[x] for x in ways[1:]]
        shape, index, unsure = on_edges([mean], others, boxes, moves, some_of(boxed), viewer, seed)
        way = ways[index]
    if placement is None:
        if way:
            _log.warning("The example shapes face another way than the images, and were flipped.")
            mean, way = mean * FLIPS[way], 0
        placed = (middles + sides[:, None, None] * shape)[boxed]
        placement = learn_placement(mean, placed, boxes[boxed])
        origin = _GUESSED if unsure else _ESTIMATED
    starts = place(mean, placement, boxes)
    starts[free] = to_image(
        moves[free], flipped(starts[free], boxes[free], np.full(len(free), way))
    )
    faced = flipped(starts[known.rows], boxes[known.rows], ways_faced(mean, labels))
    unboxed = np.isnan(known.boxes[known.rows, :1, None])
    starts[known.rows] = np.where(unboxed, overlaid(mean, labels), faced)
    return mean, placement, origin, starts


def model_of(
    examples: np.ndarray, mean: np.ndarray, symmetry: Symmetry | None, recipe: Recipe
) -> ShapeModel:
    """The shape model of these examples, and of their mirror images if there is a symmetry."""
    if symmetry:
        examples = np.concatenate([examples, mirrored(examples, symmetry.partners)])
    return modes_about(mean, examples, recipe.smooth)


def _turning(mean: np.ndarray, examples: np.ndarray, boxes: np.ndarray, tight: bool) -> bool:
    """Whether objects come at any angle, and not only upright or half-turned."""
    turn = poses(mean, examples)[0]
    angles = np.sqrt(-np.log(min(abs(np.mean((turn / abs(turn)) ** 2)) + 1e-6, 1)) / 2)
    proportions = np.std(np.log(np.divide(*(boxes[:, 2:] - boxes[:, :2]).T)))
    return bool(max(angles, proportions * tight) > _TURNING)
