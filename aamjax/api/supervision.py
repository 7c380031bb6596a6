"""What the user knows, gathered into a shape model, a placement and a list of objects."""

import hashlib
import logging
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax.api.objects import as_images, whole_image_boxes
from aamjax.checks import as_boxes, as_shapes, same_points
from aamjax.errors import InputError
from aamjax.io.datasets import Labelled, pair_with_boxes
from aamjax.io.images import ImageSource
from aamjax.placement import Placement, learn_placement, place
from aamjax.procrustes import learn_shape_model, overlaid
from aamjax.shape import ShapeModel

_log = logging.getLogger("aamjax")


class Supervision(NamedTuple):
    """The given objects, followed by the labelled ones that are not among them.

    Attributes:
        images: Each object's image.
        starts: Where its box puts the mean shape.
        shapes: Its labels with any gaps filled in, or else its start.
        labels: Its labels as they were given, or NaN.
    """

    shape_model: ShapeModel
    placement: Placement
    images: list[ImageSource]
    starts: np.ndarray
    shapes: np.ndarray
    labels: np.ndarray


def supervise(
    images: Sequence[ImageSource],
    boxes: ArrayLike | None,
    shapes: ArrayLike | None,
    shape_boxes: ArrayLike | None,
    labelled: Labelled | None,
    placement: Placement | None,
    uses_boxes: bool,
) -> Supervision:
    """Check and combine the arguments of `construct`."""
    if shapes is None and labelled is None:
        raise InputError("Give example shapes (--shapes) or labelled images (--labelled).")
    objects = list(images)
    corners = (
        whole_image_boxes(objects) if boxes is None else as_boxes(boxes, "boxes", len(objects))
    )
    corners = corners.reshape(-1, 4)
    examples = None if shapes is None else as_shapes(shapes, "shapes")
    labels = None
    if labelled is not None:
        labels = as_shapes(labelled.shapes, "labelled shapes", len(as_images(labelled.images)))
    none = np.zeros((0, *(labels if examples is None else examples).shape[1:]))  # type: ignore
    examples, labels = (none if x is None else x for x in (examples, labels))
    same_points(labels, "The labelled shapes", examples.shape[1], "the example shapes")
    example_boxes = _optional_boxes(shape_boxes, "shape_boxes", len(examples))
    if not uses_boxes and (abs(example_boxes[:, :2]) > 1).any():
        _log.warning(
            "The examples' boxes are not used: they do not say where a whole image has its shape."
        )
        example_boxes[:] = np.nan

    rows = np.zeros(0, int)
    if labelled is not None:
        rows = _rows_among(labelled.images, labels, objects, corners)
        extra = np.flatnonzero(rows < 0)
        rows[extra] = len(objects) + np.arange(len(extra))
        objects += [labelled.images[index] for index in extra.tolist()]
        own = _optional_boxes(labelled.boxes, "labelled boxes", len(labels))
        corners = np.concatenate([corners, own[extra]])
        boxless = np.isnan(corners[rows]).all() and np.isnan(example_boxes).all()
        if uses_boxes and boxless and placement is None:
            _log.warning(
                "The labelled images have no boxes, so each whole image counts as its box. If they "
                "are not cropped like the boxes, give them a boxes.csv, or give --placement."
            )
        if not uses_boxes or (boxless and placement is None):
            corners[rows] = whole_image_boxes(labelled.images)

    # The same shapes are often given both as examples and as labels.
    repeated = {shape.tobytes() for shape in labels}
    distinct = [shape.tobytes() not in repeated for shape in examples]
    learned = learn_shape_model(np.concatenate([labels, examples[distinct]]))
    mean, reflected = np.asarray(learned.model.mean), learned.reflected
    if reflected.any():
        _log.warning("%d of the shapes face the other way, and were reflected.", reflected.sum())

    if placement is None:
        placement = _placement(
            mean, np.concatenate([labels, examples]), np.concatenate([corners[rows], example_boxes])
        )
    else:
        _log.info("The shapes' placement in their boxes is as given: %s.", _text(placement))
    starts = place(mean, placement, np.nan_to_num(corners))
    # Where no box starts a labelled object the right way round, the mean shape is laid over it.
    unboxed = np.isnan(corners[rows]).any(1) | reflected[: len(rows)]
    starts[rows[unboxed]] = overlaid(mean, labels[unboxed])

    known, given = starts.copy(), np.full_like(starts, np.nan)
    known[rows], given[rows] = learned.completed[: len(rows)], labels
    return Supervision(learned.model, placement, objects, starts, known, given)


def _placement(mean: np.ndarray, shapes: np.ndarray, boxes: np.ndarray) -> Placement:
    boxed = ~np.isnan(boxes).any(1)
    if not boxed.any():
        _log.warning(
            "The example shapes have no boxes, so the boxes are assumed to be tight around the "
            "landmarks. If they are not, give --placement, or a boxes.csv beside the shapes."
        )
        return Placement()
    placement = learn_placement(mean, shapes[boxed], boxes[boxed])
    _log.info("The shapes' placement was learned from %d boxes: %s.", boxed.sum(), _text(placement))
    return placement


def _text(placement: Placement) -> str:
    return ",".join(f"{edge:.3f}" for edge in placement)


def _optional_boxes(boxes: ArrayLike | None, name: str, count: int) -> np.ndarray:
    return np.full((count, 4), np.nan) if boxes is None else as_boxes(boxes, name, count, gaps=True)


def _rows_among(
    images: Sequence[ImageSource], labels: np.ndarray, others: list[ImageSource], boxes: np.ndarray
) -> np.ndarray:
    """For each labelled object, the row of the same object among the others, or -1."""
    if not others:
        return np.full(len(images), -1)
    lengths = set(map(_length, images))
    names = [_digest(image) if _length(image) in lengths else "other" for image in others]
    return pair_with_boxes([_digest(image) for image in images], labels, names, boxes)


def _length(image: ImageSource) -> int:
    if isinstance(image, str | os.PathLike):
        return os.path.getsize(image) if os.path.isfile(image) else 0
    return np.asarray(image).nbytes


def _digest(image: ImageSource) -> str:
    """Copies of an image are recognised by content, since they may lie in different folders."""
    if not isinstance(image, str | os.PathLike):
        return hashlib.sha1(np.ascontiguousarray(image).data).hexdigest()
    if not os.path.isfile(image):
        return hashlib.sha1(os.fsencode(image)).hexdigest()
    with open(image, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
