"""What `fit` and `construct` share: boxes before the work, and statuses after it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aamjax.fitting.confidence import Evidence, Rating
from aamjax.fitting.lucas_kanade import History
from aamjax.io.images import ImageSource, UnreadableImage, image_size
from aamjax.io.provenance import settled
from aamjax.io.records import Record, as_errors
from aamjax.shape.procrustes import size
from aamjax.status import DOUBTFUL, FITTED


class Fits(NamedTuple):
    """One entry for each object.

    Attributes:
        shapes: (objects, points, 2), in its image's pixels. NaN if the image was unreadable.
        status: ``ok``, ``doubtful``, ``labelled``, ``diverged``, ``outside``, ``flat`` or
            ``unreadable``.
        confidence: The estimated chance that the error is under 0.05 of the object's size.
        history: If asked for, the shapes (objects, steps, points, 2) and the costs (objects, steps)
            of the generative fit. A level of k iterations adds k + 1 steps. The shapes are
            blended as the levels' results are, so the last is the fit.
        mirrored: Which objects are mirror images of the model's.
        errors: (objects, points): each landmark's expected error, in pixels. Nine in ten true
            points lie within twice that. NaN for labels and failed fits.
        evidence: What those and the confidence come from.
    """

    shapes: np.ndarray
    status: np.ndarray
    confidence: np.ndarray
    history: History | None
    mirrored: np.ndarray
    errors: np.ndarray | None = None
    evidence: Evidence | None = None

    @property
    def recognition(self) -> np.ndarray:
        """From 0 to 1: how much each fit is like the model's others, right or wrong."""
        assert self.evidence is not None
        return np.asarray(self.evidence.recognition)

    def records(self, names: Sequence[str]) -> list[Record]:
        """The fits under their images' names, for `write_annotations`."""
        errors = self.shapes[..., 0] * np.nan if self.errors is None else self.errors
        columns = (self.status.tolist(), self.confidence.tolist(), self.mirrored.tolist(), errors)
        return [
            Record(
                name,
                settled(shape) if status in FITTED else shape,
                status=status,
                confidence=confidence,
                mirrored=mirrored,
                errors=as_errors(each),
            )
            for name, shape, status, confidence, mirrored, each in zip(
                names, self.shapes, *columns, strict=True
            )
        ]


def whole_image_boxes(images: Sequence[ImageSource]) -> np.ndarray:
    """Each image as its own box. An unreadable one gets any box, and is reported when it is cut."""

    def box(image: ImageSource) -> list[float]:
        try:
            width, height = image_size(image)
        except UnreadableImage:
            width = height = 1
        return [-0.5, -0.5, width - 0.5, height - 0.5]

    return np.reshape([box(image) for image in images], (-1, 4))


def judged(
    shapes: np.ndarray,
    rating: Rating,
    evidence: Evidence,
    sizes: np.ndarray,
    flat: np.ndarray,
    transforms: np.ndarray,
    diverged: np.ndarray | bool = False,
) -> Fits:
    """Fits with their statuses, given their images' sizes and crops' maps."""
    x, y, width, height = shapes[..., 0] + 0.5, shapes[..., 1] + 0.5, sizes[:, :1], sizes[:, 1:]
    seen = ((x >= 0) & (x <= width) & (y >= 0) & (y <= height)).mean(1)
    unreadable: np.ndarray = sizes[:, 0] == 0
    faults = [unreadable, seen < 0.2, flat, np.broadcast_to(diverged, flat.shape)]
    sound = ~np.any(faults, 0)
    sure, recognition = (np.nan_to_num(x) * seen * sound for x in (rating[0], evidence.recognition))
    names = ["unreadable", "outside", "flat", "diverged", "doubtful"]
    status = np.select([*faults, sure < DOUBTFUL], names, "ok")
    errors = np.asarray(rating.errors) * size(shapes)[:, None]
    errors[~sound] = np.nan
    shapes[unreadable] = np.nan
    mirrored = np.linalg.det(transforms[:, :, :2]) < 0
    evidence = evidence._replace(recognition=recognition)
    return Fits(shapes, status, sure, None, mirrored, errors, evidence)
