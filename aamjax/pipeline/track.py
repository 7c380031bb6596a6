"""Following objects through the frames of a video."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from aamjax.fitting.algorithm import Algorithm
from aamjax.io.images import ImageSource, as_images
from aamjax.model import Model
from aamjax.numerics import concatenated
from aamjax.pipeline.batches import Batches, fitter_for
from aamjax.pipeline.fits import Fits
from aamjax.pipeline.retrying import retried
from aamjax.pipeline.starts import (
    Regions,
    checked_starts,
    regions_of,
    searched_for,
    starting_shapes,
)
from aamjax.runtime.progress import progress_bar
from aamjax.shape.procrustes import size

FOUND = 0.5
"""The next frame starts from the last fit that had this recognition."""

_LOST = 0.9  # Of the recognition that is expected.
_FORGETTING = 0.05  # Slow, so that a slow drift off the object counts as a drop too.
_AROUND = 0.35 * np.array([[x, y] for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])


def track(
    model: Model,
    frames: Sequence[ImageSource],
    boxes: ArrayLike | None = None,
    *,
    initial: ArrayLike | None = None,
    algorithm: Algorithm | None = None,
    iterations: int | None = None,
    progress: bool = False,
) -> Fits:
    """Fit each frame from the last. The result has a row for each object, frame by frame.

    A frame gets the generative fit alone. If recognition drops, the cascade runs from the last good
    pose, and if that fails too, from places around it, and from where the model's search puts it.
    One that is still lost is tried the other ways round, as in `fit`.

    Args:
        model: As for `fit`.
        frames: Arrays or file names, in order.
        boxes: (objects, 4) or (4,): the objects in the first frame.
        initial: (objects, points, 2): shapes in the first frame, in place of boxes.
        algorithm: As for `fit`.
        iterations: As for `fit`.
        progress: Show a progress bar.
    """
    stream = track_stream(
        model, frames, boxes, initial=initial, algorithm=algorithm, iterations=iterations,
        progress=progress,
    )  # fmt: skip
    return concatenated(list(stream))


def track_stream(
    model: Model,
    frames: Sequence[ImageSource],
    boxes: ArrayLike | None = None,
    *,
    initial: ArrayLike | None = None,
    algorithm: Algorithm | None = None,
    iterations: int | None = None,
    progress: bool = False,
    alone: bool = False,
) -> Iterator[Fits]:
    """`track`, a frame at a time. An object is ``alone`` if it was first found in a whole frame."""
    boxes = None if boxes is None else np.array(boxes, ndmin=2)
    count = next((len(x) for x in (initial, boxes) if x is not None), 1)  # type: ignore[arg-type]
    alone |= boxes is None and initial is None
    boxes, initial = checked_starts(model, count, boxes, initial)
    last = starting_shapes(model, [as_images(frames)[0]] * count, boxes, initial)
    follow, search = (
        Batches(model, fitter_for(model, algorithm, use, iterations), 1)
        for use in ("generative", "both")
    )

    def region_of(frame: ImageSource, index: int, first: bool) -> Regions | None:
        if first and initial is None:
            return regions_of([frame], None if boxes is None else boxes[[index]])
        return regions_of([frame], None) if model.search and count == 1 else None

    def fitted(frame: ImageSource, index: int, expected: float | None, first: bool) -> Fits:
        start = last[index]
        best = (search if expected is None else follow).once([frame], start[None])
        if best.status[0] == "unreadable":
            return best
        if dropped := expected is not None and _dropped(best.recognition[0], expected):
            best = _surest(best, search.once([frame], start[None]))
        around = start + size(start) * _AROUND[: 8 * (best.recognition[0] < FOUND), None]
        lost = best.recognition[0] < max(_LOST * (expected or 0), FOUND)
        # Where there may be other objects, a search might find one of those.
        if model.search and count == 1 and (lost or (dropped and alone)):
            found = searched_for(model, [frame], regions_of([frame], None))
            around = np.concatenate([around, found.shapes])
        if len(around):
            wider = search.once([frame] * len(around), around)
            best = _surest(best, wider) if wider.recognition.max() >= FOUND else best
        if best.recognition[0] < FOUND and (region := region_of(frame, index, first)):
            best = retried(search, best, [frame], region, model.turn_below)
        return best

    def each_frame() -> Iterator[Fits]:
        expected: list[float | None] = [None] * count
        with progress_bar("Tracking", len(frames), progress) as bar:
            for number, frame in enumerate(frames):
                fits = concatenated([fitted(frame, *x, not number) for x in enumerate(expected)])
                for index, sure in enumerate(fits.recognition.tolist()):
                    before, expected[index] = expected[index] or sure, None
                    if sure >= FOUND:
                        last[index] = fits.shapes[index]
                        expected[index] = max(sure, before + _FORGETTING * (sure - before))
                bar.update()
                yield fits

    return each_frame()


def _dropped(recognition: float, expected: float) -> bool:
    """Whether the doubt has grown by half."""
    return recognition < FOUND or 1 - recognition > 1.5 * (1 - expected)


def _surest(*candidates: Fits) -> Fits:
    """Only the confidence knows how strongly the maps usually respond."""
    every = concatenated(candidates)
    best = np.argmax(every.recognition * every.confidence)
    return jax.tree.map(lambda leaf: leaf[best, None], every)
