"""Error measures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax import shape
from aamjax.checks import as_shapes
from aamjax.errors import InputError
from aamjax.shape.procrustes import size, to_complex, unposed
from aamjax.status import FAILED, FAILURE

__all__ = [
    "FAILURE",
    "THRESHOLDS",
    "Consensus",
    "Evaluation",
    "area_under_curve",
    "consensus",
    "cumulative",
    "failure_rate",
    "mahalanobis_errors",
    "point_errors",
    "procrustes_variance",
    "shared_offset",
]

THRESHOLDS = (0.02, 0.03, 0.04, 0.05)
"""The errors at which an evaluation gives the share of fits below."""


class Evaluation(NamedTuple):
    """A summary of `point_errors`.

    Attributes:
        count: The number of shapes that have an error.
        mean: Their mean error.
        median: Their median error.
        within: For some errors, the share of all the shapes at or below it.
        unfitted: The number of failed fits, which have no error and are within none.
        errors: Each shape's error; NaN for those, and where the truth has no chosen point.
        auc: `area_under_curve`, with failed fits.
        failure_rate: `failure_rate`, with failed fits.
    """

    count: int  # type: ignore[assignment]
    mean: float
    median: float
    within: dict[float, float]
    unfitted: int
    errors: np.ndarray
    auc: float
    failure_rate: float


class Consensus(NamedTuple):
    """Each image's mean labelling, (images, points, 2), and each point's (2, 2) covariance."""

    means: np.ndarray
    covariances: np.ndarray


def point_errors(
    fitted: np.ndarray,
    truth: np.ndarray,
    points: Sequence[int] | None = None,
    normalise: Sequence[int] | None = None,
) -> np.ndarray:
    """Mean distance to the true points, over the mean of the true shape's width and height.

    Points that are missing from the truth, or not among ``points``, do not count in the mean.
    Leading axes broadcast. With ``normalise``, a pair of points such as the eyes' outer corners,
    the divisor is their true distance; the error is NaN where one of them is missing.
    """
    scale = size(truth)
    if normalise is not None:
        if len(set(normalise)) != 2 or not all(0 <= x < truth.shape[-2] for x in normalise):
            raise InputError(f"Normalise by two different points, from 0 to {truth.shape[-2] - 1}.")
        first, second = (truth[..., point, :] for point in normalise)
        scale = np.linalg.norm(first - second, axis=-1)
    present = ~np.isnan(truth).any(-1)
    if points is not None:
        every = np.arange(truth.shape[-2])
        if np.asarray(points).dtype == bool or not np.isin(points, every).all():
            raise InputError(f"The points to score must be numbers from 0 to {every[-1]}.")
        present &= np.isin(every, points)
    distances = np.where(present, np.linalg.norm(fitted - truth, axis=-1), 0)
    divisor = present.sum(-1) * scale
    return distances.sum(-1) / np.where(divisor > 0, divisor, np.nan)


def cumulative(errors: ArrayLike, thresholds: ArrayLike) -> np.ndarray:
    """The share of the errors at or below each threshold. A NaN, for no fit, is below none."""
    ordered = np.sort(np.ravel(errors))
    return np.searchsorted(ordered, thresholds, "right") / len(ordered)


def area_under_curve(errors: ArrayLike, limit: float = FAILURE) -> float:
    """The exact area under `cumulative` up to ``limit``, scaled so that no error at all gives 1."""
    return float(np.mean(1 - np.fmin(errors, limit) / limit))


def failure_rate(errors: ArrayLike, limit: float = FAILURE) -> float:
    """The share of the errors that are above ``limit``, or NaN."""
    return float(1 - cumulative(errors, limit))


def procrustes_variance(shapes: np.ndarray) -> float:
    """The mean squared distance of shapes from their mean, aligned and of unit centroid size."""
    model, shapes, _ = shape.learn_shape_model(shapes)
    aligned = to_complex(unposed(np.asarray(model.mean), shapes, shapes))
    aligned -= aligned.mean(1, keepdims=True)
    return float((aligned / np.linalg.norm(aligned, axis=1, keepdims=True)).var(0, ddof=1).sum())


def shared_offset(fitted: np.ndarray, truth: np.ndarray) -> float:
    """The error that all fits share: each landmark's mean miss in the object's frame, in sizes."""
    model, completed, _ = shape.learn_shape_model(truth)
    ours, theirs = (unposed(np.asarray(model.mean), completed, x) for x in (fitted, truth))
    return float(np.linalg.norm(np.nanmean(ours - theirs, 0), axis=-1).mean())


def evaluate(
    fitted: ArrayLike,
    truth: ArrayLike,
    points: Sequence[int] | None = None,
    normalise: Sequence[int] | None = None,
    status: ArrayLike = "ok",
) -> Evaluation:
    """Score fitted shapes against true ones. Both are (objects, points, 2).

    A fit has failed outright if it lacks coordinates, or if its ``status`` from `Fits` says so.
    """
    truth, fitted = as_shapes(truth, "truth"), np.asarray(fitted, float)
    if fitted.shape != truth.shape:
        raise InputError(f"The fits are shaped {fitted.shape}, but the truth {truth.shape}.")
    errors = np.where(
        np.isin(status, FAILED), np.nan, point_errors(fitted, truth, points, normalise)
    )
    rated = errors[~np.isnan(point_errors(truth, truth, points, normalise))]
    if not len(rated):
        raise InputError("No true shape has the chosen points, so there is nothing to score.")
    scored = rated[~np.isnan(rated)]
    mean, median = (float(x(scored)) if len(scored) else np.nan for x in (np.mean, np.median))
    within = {limit: float(cumulative(rated, limit)) for limit in THRESHOLDS}
    rates = area_under_curve(rated), failure_rate(rated)
    return Evaluation(len(scored), mean, median, within, len(rated) - len(scored), errors, *rates)


def consensus(labellings: np.ndarray) -> Consensus:
    """The poster's ground truth, from (images, labellings, points, 2). NaN marks one not made.

    Each point has one covariance, pooled over the images.
    """
    means = np.nanmean(labellings, 1)
    deviations = labellings - means[:, None]
    freedom = np.maximum((~np.isnan(deviations[..., 0])).sum(1) - 1, 0).sum(0)
    if (freedom < 2).any():
        raise InputError("A covariance needs repeated labellings of every point. Add more.")
    scatter = np.einsum("irpa,irpb->pab", *[np.nan_to_num(deviations)] * 2)
    return Consensus(means, scatter / freedom[:, None, None])


def mahalanobis_errors(fitted: np.ndarray, truth: Consensus) -> np.ndarray:
    """The poster's error: each shape's mean Mahalanobis distance. Leading axes broadcast."""
    offsets = fitted - truth.means
    squared = np.einsum("...pa,pab,...pb->...p", offsets, np.linalg.inv(truth.covariances), offsets)
    return np.sqrt(squared).mean(-1)
