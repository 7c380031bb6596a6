"""Objects that are their own mirror image, as faces are. NumPy, with points as complex numbers."""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from aamjax.shape.procrustes import similarity, size, to_complex, to_points

_MISMATCH = 0.06  # In object sizes: what the mean of a few bent animals may show.
_COMPARED = 64


class Symmetry(NamedTuple):
    """Each landmark's partner across the axis, the flip (1 in x, 2 in y), and the even mean."""

    partners: np.ndarray
    way: int
    mean: np.ndarray


def find_symmetry(mean: np.ndarray) -> Symmetry | None:
    """The mean shape's symmetry about a nearly upright or level axis, if it has one."""
    points = to_complex(np.asarray(mean, float))
    for way in (1, 2):
        reflected = points.conj() * (-1 if way == 1 else 1)
        for _ in range(4):
            partners = linear_sum_assignment(abs(points[:, None] - reflected) ** 2)[1]
            turn = similarity(reflected[partners], points)[0]
            reflected = reflected * turn / abs(turn)
        close = np.sqrt(np.mean(abs(reflected[partners] - points) ** 2)) < _MISMATCH
        in_pairs = (partners[partners] == np.arange(len(points))).all()
        if close and in_pairs and (partners != np.arange(len(points))).any():
            even = to_points(points + reflected[partners])
            return Symmetry(partners, way, even / size(even))
    return None


def mirrored(shapes: np.ndarray, partners: np.ndarray, width: float = 1) -> np.ndarray:
    """The shapes of the same objects in pictures of this width that are flipped left to right."""
    return (shapes[:, partners] * [-1, 1] + [width - 1, 0]).astype(shapes.dtype)


def mirror_twin(shape: np.ndarray) -> np.ndarray:
    """Its reflection in the principal axis about which it is most nearly symmetric."""
    centre = (points := to_complex(shape)).mean()
    points = points - centre
    twins = np.outer([1, -1], np.exp(1j * np.angle(np.sum(points**2))) * points.conj())
    some = twins[:, :: len(points) // _COMPARED + 1, None]
    return to_points(centre + twins[abs(some - points).min(2).sum(1).argmin()])
