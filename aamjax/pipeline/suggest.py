"""Choosing the images that are most worth labelling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from aamjax.checks import as_boxes
from aamjax.construction.choosing import representatives
from aamjax.construction.label_looks import Looking
from aamjax.construction.survey import some_of
from aamjax.errors import InputError
from aamjax.io.datasets import Labelled
from aamjax.io.images import ImageSource, as_images
from aamjax.model import Model
from aamjax.pipeline.crop_set import picture_viewer
from aamjax.pipeline.fit import fit, regions_of
from aamjax.pipeline.supervision import rows_among
from aamjax.shape.procrustes import overlaid, size

MOST_CANDIDATES = 3000

_GRID = np.indices((4, 4)).reshape(2, -1).T / 4 + 1 / 8
_WORST = 3.0  # In median errors. A fit that is further astray teaches no more.


def suggest(
    images: Sequence[ImageSource],
    count: int,
    boxes: ArrayLike | None = None,
    *,
    model: Model | None = None,
    labelled: Labelled | None = None,
    progress: bool = False,
) -> np.ndarray:
    """The rows of up to ``count`` objects to label, the most useful first.

    Each is like many others, and unlike those that are labelled or chosen before it. With a model,
    objects count by their expected errors. Of very many, an evenly spaced 3,000 are considered.

    Args:
        images: Arrays or file names. Repeat an image for each object in it.
        count: How many to choose.
        boxes: (objects, 4). Without them, each image has one object.
        model: From the labels so far.
        labelled: Those labels. Their objects are never chosen.
        progress: Show a progress bar.
    """
    if count < 1:
        raise InputError(f"The count must be 1 or more, not {count}.")
    total = len(as_images(images))
    rows = some_of(np.arange(total), max(MOST_CANDIDATES, min(count, total)))
    some = [images[row] for row in rows.tolist()]
    corners = None if boxes is None else as_boxes(boxes, "boxes", total)[rows]
    regions, done = regions_of(some, corners).corners, np.zeros(len(rows), bool)
    if labelled is not None:
        found = rows_among(labelled.images, np.asarray(labelled.shapes, float), some, regions)
        done[found[found >= 0]] = True

    if model is None:
        mean, weights = (_GRID - 0.5) / size(_GRID), np.ones(len(rows))
        shapes = regions[:, None, :2] + _GRID * (regions[:, 2:] - regions[:, :2])[:, None]
    else:
        fits, mean = fit(model, some, corners, progress=progress), np.asarray(model.mean_shape)
        shapes = np.where(np.isnan(fits.shapes), mean, fits.shapes)
        assert fits.errors is not None
        errors = np.where(
            np.isnan(fits.errors[:, 0]), 1 - fits.confidence, fits.errors.mean(1) / size(shapes)
        )
        weights = np.minimum(errors, _WORST * np.median(errors)) ** 2
    features = _looks(mean, some, shapes)
    shown = np.linalg.norm(features, axis=1) > 0.5
    if not (shown & ~done).any():
        raise InputError("No image is left to label: each is labelled, blank or unreadable.")
    if labelled is not None and model is not None:
        labels = np.asarray(labelled.shapes, float)
        complete = np.where(np.isnan(labels), overlaid(mean, labels), labels)
        known = _looks(mean, labelled.images, complete)
    else:
        known = features[done]
    free = np.flatnonzero(shown & ~done)
    return rows[free[representatives(features[free], weights[free], known, count)]]


def _looks(mean: np.ndarray, images: Sequence[ImageSource], shapes: np.ndarray) -> np.ndarray:
    return Looking(mean, picture_viewer(images).cut, np.arange(len(images))).features(shapes)
