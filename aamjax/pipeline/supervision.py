"""What the user knows, checked, and gathered into one list of objects and one of shapes."""

import hashlib
import logging
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from aamjax.checks import as_boxes, as_shapes, same_points
from aamjax.construction.survey import Supervision
from aamjax.errors import InputError, Mistakes
from aamjax.io.datasets import Labelled
from aamjax.io.images import ImageSource, as_images
from aamjax.io.pairing import pair_with_boxes
from aamjax.pipeline.fits import whole_image_boxes
from aamjax.placement import Placement
from aamjax.runtime.devices import joined, own_share
from aamjax.shape.projection import project_shapes

_log = logging.getLogger("aamjax")


def supervise(
    images: Sequence[ImageSource],
    boxes: ArrayLike | None,
    shapes: ArrayLike | None,
    shape_boxes: ArrayLike | None,
    labelled: Labelled | None,
    placement: Sequence[float] | None,
    uses_boxes: bool,
) -> Supervision:
    """Check and combine the arguments of `construct`."""
    if shapes is None and labelled is None:
        raise InputError("Give example shapes (--shapes) or labelled images (--labelled).")
    objects, mistakes = list(images), Mistakes()
    examples = labels = None
    with mistakes.noted():
        corners = None if boxes is None else as_boxes(boxes, "boxes", len(objects))
    with mistakes.noted():
        given = checked_placement(placement)
    with mistakes.noted():
        if shapes is not None:
            examples = as_shapes(project_shapes(shapes) if _in_3d(shapes) else shapes, "shapes")
            example_boxes = _optional_boxes(shape_boxes, "shape_boxes", len(examples))
    with mistakes.noted():
        if labelled is not None:
            labels = as_shapes(labelled.shapes, "labelled shapes", len(as_images(labelled.images)))
            label_boxes = _optional_boxes(labelled.boxes, "labelled boxes", len(labels))
            if examples is not None:
                same_points(labels, "The labelled shapes", examples.shape[1], "the example shapes")
    mistakes.check()

    corners = _whole_images(objects) if corners is None else corners
    if examples is None:
        examples, example_boxes = labels[:0], corners[:0]  # type: ignore[index]
    if not uses_boxes and (abs(example_boxes[:, :2]) > 2).any():
        _log.warning(
            "The examples' boxes are not used: they do not say where a whole image has its shape."
        )
        example_boxes[:] = np.nan
    if labelled is None or labels is None:
        rows = np.zeros(0, int)
        return Supervision(objects, corners, rows, examples, example_boxes, given, uses_boxes)

    rows = rows_among(labelled.images, labels, objects, corners)
    extra = np.flatnonzero(rows < 0)
    rows[extra] = len(objects) + np.arange(len(extra))
    objects += [labelled.images[index] for index in extra.tolist()]
    corners = np.concatenate([corners, label_boxes[extra]])
    boxless = np.isnan(corners[rows]).all() and np.isnan(example_boxes).all() and given is None
    if uses_boxes and boxless:
        _log.warning(
            "The labelled images have no boxes, so each whole image counts as its box. If they "
            "are not cropped like the boxes, give them a boxes.csv, or give --placement."
        )
    if boxless or not uses_boxes:
        corners[rows] = _whole_images(labelled.images)

    # The same shapes are often given both as examples and as labels.
    repeated = {_outline(shape): row for shape, row in zip(labels, rows, strict=True)}
    same = np.array([repeated.get(_outline(shape), -1) for shape in examples], int)
    unboxed = (same >= 0) & np.isnan(corners[same, 0])
    corners[same[unboxed]] = example_boxes[unboxed]
    return Supervision(
        objects,
        corners,
        rows,
        np.concatenate([labels, examples[same < 0]]),
        np.concatenate([corners[rows], example_boxes[same < 0]]),
        given,
        uses_boxes,
    )


def checked_placement(placement: Sequence[float] | None) -> Placement | None:
    """Four fractions as a `Placement`."""
    if placement is None:
        return None
    edges = np.asarray(placement, float)
    if edges.shape != (4,) or not (abs(edges) < 10).all() or (edges[2:] <= edges[:2]).any():
        raise InputError(
            "A placement is left, top, right and bottom as fractions of the box, such as "
            "0.1,0.2,0.9,1.1."
        )
    return Placement(*edges.tolist())


def _in_3d(shapes: ArrayLike) -> bool:
    return np.asarray(shapes, object).shape[-1:] == (3,)


def _outline(shape: np.ndarray) -> bytes:
    """The same for a shape wherever it lies: a TPS example's y has no origin."""
    return (np.round(shape - np.nanmin(shape, 0), 4) + 0.0).tobytes()


def _optional_boxes(boxes: ArrayLike | None, name: str, count: int) -> np.ndarray:
    return np.full((count, 4), np.nan) if boxes is None else as_boxes(boxes, name, count, gaps=True)


def _whole_images(images: Sequence[ImageSource]) -> np.ndarray:
    own = np.flatnonzero(own_share(len(images)))
    return joined(whole_image_boxes([images[row] for row in own.tolist()]), own, len(images))


def rows_among(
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
