"""Fitting a model to new images."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from aamjax.batching import Batched, in_threads
from aamjax.checks import as_boxes, as_shapes, same_points
from aamjax.errors import InputError
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.fitter import Fitter, Use, fit_crop, make_fitter
from aamjax.fitting.lucas_kanade import History
from aamjax.fitting.problem import table_kinds
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource, as_images
from aamjax.io.video import Video
from aamjax.model import Model
from aamjax.numerics import concatenated, with_rows
from aamjax.pipeline.locating import locate
from aamjax.pipeline.objects import Fits, judged, whole_image_boxes
from aamjax.placement import boxes_around, flipped, is_flat, place, to_crop, to_image
from aamjax.runtime.devices import batch_size, from_leader, joined, own_share, replicated
from aamjax.runtime.progress import progress_bar
from aamjax.shape.procrustes import overlaid

_fit_crops = Batched(lambda *arguments: fit_crop(*arguments)._replace(state=None), shared=1)
_LATEST: weakref.WeakKeyDictionary[Model, tuple[Any, Fitter | None]] = weakref.WeakKeyDictionary()

_ONE_BY_ONE = 4
_BATCHES_A_PART = 64
_BYTES_A_PART = 256 * 10**6
_CONVINCING = 0.9  # A face that is fitted upside down can reach 0.7.
_LIKELY = 0.5


class Starts(NamedTuple):
    """Objects' starting shapes, the boxes that they are flipped in, and all of a locator's."""

    shapes: np.ndarray
    boxes: np.ndarray
    rivals: np.ndarray | None = None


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
    parts = fit_stream(
        model, images, boxes, initial=initial, use=use, algorithm=algorithm,
        iterations=iterations, history=history, progress=progress,
    )  # fmt: skip
    return concatenated(list(parts))


def fit_stream(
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
    skip: int = 0,
) -> Iterator[Fits]:
    """`fit`, a few thousand objects at a time and in order, after the first ``skip``."""
    count = len(as_images(images))
    corners, shapes = _checked(model, count, boxes, initial)
    fitter = fitter_for(model, algorithm, use, iterations, history)
    size = 1 if count <= _ONE_BY_ONE else batch_size()
    # Starting shapes say which way objects face. The cascade alone is chosen for its speed.
    doubts = shapes is None and (use != "cascade" or model.turn_below > 1)
    fitting = Batches(model, fitter, size, model.turn_below * doubts)

    def prepared(rows: np.ndarray) -> tuple[list[ImageSource], Starts]:
        chosen = [images[row] for row in rows.tolist()]
        return chosen, _starts(
            model, chosen, *(x if x is None else x[rows] for x in (corners, shapes))
        )

    def parts() -> Iterator[Fits]:
        batches = _BATCHES_A_PART
        if isinstance(images, Video):  # A part's frames are held together.
            batches = int(np.clip(_BYTES_A_PART / images[0].nbytes / batch_size(), 1, batches))
        # Machines differ in their batches, but all must exchange the same rows.
        length = int(from_leader(b"%d" % (batches * batch_size() * jax.process_count())))
        with progress_bar("Fitting", count - skip, progress) as bar:
            for first in range(skip, count, length):
                rows = np.arange(first, min(first + length, count))
                yield fitting.shared(rows, prepared, bar.update)[0]

    return parts()


def starting_shapes(
    model: Model,
    images: Sequence[ImageSource],
    boxes: ArrayLike | None = None,
    initial: ArrayLike | None = None,
) -> np.ndarray:
    """Where `fit` starts, given the same arguments."""
    return _starts(model, images, *_checked(model, len(images), boxes, initial)).shapes


def fitter_for(
    model: Model,
    algorithm: Algorithm | None,
    use: Use = "both",
    iterations: int | None = None,
    history: bool = False,
) -> Fitter:
    """`make_fitter`, on the devices. A model's latest is kept, so fitting again is quick."""
    algorithm, settings = algorithm or Algorithm(), (use, iterations, history)
    wanted = (settings, table_kinds(algorithm), jax.enable_x64.value)
    key, fitter = _LATEST.get(model, (None, None))
    if fitter is None or key != wanted:
        fitter = replicated(make_fitter(model, algorithm, *settings))
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(fitter)):
            _LATEST[model] = wanted, fitter
    return replace(fitter, problems=tuple(replace(x, algorithm=algorithm) for x in fitter.problems))


