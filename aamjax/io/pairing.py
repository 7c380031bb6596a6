"""Matching the objects that two files have in one image."""

import collections
from collections.abc import Sequence

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from aamjax.errors import InputError
from aamjax.io.names import NameIndex


def pair_with_boxes(
    names: Sequence[str], shapes: np.ndarray, box_names: Sequence[str], boxes: np.ndarray
) -> np.ndarray:
    """`pair`, but a box that is not around its shape belongs to another object."""
    corners = boxes.reshape(-1, 2, 2)
    chosen = pair(names, shapes, box_names, corners)
    distance = abs(_centres(shapes) - corners[chosen].mean(1))
    return np.where((distance <= 0.75 * np.ptp(corners[chosen], axis=1)).all(1), chosen, -1)


def pair(
    names: Sequence[str], points: np.ndarray, other_names: Sequence[str], other_points: np.ndarray
) -> np.ndarray:
    """For each object, the index of the same object among the others, or -1.

    Objects are (points, 2) in a named image. Within an image, the nearest are paired one to one.
    """
    index, chosen = NameIndex(other_names), np.full(len(names), -1)
    claims: dict[int, str] = {}
    by_image = collections.defaultdict(list)
    for number, name in enumerate(names):
        by_image[name].append(number)
    for name, ours in by_image.items():
        theirs = index.find(name)
        if theirs and (rival := claims.setdefault(theirs[0], name)) != name:
            raise InputError(
                f"{other_names[theirs[0]]} could mean {rival} or {name}. Use the same names, with "
                "their folders, in both files."
            )
        if len(ours) == len(theirs) == 1:
            chosen[ours] = theirs
        elif theirs:
            first, second = (_centres(x) for x in (points[ours], other_points[theirs]))
            rows, columns = linear_sum_assignment(np.linalg.norm(first[:, None] - second, axis=-1))
            chosen[np.array(ours)[rows]] = np.array(theirs)[columns]
    return chosen


def _centres(points: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(points).mean(1).filled(1e9)
