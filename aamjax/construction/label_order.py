"""Labels whose landmarks are in another order than the others'. NumPy."""

import itertools

import numpy as np

from aamjax.shape.learning import modes_about
from aamjax.shape.model import ShapeModel
from aamjax.shape.procrustes import poses, similarity, to_complex, to_points

_FOLDS = 5
_STRAYS = 8  # Swaps are tried among so many landmarks: those that are most out of place.
_ODD = 3.0  # In typical squared Mahalanobis distances.
_FEW_MIRRORED = 0.2


def disorders(mean: np.ndarray, shapes: np.ndarray, names: list[str]) -> dict[int, str]:
    """For each odd shape that a reversal or one swap makes ordinary: its row, and which does."""
    mirrored, count = poses(mean, shapes)[2], len(mean)
    either_way, folds = mirrored.mean() > _FEW_MIRRORED, np.arange(len(shapes)) % _FOLDS
    if either_way:
        signs = np.where(mirrored[:, None, None], [1, -1], 1)
        shapes = shapes * signs
    plain = np.sum(_deviations(mean, shapes) ** 2, 1)
    sound = plain <= _ODD**2 * np.median(plain)
    models = [modes_about(mean, shapes[sound & (folds != x)]) for x in np.unique(folds)]
    given = [_distances(models[x], shape[None]) for x, shape in zip(folds, shapes, strict=True)]
    typical, found = np.median([x.sum() for x in given]), {}
    for row in (row for row, x in enumerate(given) if x.sum() > _ODD * typical):
        pairs = list(itertools.combinations(np.sort(np.argsort(-given[row][0])[:_STRAYS]), 2))
        orders = np.tile(np.arange(count), (len(pairs) + 1, 1))
        for order, (a, b) in zip(orders, pairs, strict=False):
            order[[a, b]] = b, a
        orders[-1] = orders[-1, ::-1]
        left = _distances(models[folds[row]], shapes[row, orders]).sum(1)
        best = int(left.argmin())
        if given[row].sum() > _ODD * left[best]:
            swapped = " and ".join(names[x] for x in pairs[best]) if best < len(pairs) else ""
            found[row] = (
                f"landmarks {swapped} seem swapped" if swapped else "the order seems reversed"
            )
    return found


def _deviations(mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Each shape is laid over the mean. The other way round, a jumbled one would be blown up."""
    turn, shift = similarity(points := to_complex(shapes), to_complex(mean)[None])
    return (to_points(turn * points + shift) - mean).reshape(len(shapes), -1)


def _distances(model: ShapeModel, shapes: np.ndarray) -> np.ndarray:
    """(shapes, points): each landmark's part of a squared Mahalanobis distance."""
    deviations, variances = _deviations(np.asarray(model.mean), shapes), np.asarray(model.variances)
    modes = np.reshape(model.modes, (len(variances), -1))
    weights = deviations @ modes.T
    whitened = (weights / np.sqrt(variances)) @ modes
    whitened += (deviations - weights @ modes) / np.sqrt(np.median(variances))
    return np.sum(whitened.reshape(shapes.shape) ** 2, -1)
