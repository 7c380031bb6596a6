"""Learning a shape model from examples. NumPy, with points as complex numbers."""

from typing import NamedTuple

import numpy as np

from aamjax.shape.model import ShapeModel
from aamjax.shape.procrustes import (
    deviations_from,
    faces_other_way,
    similarity,
    size,
    to_complex,
    to_points,
)

MAX_MODES = 160

# A few examples span too few deformations, so smooth ones are added to their covariance. Lengths
# are fractions of the object's size; the deviation is the one used with 50 examples.
_SMOOTH_DEVIATION = 0.006
_SMOOTH_REACH_SQUARED = 0.02
_INDEPENDENT_SHARE = 0.2


class LearnedShapes(NamedTuple):
    """A shape model, its examples with missing points filled in, and which ones it reflected."""

    model: ShapeModel
    completed: np.ndarray
    reflected: np.ndarray


def learn_shape_model(examples: np.ndarray, smooth: bool = True) -> LearnedShapes:
    """Procrustes alignment and PCA of (examples, points, 2), in which NaN marks a missing point.

    The mean keeps the examples' average orientation, so that it can be placed in a box. Without
    ``smooth``, the modes are the examples' own and no others.
    """
    given = to_complex(np.asarray(examples, float))
    missing = np.isnan(given)
    reference = _first_guess(given)
    reflected = faces_other_way(reference, given)
    if reflected.mean() > 0.5:
        reference, reflected = reference.conj(), ~reflected
    shapes = np.where(reflected[:, None], given.conj(), given)

    mean = _procrustes_mean(reference, shapes)
    turn, _ = similarity(mean, shapes[~reflected])
    mean = mean * _usual_direction(turn / abs(turn))
    mean = mean / size(to_points(mean))

    turn, shift = similarity(mean, shapes)
    deviations = to_points(np.where(missing, 0, (shapes - shift) / turn - mean))
    deviations = deviations.reshape(len(shapes), -1)
    for _ in range(3 if missing.any() else 0):
        _fill(deviations, np.repeat(missing, 2, axis=1), _covariance(mean, deviations))

    filled = (mean + to_complex(deviations.reshape(len(shapes), -1, 2))) * turn + shift
    filled = np.where(reflected[:, None], filled.conj(), filled)
    model = _principal_modes(mean, _covariance(mean, deviations, smooth))
    return LearnedShapes(model, to_points(np.where(missing, filled, given)), reflected)


def modes_about(mean: np.ndarray, shapes: np.ndarray, smooth: bool = True) -> ShapeModel:
    """The model of complete shapes about a mean that is already chosen."""
    centre = to_complex(np.asarray(mean, float))
    return _principal_modes(centre, _covariance(centre, deviations_from(mean, shapes), smooth))


def _usual_direction(directions: np.ndarray) -> complex:
    """Their mean, but with those that are half-turned from the majority turned back."""
    axis = np.exp(0.5j * np.angle((directions**2).sum()))
    sides = np.sign((directions / axis).real)
    return np.exp(1j * np.angle((directions * sides).sum())) * (1 if sides.sum() >= 0 else -1)


def _first_guess(shapes: np.ndarray) -> np.ndarray:
    """The most typical of the fullest examples, with its gaps filled from the others."""
    missing = np.isnan(shapes).sum(1)
    fullest = shapes[missing == missing.min()]
    units = np.nan_to_num(fullest - np.nanmean(fullest, 1, keepdims=True))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    likeness = ((units.conj() @ (units.T @ units.conj())) * units).sum(1).real
    guess = fullest[likeness.argmax()].copy()
    for shape in shapes:
        gaps = np.isnan(guess)
        if gaps.any() and (~np.isnan(shape + guess)).sum() >= 2:
            turn, shift = similarity(shape, guess)
            guess[gaps] = (turn * shape + shift)[gaps]
    return np.where(np.isnan(guess), np.nanmean(guess), guess)


def _procrustes_mean(mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    for _ in range(10):
        turn, shift = similarity(mean, shapes)
        mean = np.nanmean((shapes - shift) / turn, 0)
        mean = mean - mean.mean()
    return mean


def _covariance(mean: np.ndarray, deviations: np.ndarray, smooth: bool = True) -> np.ndarray:
    kernel = np.exp(-(abs(mean[:, None] - mean) ** 2) / _SMOOTH_REACH_SQUARED)
    kernel += _INDEPENDENT_SHARE * np.eye(len(mean))
    variance = _SMOOTH_DEVIATION**2 * min(50 / len(deviations), 10)
    sample = deviations.T @ deviations / max(len(deviations) - 1, 1)
    return sample + variance * (1 if smooth else 1e-4) * np.kron(kernel, np.eye(2))


def _fill(deviations: np.ndarray, missing: np.ndarray, covariance: np.ndarray) -> None:
    """Set each missing coordinate to its expectation given the rest of its shape."""
    for row, gaps in zip(deviations, missing, strict=True):
        if gaps.any():
            known = np.linalg.solve(covariance[np.ix_(~gaps, ~gaps)], row[~gaps])
            row[gaps] = covariance[np.ix_(gaps, ~gaps)] @ known


def _principal_modes(mean: np.ndarray, covariance: np.ndarray) -> ShapeModel:
    ones = np.ones_like(mean)
    rigid = to_points(np.stack([ones, 1j * ones, mean, 1j * mean])).reshape(4, -1)
    free = np.linalg.svd(rigid)[2][4:]
    variances, vectors = np.linalg.eigh(free @ covariance @ free.T)
    modes = (vectors.T @ free)[::-1][:MAX_MODES]
    # An eigenvector's sign is arbitrary; fixing it makes models comparable between machines.
    modes *= np.sign(modes[np.arange(len(modes)), abs(modes).argmax(1)])[:, None]
    return ShapeModel(
        to_points(mean).astype(np.float32),
        modes.reshape(len(modes), -1, 2).astype(np.float32),
        variances[::-1][:MAX_MODES].astype(np.float32),
    )
