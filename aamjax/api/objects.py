"""What `fit` and `construct` share: boxes before the work, and statuses after it."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError
from aamjax.fitting.loop import History
from aamjax.io.images import ImageSource, UnreadableImage, image_size


class Fits(NamedTuple):
    """One entry for each object.

    Attributes:
        shapes: (objects, points, 2), in its image's pixels. NaN if the image was unreadable.
        status: ``ok``, ``labelled``, ``diverged``, ``outside``, ``flat`` or ``unreadable``.
        confidence: From 0 to 1.
        history: If asked for, the shapes (objects, steps, points, 2) and the costs (objects, steps)
            of the generative fit. A level of k iterations adds k + 1 steps.
    """

    shapes: np.ndarray
    status: np.ndarray
    confidence: np.ndarray
    history: History | None = None


def as_images(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    """``images`` as a sequence, which may load its items on demand."""
    if isinstance(images, str | os.PathLike):
        raise InputError("Give a list of images. For a folder, use read_objects(folder).images.")
    if not len(images):
        raise InputError("There are no images.")
    return images


def whole_image_boxes(images: Sequence[ImageSource]) -> np.ndarray:
    """Each image as its own box. An unreadable one gets any box, and is reported when it is cut."""

    def box(image: ImageSource) -> list[float]:
        try:
            width, height = image_size(image)
        except UnreadableImage:
            width = height = 1
        return [-0.5, -0.5, width - 0.5, height - 0.5]

    return np.array([box(image) for image in images])


def judged(
    shapes: np.ndarray,
    confidence: np.ndarray,
    sizes: np.ndarray,
    flat: np.ndarray,
    diverged: np.ndarray | bool = False,
) -> Fits:
    """Fits with their statuses, given their images' sizes. Unseen points lower the confidence."""
    x, y, width, height = shapes[..., 0] + 0.5, shapes[..., 1] + 0.5, sizes[:, :1], sizes[:, 1:]
    seen = ((x >= 0) & (x <= width) & (y >= 0) & (y <= height)).mean(1)
    unreadable: np.ndarray = sizes[:, 0] == 0
    faults = [unreadable, seen < 0.2, flat, np.broadcast_to(diverged, flat.shape)]
    status = np.select(faults, ["unreadable", "outside", "flat", "diverged"], "ok")
    shapes[unreadable] = np.nan
    return Fits(shapes, status, np.where(status == "ok", confidence * seen, 0.0))
