"""Fitting a model to new images."""

from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from aamjax.api.objects import Fits, as_images, judged, whole_image_boxes
from aamjax.api.progress import progress_bar
from aamjax.batching import Batched, batch_size, in_threads
from aamjax.checks import as_boxes, as_shapes, same_points
from aamjax.errors import InputError
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.fitter import Use, fit_crop, make_fitter
from aamjax.fitting.loop import History
from aamjax.io.crops import cut_crops, is_flat
from aamjax.io.images import ImageSource
from aamjax.model import Model
from aamjax.placement import place, to_crop, to_image
from aamjax.procrustes import overlaid

fit_crops = Batched(fit_crop, shared=1)
"""`fit_crop` for a batch of crops, which may already be on the device."""

_ONE_BY_ONE = 4


def fit(
    model: Model,
    images: Sequence[ImageSource],
    boxes: ArrayLike | None = None,
    *,
    initial: ArrayLike | None = None,
    use: Use = "both",
    algorithm: Algorithm | None = None,
    iterations: int | None = None,
    history: bool = False,
    progress: bool = False,
) -> Fits:
    """Find the landmarks of one object in each image.

    Args:
        model: From `construct`, `train` or `load_model`.
        images: Arrays or file names, of any sizes. Repeat an image for each object in it.
        boxes: (objects, 4): x_min, y_min, x_max, y_max. Give them if the model was built with them.
        initial: (objects, points, 2): shapes to start from, in place of boxes.
        use: The cascade and then the generative model, or either alone.
        algorithm: The generative fit's parts. By default, alternating Gauss-Newton.
        iterations: Steps at each generative level, in place of the model's own numbers.
        history: Also return the shape and cost at each generative iteration.
        progress: Show a progress bar.
    """
    images = as_images(images)
    starts = starting_shapes(model, images, boxes, initial)
    fitter = make_fitter(model, algorithm or Algorithm(), use, iterations, history)
    size = 1 if len(images) <= _ONE_BY_ONE else batch_size()
    mean = np.asarray(model.mean_shape)

    def fit_batch(first: int) -> Fits:
        count = min(size, len(images) - first)
        shapes = starts[first : first + count]
        transforms = model.crop.transforms(mean, shapes)
        crops, sizes = cut_crops(model.crop, [images[first + i] for i in range(count)], transforms)
        windows = (transforms / np.maximum(sizes, 1)[..., None]).astype(np.float32)
        inputs = (crops, to_crop(transforms, shapes), windows)
        padded = (x if count == size else np.resize(x, (size, *x.shape[1:])) for x in inputs)
        found = jax.tree.map(lambda x: np.asarray(x)[:count], fit_crops(fitter, *padded))
        shapes = to_image(transforms, found.shape)
        fits = judged(shapes, found.confidence, sizes, is_flat(crops), found.diverged)
        if not history:
            return fits
        steps = to_image(transforms, found.history.shapes.reshape(count, -1, 2))
        steps = steps.reshape(found.history.shapes.shape)
        steps[fits.status == "unreadable"] = np.nan
        return fits._replace(history=History(steps, found.history.costs))

    parts = []
    with progress_bar("Fitting", len(images), progress) as bar:
        for part in in_threads(fit_batch, range(0, len(images), size)):
            parts.append(part)
            bar.update(len(part.shapes))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def starting_shapes(
    model: Model,
    images: Sequence[ImageSource],
    boxes: ArrayLike | None = None,
    initial: ArrayLike | None = None,
) -> np.ndarray:
    """Where `fit` starts, given the same arguments."""
    mean = np.asarray(model.mean_shape)
    if initial is not None:
        shapes = as_shapes(initial, "initial shapes", len(images))
        same_points(shapes, "The initial shapes", len(mean), "the model")
        return np.where(np.isnan(shapes), overlaid(mean, shapes), shapes)
    if model.uses_boxes and boxes is None:
        raise InputError(
            "This model was built with boxes, and these images have none. Give boxes (boxes.csv "
            "or --boxes) or starting landmarks (--initial)."
        )
    if not model.uses_boxes and boxes is not None:
        raise InputError(
            "This model was built on whole images, so it cannot start from boxes. Leave them out "
            "(--boxes none), or build a model with boxes."
        )
    corners = whole_image_boxes(images) if boxes is None else as_boxes(boxes, "boxes", len(images))
    return place(mean, model.placement, corners)
