"""Where a fit starts: at a given shape, in a box, or where a search finds the object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax.checks import as_boxes, as_shapes, same_points
from aamjax.errors import InputError
from aamjax.fitting.confidence import CUES
from aamjax.io.images import ImageSource
from aamjax.model import Model
from aamjax.pipeline.fits import whole_image_boxes
from aamjax.pipeline.locating import Found, find
from aamjax.placement import place
from aamjax.regression.locator import sizes_for
from aamjax.shape.procrustes import overlaid

_SEEN_FLIP = 0.85  # A flip's weight in a search, if objects are known to face either way.
_UNSEEN_FLIP = 0.75


class Regions(NamedTuple):
    """Where some objects lie: in their boxes if those are ``given``, or else in their images."""

    corners: np.ndarray
    given: bool


def starting_shapes(
    model: Model,
    images: Sequence[ImageSource],
    boxes: ArrayLike | None = None,
    initial: ArrayLike | None = None,
) -> np.ndarray:
    """Where `fit` starts, given the same arguments."""
    corners, shapes = checked_starts(model, len(images), boxes, initial)
    return starts_in(model, images, regions_of(images, corners)) if shapes is None else shapes


def checked_starts(
    model: Model, count: int, boxes: ArrayLike | None, initial: ArrayLike | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The boxes, or else the initial shapes with their gaps filled, if the model can use them."""
    if initial is not None:
        shapes = as_shapes(initial, "initial shapes", count)
        same_points(shapes, "The initial shapes", len(model.mean_shape), "the model")
        return None, np.where(
            np.isnan(shapes), overlaid(np.asarray(model.mean_shape), shapes), shapes
        )
    if model.uses_boxes and boxes is None and not model.search:
        raise InputError(
            "This model was built with boxes, and these images have none. Give boxes (aamjax "
            "detect, boxes.csv or --boxes) or starting landmarks (--initial)."
        )
    if not model.uses_boxes and boxes is not None and not model.search:
        raise InputError(
            "This model was built on whole images, so it cannot start from boxes. Leave them out "
            "(--boxes none), or build a model with boxes."
        )
    return None if boxes is None else as_boxes(boxes, "boxes", count), None


def searched_for(
    model: Model,
    images: Sequence[ImageSource],
    regions: Regions,
    flips: Sequence[int] = (),
    fitted: np.ndarray | None = None,
    guesses: np.ndarray | None = None,
) -> Found:
    """`find`, with the model's search and sizes: upright, and under those ``flips``."""
    assert model.search is not None
    sizes = sizes_for(model.search.locator, model.uses_boxes, regions.given)
    ways = {0: 1.0} | dict.fromkeys(flips, _SEEN_FLIP if model.always_flips else _UNSEEN_FLIP)
    calibration, usual = model.confidence.calibration, 1.0
    if calibration and guesses is None:
        usual = float(np.exp(calibration.usual[CUES.index("response")]))
    where = images, regions.corners, sizes, ways
    return find(model.search, *where, fitted, guesses=guesses, usual_response=usual)


def regions_of(images: Sequence[ImageSource], boxes: np.ndarray | None) -> Regions:
    """The boxes, or else the whole images."""
    return Regions(whole_image_boxes(images) if boxes is None else boxes, boxes is not None)


def searches(model: Model, regions: Regions) -> bool:
    """Whether each object in such regions is searched for at once."""
    return bool(model.search and (model.search.always or regions.given != model.uses_boxes))


def starts_in(model: Model, images: Sequence[ImageSource], regions: Regions) -> np.ndarray:
    """A starting shape in each region."""
    if searches(model, regions):
        return searched_for(model, images, regions).shapes
    return place(np.asarray(model.mean_shape), model.placement, regions.corners)
