"""Fitting images in batches: their crops go in, and fits in the images' pixels come out."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from aamjax.batching import Batched, in_threads
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.confidence import Rating
from aamjax.fitting.fitter import Fitter, Use, fit_crop, make_fitter
from aamjax.fitting.lucas_kanade import History
from aamjax.fitting.problem import table_kinds
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource
from aamjax.model import ConfidenceModel, Model
from aamjax.numerics import concatenated
from aamjax.pipeline.encoding import Encoding
from aamjax.pipeline.fits import Fits, judged
from aamjax.pipeline.starts import Regions, starts_in
from aamjax.placement import (
    Crop,
    is_flat,
    to_crop,
    to_image,
    windows_of,
)
from aamjax.regression.cascade import Regressions
from aamjax.runtime.devices import batch_size, replicated

_fit_crops = Batched(lambda *arguments: fit_crop(*arguments)._replace(state=None), shared=1)
_LATEST: weakref.WeakKeyDictionary[Model, tuple[Any, Fitter | None]] = weakref.WeakKeyDictionary()

_ONE_BY_ONE = 4
_CASCADE_BATCHES = 4  # A cascade alone is so quick that the work for each batch would show.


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
    """Fits in batches of one size, which suits the fitter and so many images in all."""

    def __init__(self, model: Model, fitter: Fitter, count: int) -> None:
        self.model, self._fitter, self._crop = model, fitter, model.crop
        self._size = batch_size(in_turn=fitter.maps is not None)
        if fitter.cascade and not fitter.problems:
            self._fitter, self._crop = _coarsened(fitter, model.crop)
            self._size *= _CASCADE_BATCHES
        if count <= _ONE_BY_ONE:
            self._size = 1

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
                return self._batch(images[chosen], starts_in(self.model, images[chosen], regions))
            return self._batch(images[chosen], starts[chosen])

        parts = []
        for part in in_threads(batch, range(0, len(images), self._size)):
            parts.append(part)
            progress(len(part.shapes))
        return concatenated(parts)

    def _batch(self, images: Sequence[ImageSource], starts: np.ndarray) -> Fits:
        crop, count, size = self._crop, len(images), self._size
        transforms = crop.transforms(np.asarray(self.model.mean_shape), starts)
        crops, sizes = cut_crops(crop, images, transforms)
        encoder = self._fitter.maps and self.model.search and self.model.search.encoder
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


def _coarsened(fitter: Fitter, crop: Crop) -> tuple[Fitter, Crop]:
    """For a crop that is cut at the finest octave which the cascade reads."""
    skipped = min(fitter.confidence.frame.octave, *(x.frame.octave for x in fitter.cascade))

    def lowered[T: (Regressions, ConfidenceModel)](part: T) -> T:
        return replace(part, frame=replace(part.frame, octave=part.frame.octave - skipped))

    cascade, judge = tuple(map(lowered, fitter.cascade)), lowered(fitter.confidence)
    return replace(fitter, cascade=cascade, confidence=judge), replace(
        crop,
        height=crop.height >> skipped,
        width=crop.width >> skipped,
        resolution=crop.resolution / 2**skipped,
    )
