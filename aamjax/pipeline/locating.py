"""Finding the object in whole images, for `fit` and before a construction."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from aamjax.batching import Batched, in_threads
from aamjax.construction.locating import learn_locator
from aamjax.construction.plans import LocatorPlan
from aamjax.construction.survey import Supervision, Survey, Viewer
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource
from aamjax.pipeline.objects import whole_image_boxes
from aamjax.placement import to_image
from aamjax.regression.locator import Locator, candidates, hypotheses
from aamjax.runtime.devices import joined, own_share
from aamjax.runtime.progress import progress_bar
from aamjax.shape.procrustes import overlaid, size

_log = logging.getLogger("aamjax")
_candidates = Batched(candidates, shared=1)
_FEWEST_LABELS = 3
_LOST = 0.4
_HYPOTHESES = 4


def locate(
    locator: Locator, images: Sequence[ImageSource], advance: Callable[[int], object] = int
) -> np.ndarray:
    """(images, hypotheses, points, 2): the mean shape at the likeliest poses, the best first."""

    def one(image: ImageSource) -> np.ndarray:
        low, high = whole_image_boxes([image]).reshape(2, 2)
        view, steps = locator.view, np.asarray(locator.sizes) * (high - low).max()
        steps = steps[:, None] / view.resolution
        origins = (low + high) / 2 - steps * (view.width - 1) / 2
        transforms = np.concatenate([steps[..., None] * np.eye(2), origins[..., None]], 2)
        views, _ = cut_crops(view, [image] * len(steps), transforms, quiet=True)
        reach = ((high - low) / 2 / steps).astype(np.float32)
        scores, shapes = map(np.asarray, _candidates(locator, views, reach))
        placed = to_image(transforms, shapes.reshape(len(steps), -1, 2))
        return hypotheses(scores.ravel(), placed.reshape(-1, *shapes.shape[2:]), _HYPOTHESES)

    found = np.empty((len(images), _HYPOTHESES, *locator.shapes.shape[1:]))
    for row, shape in enumerate(in_threads(one, images)):
        found[row] = shape
        advance(1)
    return found


def located(
    plan: LocatorPlan,
    known: Supervision,
    surveyed: Survey,
    viewer: Viewer,
    seed: int,
    progress: bool,
) -> Survey:
    """With a locator and its starts, if the labels show that one place will not serve."""
    mean, rows = np.asarray(surveyed.shape_model.mean), known.rows
    sides = (known.boxes[rows, 2:] - known.boxes[rows, :2]).max(1)
    rows, labels = rows[sides > 1], surveyed.examples[: len(rows)][sides > 1]  # Those readable.
    if len(rows) < _FEWEST_LABELS:
        return surveyed
    posed = overlaid(mean, labels)

    def misses(starts: np.ndarray) -> np.ndarray:
        return np.linalg.norm(starts[rows] - posed, axis=-1).mean(1) / size(posed)

    if np.quantile(misses(surveyed.starts(known)), 0.9) < plan.reach:
        return surveyed
    _log.info("The labelled objects lie in many places, so every image is searched for its own.")
    rng = np.random.default_rng([seed, 0, 2])
    locator = learn_locator(plan, mean, rows, labels, sides[sides > 1], viewer, rng)
    own = own_share(len(known.images))
    with progress_bar("Searching", int(own.sum()), progress) as bar:
        found = locate(locator, [known.images[x] for x in np.flatnonzero(own).tolist()], bar.update)
    found = joined(found, own, len(own))
    # A cascade must not learn from a start that does not show its object.
    lost = misses(found[:, 0]) > _LOST
    found[rows[lost], 0] = posed[lost]
    ways = np.zeros_like(surveyed.ways)
    return surveyed._replace(locator=locator, found=found, ways=ways, mixed=False)
