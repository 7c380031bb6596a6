"""Fitting a model to new images."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from aamjax.batching import Batched, in_threads
from aamjax.checks import as_boxes, as_shapes, same_points
from aamjax.errors import InputError
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.confidence import Rating
from aamjax.fitting.fitter import Fitter, Use, fit_crop, make_fitter
from aamjax.fitting.lucas_kanade import History
from aamjax.fitting.problem import table_kinds
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource, as_images
from aamjax.io.video import Video
from aamjax.model import Model
from aamjax.numerics import concatenated, with_rows
from aamjax.pipeline.encoding import Encoding
from aamjax.pipeline.locating import Found, find
from aamjax.pipeline.objects import Fits, judged, whole_image_boxes
from aamjax.placement import flipped, is_flat, other_ways, place, to_crop, to_image, windows_of
from aamjax.regression.locator import sizes_for
from aamjax.runtime.devices import batch_size, from_leader, replicated, shared_out
from aamjax.runtime.progress import progress_bar
from aamjax.shape.procrustes import misses, overlaid

_fit_crops = Batched(lambda *arguments: fit_crop(*arguments)._replace(state=None), shared=1)
_LATEST: weakref.WeakKeyDictionary[Model, tuple[Any, Fitter | None]] = weakref.WeakKeyDictionary()

_ONE_BY_ONE = 4
_BATCHES_A_PART = 64
_BYTES_A_PART = 256 * 10**6
_CONVINCING = 0.9  # A face that is fitted upside down can reach 0.7.
_LIKELY = 0.5
_BETTER = 0.2  # The share of its doubt that any other fit must remove.
_FAR, _MANY = 0.25, 0.2
_SEEN_FLIP = 0.85  # A flip's weight in a search, if the training objects faced either way.
_UNSEEN_FLIP = 0.75


class Regions(NamedTuple):
    """Where some objects lie: in their boxes if those are ``given``, or else in their images."""

    corners: np.ndarray
    given: bool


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
        boxes: (objects, 4): x_min, y_min, x_max, y_max. Without them, each image has one object.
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
    corners, shapes = checked_starts(model, count, boxes, initial)
    fitter = fitter_for(model, algorithm, use, iterations, history)
    size = 1 if count <= _ONE_BY_ONE else size_for(fitter)
    doubts = use != "cascade" or model.turn_below > 1  # The cascade alone is chosen for its speed.
    fitting = Batches(model, fitter, size, model.turn_below * doubts)

    def fitted(progress: Callable[[int], object], rows: np.ndarray) -> Fits:
        chosen = [images[row] for row in rows.tolist()]
        if shapes is not None:
            return fitting.once(chosen, shapes[rows], progress)
        regions = regions_of(chosen, None if corners is None else corners[rows])
        return fitting.retried(fitting.once(chosen, regions, progress), chosen, regions)

    def parts() -> Iterator[Fits]:
        batches = _BATCHES_A_PART
        if isinstance(images, Video):  # A part's frames are held together.
            batches = int(np.clip(_BYTES_A_PART / images[0].nbytes / batch_size(), 1, batches))
        # Machines differ in their batches, but all must exchange the same rows.
        length = int(from_leader(b"%d" % (batches * batch_size() * jax.process_count())))
        with progress_bar("Fitting", count - skip, progress) as bar:
            for first in range(skip, count, length):
                rows = np.arange(first, min(first + length, count))
                yield shared_out(
                    partial(fitted, lambda n: bar.update(n * jax.process_count())), rows
                )

    return parts()


def starting_shapes(
    model: Model,
    images: Sequence[ImageSource],
    boxes: ArrayLike | None = None,
    initial: ArrayLike | None = None,
) -> np.ndarray:
    """Where `fit` starts, given the same arguments."""
    corners, shapes = checked_starts(model, len(images), boxes, initial)
    return _starts(model, images, regions_of(images, corners)) if shapes is None else shapes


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


def size_for(fitter: Fitter) -> int:
    """The images in one of its batches."""
    return batch_size(in_turn=fitter.maps is not None)


class Batches:
    """Fits in batches of one size. Below a recognition, it tries other starts too."""

    def __init__(self, model: Model, fitter: Fitter, size: int, turn_below: float = 0.0) -> None:
        self._model, self._fitter, self._size, self._turn_below = model, fitter, size, turn_below

    def once(
        self,
        images: Sequence[ImageSource],
        starts: np.ndarray | Regions,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Fits:
        """One fit from each starting shape, or in each region, in this process."""

        def batch(first: int) -> Fits:
            chosen = slice(first, first + self._size)
            if isinstance(starts, Regions):
                regions = starts._replace(corners=starts.corners[chosen])
                return self._batch(images[chosen], _starts(self._model, images[chosen], regions))
            return self._batch(images[chosen], starts[chosen])

        parts = []
        for part in in_threads(batch, range(0, len(images), self._size)):
            parts.append(part)
            progress(len(part.shapes))
        return concatenated(parts)

    def retried(self, fits: Fits, images: Sequence[ImageSource], regions: Regions) -> Fits:
        """With doubtful fits made again from other starts. A flip must at least halve the doubt."""
        model, mean = self._model, np.asarray(self._model.mean_shape)
        doubtful, ways = fits.recognition < self._turn_below, other_ways(model.symmetric)
        if model.search and self._turn_below and not _searches(model, regions):
            far = misses(fits.shapes, place(mean, model.placement, regions.corners)) > _FAR
            # If many have gone far, the boxes are of another kind, and others will have stuck.
            doubtful |= far | (far.mean() > _MANY)
        if not len(rows := np.flatnonzero(doubtful & (fits.status != "unreadable"))):
            return fits
        if model.search:
            some = regions._replace(corners=regions.corners[rows])
            chosen = [images[x] for x in rows.tolist()]
            # Where objects face either way, the locator alone cannot confirm a fit.
            fitted = None if model.turn_below > 1 else fits.shapes[rows]
            starts, _, flips = searched_for(model, chosen, some, ways, fitted)
            if not (new := ~np.isnan(starts[:, 0, 0])).any():
                return fits
            starts, flips, rows, each = starts[new], flips[new], rows[new], rows[new]
        else:
            each, flips = np.repeat(rows, len(ways)), np.tile(ways, len(rows))
            starts = flipped(
                place(mean, model.placement, boxes := regions.corners[each]), boxes, flips
            )
        again, before = (
            self.once([images[x] for x in each.tolist()], starts),
            fits.recognition[each],
        )
        enough = _LIKELY if model.turn_below > 1 else _CONVINCING
        bar = np.where(flips, np.maximum((1 + before) / 2, enough), before + (1 - before) * _BETTER)
        best = again.recognition.reshape(len(rows), -1).argmax(1) + np.searchsorted(each, rows)
        best = best[again.recognition[best] > bar[best]]
        return with_rows(fits, each[best], again, best)

    def _batch(self, images: Sequence[ImageSource], starts: np.ndarray) -> Fits:
        crop, count, size = self._model.crop, len(images), self._size
        transforms = crop.transforms(np.asarray(self._model.mean_shape), starts)
        crops, sizes = cut_crops(crop, images, transforms)
        encoder = self._fitter.maps and self._model.search and self._model.search.encoder
        tokens = encoder and Encoding(encoder).tokens(crop, images, transforms)
        inputs = (crops, to_crop(transforms, starts), windows_of(transforms, sizes), tokens)
        padded = jax.tree.map(
            lambda x: x if count == size else np.resize(x, (size, *x.shape[1:])), inputs
        )
        found = jax.tree.map(lambda x: np.asarray(x)[:count], _fit_crops(self._fitter, *padded))
        shapes = to_image(transforms, found.shape)
        rating, flat = Rating(found.confidence, found.errors), is_flat(crops)
        fits = judged(shapes, rating, found.evidence, sizes, flat, transforms, found.diverged)
        if found.history is None:
            return fits
        steps = to_image(transforms, found.history.shapes.reshape(count, -1, 2))
        steps = steps.reshape(found.history.shapes.shape)
        steps[fits.status == "unreadable"] = np.nan
        return fits._replace(history=History(steps, found.history.costs))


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
) -> Found:
    """`find`, with the model's search and sizes: upright, and under those ``flips``."""
    assert model.search is not None
    sizes = sizes_for(model.search.locator, model.uses_boxes, regions.given)
    ways = {0: 1.0} | dict.fromkeys(flips, _SEEN_FLIP if model.turn_below > 1 else _UNSEEN_FLIP)
    return find(model.search, images, regions.corners, sizes, ways, fitted)


def regions_of(images: Sequence[ImageSource], boxes: np.ndarray | None) -> Regions:
    """The boxes, or else the whole images."""
    return Regions(whole_image_boxes(images) if boxes is None else boxes, boxes is not None)


def _searches(model: Model, regions: Regions) -> bool:
    return bool(model.search and (model.search.always or regions.given != model.uses_boxes))


def _starts(model: Model, images: Sequence[ImageSource], regions: Regions) -> np.ndarray:
    if _searches(model, regions):
        return searched_for(model, images, regions).shapes
    return place(np.asarray(model.mean_shape), model.placement, regions.corners)
