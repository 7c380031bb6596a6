"""Choosing the images that are most worth labelling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from aamjax.checks import as_boxes
from aamjax.construction.choosing import farthest, representatives
from aamjax.construction.label_looks import Looking
from aamjax.errors import InputError
from aamjax.io.datasets import Labelled
from aamjax.io.images import ImageSource, as_images
from aamjax.model import Model
from aamjax.pipeline.crop_set import picture_viewer
from aamjax.pipeline.fit import fit
from aamjax.pipeline.starts import regions_of
from aamjax.pipeline.supervision import rows_among
from aamjax.samples import some_of
from aamjax.shape.procrustes import deviations_from, overlaid, size

MOST_CANDIDATES = 3000

_GRID = np.indices((4, 4)).reshape(2, -1).T / 4 + 1 / 8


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

    Without a model, each is like many others, and unlike those that are labelled or chosen before
    it. With one, each is the most unlike those, in its fitted shape and in what lies under it. Of
    very many, an evenly spaced 3,000 are considered.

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
        mean = (_GRID - 0.5) / size(_GRID)
        shapes = _grids(regions)
    else:
        mean, fits = np.asarray(model.mean_shape), fit(model, some, corners, progress=progress)
        shapes = np.where(np.isnan(fits.shapes), mean, fits.shapes)
    looks = _looks(mean, some, shapes)
    if not len(free := np.flatnonzero((np.linalg.norm(looks, axis=1) > 0.5) & ~done)):
        raise InputError("No image is left to label: each is labelled, blank or unreadable.")
    if model is None:
        known = looks[:0]
        if labelled is not None:
            known = _looks(mean, labelled.images, _grids(_regions(labelled, boxes is not None)))
        return rows[free[representatives(looks[free], known, count)]]

    looks, shapes = looks[free], shapes[free]
    if labelled is not None:
        labels = np.asarray(labelled.shapes, float)
        labels = np.where(np.isnan(labels), overlaid(mean, labels), labels)
        looks, shapes = np.r_[looks, _looks(mean, labelled.images, labels)], np.r_[shapes, labels]
    both = np.hstack(
        [x / np.sqrt(x.var(0).sum() + 1e-12) for x in (looks, deviations_from(mean, shapes))]
    )
    weights = 2 - fits.recognition[free]  # A lost fit's shape may be ordinary.
    return rows[free[farthest(both[: len(free)], weights, both[len(free) :], count)]]


def _regions(labelled: Labelled, boxed: bool) -> np.ndarray:
    """Like the candidates': whole images, or boxes. A label without one gets its own extent."""
    if not boxed:
        return regions_of(labelled.images, None).corners
    around = np.c_[np.nanmin(labelled.shapes, 1), np.nanmax(labelled.shapes, 1)]
    given = around if labelled.boxes is None else np.asarray(labelled.boxes, float)
    return np.where(np.isnan(given), around, given)


def _grids(regions: np.ndarray) -> np.ndarray:
    return regions[:, None, :2] + _GRID * (regions[:, 2:] - regions[:, :2])[:, None]


def _looks(mean: np.ndarray, images: Sequence[ImageSource], shapes: np.ndarray) -> np.ndarray:
    return Looking(mean, picture_viewer(images).cut, np.arange(len(images))).features(shapes)
