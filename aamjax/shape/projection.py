"""Example shapes from 3D landmarks (Antonakos and Zafeiriou, Sec. 3.2)."""

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.spatial.transform import Rotation
lazy from scipy.stats import qmc

from aamjax.checks import as_shapes
from aamjax.errors import InputError

Range = tuple[float, float]

_VIEWS = 50


def project_shapes(
    landmarks: ArrayLike, yaw: Range = (-25, 25), pitch: Range = (-15, 15), roll: Range = (-10, 10)
) -> np.ndarray:
    """Orthographic views that fill these ranges of degrees evenly: (views, points, 2), y down.

    Args:
        landmarks: (points, 3) or (sets, points, 3): x to the right, y up, z towards the camera.
        yaw: About the upright axis.
        pitch: About the level axis.
        roll: About the line of sight.
    """
    sets = as_shapes(np.array(landmarks, ndmin=3), "3D shapes", dimensions=3)
    ranges = np.array([yaw, pitch, roll], float)
    if ranges.shape != (3, 2) or not (abs(ranges) <= 180).all():
        raise InputError("Yaw, pitch and roll are each two angles in degrees, such as -25,25.")
    # Every set is seen from pairs of opposite views, so that the mean is the middle view's.
    pairs = len(sets) * -(-_VIEWS // (2 * len(sets)))
    steps = qmc.Halton(3, scramble=False).random(pairs + 1)[1:] - 0.5
    angles = ranges.mean(1) + np.concatenate([steps, -steps]) * np.ptp(ranges, axis=1)
    turns = Rotation.from_euler("yxz", angles, degrees=True).as_matrix()
    return sets[np.arange(2 * pairs) % len(sets)] @ turns[:, :2].swapaxes(1, 2) * [1, -1]
