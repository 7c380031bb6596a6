"""Fitting a model to new images."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import jax
import numpy as np
from numpy.typing import ArrayLike

from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.fitter import Use
from aamjax.io.images import ImageSource, as_images
from aamjax.io.video import Video
from aamjax.model import Model
from aamjax.numerics import concatenated
from aamjax.pipeline.batches import Batches, fitter_for
from aamjax.pipeline.fits import Fits
from aamjax.pipeline.retrying import retried
from aamjax.pipeline.starts import checked_starts, regions_of
from aamjax.runtime.devices import batch_size, from_leader, shared_out
from aamjax.runtime.progress import progress_bar

_BATCHES_A_PART = 64
_BYTES_A_PART = 256 * 10**6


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
    # The cascade alone is chosen for its speed.
    below = model.turn_below * (use != "cascade" or model.always_flips)
    fitting = Batches(model, fitter, count)

    def fitted(progress: Callable[[int], object], rows: np.ndarray) -> Fits:
        chosen = [images[row] for row in rows.tolist()]
        if shapes is not None:
            return fitting.once(chosen, shapes[rows], progress)
        regions = regions_of(chosen, None if corners is None else corners[rows])
        return retried(fitting, fitting.once(chosen, regions, progress), chosen, regions, below)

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