class Batches:
    """Fits in batches of one size. Below a confidence, it tries other starts too."""

    def __init__(self, model: Model, fitter: Fitter, size: int, turn_below: float = 0.0) -> None:
        self._model, self._fitter, self._size, self._turn_below = model, fitter, size, turn_below

    def shared(
        self,
        rows: np.ndarray,
        prepared: Callable[[np.ndarray], tuple[list[ImageSource], Starts]],
        progress: Callable[[int], object] = lambda count: None,
    ) -> tuple[Fits, np.ndarray]:
        """Fits, and the start that each needed: a flip, or else a locator's hypothesis."""
        own = own_share(len(rows))
        images, (starts, boxes, rivals) = prepared(rows[own] if own.any() else rows[:1])
        fits = self.once(images, starts, lambda count: progress(count * jax.process_count()))
        flips = np.zeros(len(starts), int)
        doubtful = np.flatnonzero(
            (fits.confidence < self._turn_below) & (fits.status != "unreadable")
        )
        if len(doubtful):
            if rivals is None:  # A flip must be sure, and must at least halve the doubt.
                ways = [3] if self._model.symmetric else [1, 2, 3]
                enough = _LIKELY if self._turn_below > 1 else _CONVINCING
                bar = np.maximum((1 + fits.confidence) / 2, enough)
            else:
                ways, bar = list(range(1, rivals.shape[1])), np.maximum(fits.confidence, _LIKELY)
            each, way = np.repeat(doubtful, len(ways)), np.tile(ways, len(doubtful))
            others = (
                flipped(starts[each], boxes[each], way) if rivals is None else rivals[each, way]
            )
            again = self.once([images[x] for x in each], others)
            best = again.confidence.reshape(-1, len(ways)).argmax(1)
            best = best + np.arange(0, len(each), len(ways))
            best = best[again.confidence[best] > bar[doubtful]]
            fits = with_rows(fits, each[best], again, best)
            flips[each[best]] = way[best]
        return joined(jax.tree.map(lambda x: x[: own.sum()], (fits, flips)), own, len(rows))

    def once(
        self,
        images: Sequence[ImageSource],
        starts: np.ndarray,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Fits:
        """One fit from each start, in this process."""

        def batch(first: int) -> Fits:
            chosen = slice(first, first + self._size)
            return self._batch(images[chosen], starts[chosen])

        parts = []
        for part in in_threads(batch, range(0, len(images), self._size)):
            parts.append(part)
            progress(len(part.shapes))
        return concatenated(parts)

    def _batch(self, images: Sequence[ImageSource], starts: np.ndarray) -> Fits:
        crop, count, size = self._model.crop, len(images), self._size
        transforms = crop.transforms(np.asarray(self._model.mean_shape), starts)
        crops, sizes = cut_crops(crop, images, transforms)
        windows = (transforms / np.maximum(sizes, 1)[..., None]).astype(np.float32)
        inputs = (crops, to_crop(transforms, starts), windows)
        padded = (x if count == size else np.resize(x, (size, *x.shape[1:])) for x in inputs)
        found = jax.tree.map(lambda x: np.asarray(x)[:count], _fit_crops(self._fitter, *padded))
        shapes = to_image(transforms, found.shape)
        fits = judged(shapes, found.confidence, sizes, is_flat(crops), transforms, found.diverged)
        if found.history is None:
            return fits
        steps = to_image(transforms, found.history.shapes.reshape(count, -1, 2))
        steps = steps.reshape(found.history.shapes.shape)
        steps[fits.status == "unreadable"] = np.nan
        return fits._replace(history=History(steps, found.history.costs))


def _checked(
    model: Model, count: int, boxes: ArrayLike | None, initial: ArrayLike | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    if initial is not None:
        shapes = as_shapes(initial, "initial shapes", count)
        same_points(shapes, "The initial shapes", len(model.mean_shape), "the model")
        return None, shapes
    if model.uses_boxes and boxes is None:
        raise InputError(
            "This model was built with boxes, and these images have none. Give boxes (aamjax "
            "detect, boxes.csv or --boxes) or starting landmarks (--initial)."
        )
    if not model.uses_boxes and boxes is not None:
        raise InputError(
            "This model was built on whole images, so it cannot start from boxes. Leave them out "
            "(--boxes none), or build a model with boxes."
        )
    return None if boxes is None else as_boxes(boxes, "boxes", count), None


def _starts(
    model: Model, images: Sequence[ImageSource], boxes: np.ndarray | None, shapes: np.ndarray | None
) -> Starts:
    mean = np.asarray(model.mean_shape)
    if shapes is not None:
        shapes = np.where(np.isnan(shapes), overlaid(mean, shapes), shapes)
        return Starts(shapes, boxes_around(shapes))
    if model.locator:
        found = locate(model.locator, images)
        return Starts(found[:, 0], boxes_around(found[:, 0]), found)
    boxes = whole_image_boxes(images) if boxes is None else boxes
    return Starts(place(mean, model.placement, boxes), boxes)
