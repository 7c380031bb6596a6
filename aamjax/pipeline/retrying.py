"""Fitting doubtful objects again, from a search or from the other ways round."""

from collections.abc import Sequence

import numpy as np

from aamjax.io.images import ImageSource
from aamjax.model import Model
from aamjax.numerics import with_rows
from aamjax.pipeline.batches import Batches
from aamjax.pipeline.fits import Fits
from aamjax.pipeline.locating import further_ways
from aamjax.pipeline.starts import Regions, searched_for, searches
from aamjax.placement import REACH, flipped, other_ways, place
from aamjax.shape.procrustes import misses

_CONVINCING = 0.9  # A face that is fitted upside down can reach 0.7.
_LIKELY = 0.5
_BETTER = 0.2  # The share of its doubt that any other fit must remove.
_MANY = 0.2


def retried(
    batches: Batches, fits: Fits, images: Sequence[ImageSource], regions: Regions, below: float
) -> Fits:
    """With those ``below`` a recognition fitted again. A flip must at least halve the doubt."""
    model = batches.model
    if not below or not len(rows := _doubtful(model, fits, regions, below)):
        return fits
    each, starts, flips = _other_starts(model, fits, images, regions, rows)
    if not len(each):
        return fits
    again, before = batches.once([images[x] for x in each.tolist()], starts), fits.recognition[each]
    enough = _LIKELY if model.always_flips else _CONVINCING
    bar = np.where(flips, np.maximum((1 + before) / 2, enough), before + (1 - before) * _BETTER)
    rows, firsts = np.unique(each, return_index=True)
    best = firsts + again.recognition.reshape(len(rows), -1).argmax(1)
    enough_better = again.recognition > bar
    best = best[enough_better[best]]
    return with_rows(fits, each[best], again, best)


def _doubtful(model: Model, fits: Fits, regions: Regions, below: float) -> np.ndarray:
    doubtful = fits.recognition < below
    if model.search and not searches(model, regions):
        starts = place(np.asarray(model.mean_shape), model.placement, regions.corners)
        far = misses(fits.shapes, starts) > REACH
        # If many have gone far, the boxes are of another kind, and others will have stuck.
        doubtful |= far | (far.mean() > _MANY)
    return np.flatnonzero(doubtful & (fits.status != "unreadable"))


def _other_starts(
    model: Model, fits: Fits, images: Sequence[ImageSource], regions: Regions, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each new start's row, shape and flip. Every row that has any has equally many."""
    if not model.search:
        ways = other_ways(model.symmetric)
        each, flips = np.repeat(rows, len(ways)), np.tile(ways, len(rows))
        upright = place(np.asarray(model.mean_shape), model.placement, regions.corners[each])
        return each, flipped(upright, regions.corners[each], flips), flips
    some, chosen = (
        regions._replace(corners=regions.corners[rows]),
        [images[x] for x in rows.tolist()],
    )
    # Where objects face either way, the locator alone cannot confirm a fit.
    fitted = None if model.always_flips else fits.shapes[rows]
    ways = further_ways(model.search.locator, model.symmetric)
    starts, _, flips = searched_for(model, chosen, some, ways, fitted)
    new = ~np.isnan(starts[:, 0, 0])
    return rows[new], starts[new], flips[new]
