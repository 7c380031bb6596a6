"""Learning a shape model from examples. NumPy, with points as complex numbers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax.shape.model import ShapeModel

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


def to_complex(points: ArrayLike) -> np.ndarray:
    """(..., 2) to x + iy."""
    array = np.asarray(points)
    return array[..., 0] + 1j * array[..., 1]


def to_points(values: np.ndarray) -> np.ndarray:
    """x + iy to (..., 2)."""
    return np.stack([values.real, values.imag], -1)


def size(shapes: np.ndarray) -> np.ndarray:
    """The mean of each shape's width and height, over the points that are present."""
    return (np.nanmax(shapes, -2) - np.nanmin(shapes, -2)).mean(-1)


def misses(shapes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How far each shape is from its complete target, in that one's sizes."""
    return np.linalg.norm(shapes - targets, axis=-1).mean(1) / size(targets)


def well_spread(mean: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to so many points, each chosen as the farthest from those before it."""
    points = to_complex(np.asarray(mean, float))
    chosen = [int(abs(points).argmax())]
    distance = abs(points - points[chosen[0]])
    while len(chosen) < min(count, len(points)):
        distance[chosen] = -1
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, abs(points - points[chosen[-1]]))
    return np.sort(chosen)


def robust_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis, with outliers pulled in to about 2.5 standard deviations."""
    median = np.median(values, 0)
    reach = 3.7 * np.median(abs(values - median), 0)
    return np.clip(values, median - reach, median + reach).mean(0)


def similarity(source: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least-squares a and t, each (shapes, 1), for targets = a source + t. NaN is skipped."""
    present = ~np.isnan(targets + source)
    count = present.sum(-1, keepdims=True)
    source, targets = np.where(present, source, 0), np.where(present, targets, 0)
    source_centre = source.sum(-1, keepdims=True) / count
    centred = (source - source_centre) * present
    turn = (centred.conj() * targets).sum(-1, keepdims=True)
    turn = turn / (abs(centred) ** 2).sum(-1, keepdims=True)
    return turn, targets.sum(-1, keepdims=True) / count - turn * source_centre


def faces_other_way(mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Which complex shapes are clearly nearer to the mean's mirror image than to the mean."""

    both = np.stack([mean, mean.conj()])[:, None]
    turn, shift = similarity(both, shapes)
    plain, mirrored = np.nansum(abs(turn * both + shift - shapes) ** 2, -1)
    # A nearly straight shape fits both ways, and bending to the other side is no reflection.
    centred = mean - mean.mean()
    straight = abs(np.sum(centred**2)) > 0.995 * np.sum(abs(centred) ** 2)
    return (mirrored < 0.25 * plain) & ~straight


def overlaid(mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The mean shape laid over each of (shapes, points, 2), mirrored where that fits far better."""
    turn, shift, mirrored = poses(mean, shapes)
    source = to_complex(mean)
    return to_points(turn * np.where(mirrored[:, None], source.conj(), source) + shift)


def poses(mean: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """a and t of each of (shapes, points, 2), and whether they apply to the mirrored mean."""
    source, targets = to_complex(np.asarray(mean, float)), to_complex(shapes)
    mirrored = faces_other_way(source, targets)
    return *similarity(np.where(mirrored[:, None], source.conj(), source), targets), mirrored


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
    turn, shift, mirrored = poses(mean, shapes)
    aligned, centre = (to_complex(shapes) - shift) / turn, to_complex(np.asarray(mean, float))
    deviations = to_points(np.where(mirrored[:, None], aligned.conj(), aligned) - centre)
    return _principal_modes(
        centre, _covariance(centre, deviations.reshape(len(shapes), -1), smooth)
    )


def _usual_direction(directions: np.ndarray) -> complex:
    """Their mean, but with those that are half-turned from the majority turned back."""
    axis = np.exp(0.5j * np.angle((directions**2).sum()))
    sides = np.sign((directions / axis).real)
    return np.exp(1j * np.angle((directions * sides).sum())) * (1 if sides.sum() >= 0 else -1)


def _first_guess(shapes: np.ndarray) -> np.ndarray:
    """The fullest example, with its gaps filled from the others."""
    guess = shapes[np.isnan(shapes).sum(1).argmin()].copy()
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
