"""Laying one shape over another. NumPy, with points as complex numbers."""

import numpy as np
from numpy.typing import ArrayLike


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
    facing: np.ndarray = np.where(mirrored[:, None], source.conj(), source)
    return to_points(turn * facing + shift)


def deviations_from(mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """(shapes, 2 * points): how each differs from the mean, once its pose is taken off."""
    return (unposed(mean, shapes, shapes) - np.asarray(mean, float)).reshape(len(shapes), -1)


def unposed(mean: np.ndarray, shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points of each shape's image, in the frame where that shape lies over the mean."""
    turn, shift, mirrored = poses(mean, shapes)
    aligned = (to_complex(points) - shift) / turn
    return to_points(np.where(mirrored[:, None], aligned.conj(), aligned))


def poses(mean: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """a and t of each of (shapes, points, 2), and whether they apply to the mirrored mean."""
    source, targets = to_complex(np.asarray(mean, float)), to_complex(shapes)
    mirrored = faces_other_way(source, targets)
    return *similarity(np.where(mirrored[:, None], source.conj(), source), targets), mirrored
