"""Calibrating the confidence on the shapes that a model is built from, and on held-out labels."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from aamjax.construction.population import Population
from aamjax.fitting.confidence import POINT_SLOPE, RADIUS, Evidence, likeness, oddness
from aamjax.model import Calibration, ConfidenceModel
from aamjax.numerics import each_of
from aamjax.regression.regressors import moments
from aamjax.shape.procrustes import robust_mean
from aamjax.warp.frame import ReferenceFrame

OFFSET, SCATTER, PROFILE = 0.02, 0.185, 0.96
"""A `Calibration` without labels. These are from ``experiments.confidence``."""

_EXAMPLES = 20  # The fewest that those were measured with.
_OBJECTS_FOR_ONE_WAY = 200
_PRIOR, _DEVIATION = 4, 0.35  # So many labels' worth of belief in this deviation of log errors.
_FAR = 1.2  # A lost fit counts as no further out than this.
_LOGISTIC, _MOST_SCATTER = 0.55, 0.5
_COVERED = 0.94  # Of the labels that the radii were fitted to. That is 0.9 of new points.
_FAILED = 0.15


def learn_confidence(
    population: Population, frame: ReferenceFrame, shapes: np.ndarray, chosen: np.ndarray
) -> tuple[ConfidenceModel, np.ndarray]:
    """The confidence model of the chosen objects, and every object's likeness to their mean."""
    shares = population.weights_both_ways(chosen.astype(np.float32), _OBJECTS_FOR_ONE_WAY)
    samples = population.samples(frame, population.both_ways(shapes)[None], shares / shares.sum())
    template = samples.total(sum(np.asarray(moments(*batch)[0]) for batch in samples))
    raw, count = ConfidenceModel(frame, template, np.ones((), np.float32)), len(population)
    scores, rows = np.zeros(count, np.float32), np.arange(count)[None]
    for features, places, weights in population.samples(frame, shapes[None], np.ones(count), rows):
        scores[places[weights > 0]] = np.asarray(each_of(likeness, raw, (features,)))[weights > 0]
    scores = samples.total(scores)
    typical = np.array(max(np.median(scores[chosen]), 1e-3), np.float32)
    return ConfidenceModel(replace(frame, triangles=None), template, typical), scores


def calibrated(evidence: Evidence, misses: np.ndarray) -> Calibration:
    """From fits of held-out labels. ``misses`` is (fits, points), in object sizes, or NaN."""
    plain = uncalibrated(evidence)
    raised = np.asarray(oddness(plain.usual, evidence.cues))
    logs = np.log(np.nanmean(misses, 1) + 1e-6) - raised
    level = robust_mean(logs)
    variance = (np.sum(np.minimum(abs(logs - level), _FAR) ** 2) + _PRIOR * _DEVIATION**2) / (
        len(logs) + _PRIOR - 1
    )
    ratios = misses / np.exp(level + raised[:, None] + POINT_SLOPE * np.asarray(evidence.strays))
    # A landmark's own few ratios are mixed with the usual one.
    usual, counts = np.nanmedian(ratios) + 1e-6, np.sum(~np.isnan(ratios), 0)
    profile = (np.nansum(np.minimum(ratios, 4 * usual), 0) + _PRIOR * usual) / (counts + _PRIOR)
    profile *= np.nanquantile(ratios / profile, _COVERED) / RADIUS
    scatter = min(_LOGISTIC * np.sqrt(variance), _MOST_SCATTER)
    return _calibration(plain.usual, np.exp(level), 0, scatter, profile)


def uncalibrated(evidence: Evidence, examples: int = _EXAMPLES) -> Calibration:
    """Without held-out labels, a fit errs as far as its estimates disagree, and by an offset.

    All fits share the error of their examples' mean, so the offset grows where those are few.
    """
    usual = np.nan_to_num(np.median(evidence.cues, 0))
    typical = np.exp(usual[0]) if usual[0] else OFFSET
    profile = np.full(evidence.strays.shape[1], PROFILE)
    offset = OFFSET * max(_EXAMPLES / examples, 1) ** 0.5
    return _calibration(usual, typical, offset, SCATTER, profile)


def condemned(calibration: Calibration) -> Calibration:
    """For a run that has failed. Its fits may agree with each other, and all be wrong."""
    return replace(calibration, offset=np.array(_FAILED, np.float32))


def _calibration(*parts: ArrayLike) -> Calibration:
    return Calibration(*(np.asarray(part, np.float32) for part in parts))
