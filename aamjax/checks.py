"""Checks on the arrays that users pass in."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import chex

from aamjax.errors import InputError

MAX_POINTS = 2000


def assert_shape(name: str, value: Any, *expected: int | None) -> None:
    """chex's assertion, naming the argument. None allows any length. It works under `jit`."""
    shape = np.shape(value)
    pairs = zip(shape, expected, strict=False)
    if len(shape) != len(expected) or any(x != y for x, y in pairs if y is not None):
        message = f"The argument {name} has the wrong shape."
        chex.assert_shape(np.broadcast_to(0, shape), expected, custom_message=message)


def shape_fault(shape: np.ndarray) -> str | None:
    """What makes a (points, 2) shape unusable, if anything does. NaN marks a missing point."""
    present = shape[~np.isnan(shape).any(1)]
    if len(shape) > MAX_POINTS:
        return f"it has more than {MAX_POINTS} points"
    if len(present) < 3:
        return "it has fewer than 3 points"
    if (abs(present) > 1e12).any():
        return "a coordinate is beyond any image"
    if not np.ptp(present, axis=0).any():
        return "all its points are in one place"
    return None


def as_shapes(
    value: ArrayLike, name: str, count: int | None = None, dimensions: int = 2
) -> np.ndarray:
    """``value`` as a float copy of (objects, points, 2), with usable shapes only."""
    shapes = _as_floats(value, name)
    if shapes.ndim != 3 or shapes.shape[2] != dimensions or not len(shapes):
        raise InputError(
            f"{name} must be shaped (objects, points, {dimensions}), not {shapes.shape}."
        )
    if count not in (None, len(shapes)):
        raise InputError(f"There are {count} images but {len(shapes)} {name}. Give one for each.")
    for index, shape in enumerate(shapes):
        if fault := shape_fault(shape):
            raise InputError(f"{name}[{index}] cannot be used: {fault}.")
    shapes[np.isnan(shapes).any(-1)] = np.nan
    return shapes


def as_boxes(value: ArrayLike, name: str, count: int, gaps: bool = False) -> np.ndarray:
    """``value`` as (count, 4) with the lower corner first. With ``gaps``, a row may be all NaN."""
    boxes = _as_floats(value, name)
    if boxes.shape != (count, 4):
        raise InputError(f"{name} must be shaped ({count}, 4), a row an object, not {boxes.shape}.")
    boxes = np.sort(boxes.reshape(-1, 2, 2), axis=1)
    usable = np.isfinite(boxes).all((1, 2)) & (np.ptp(boxes, axis=1) > 0).all(1)
    usable |= gaps & np.isnan(boxes).all((1, 2))
    if not usable.all():
        raise InputError(f"{name}[{usable.argmin()}] is incomplete or has no area.")
    return boxes.reshape(-1, 4)


def same_points(shapes: np.ndarray, name: str, expected: int, other: str) -> None:
    """Refuse shapes of another landmark scheme."""
    if shapes.shape[1] != expected:
        raise InputError(
            f"{name} have {shapes.shape[1]} points, against {expected} in {other}. "
            "Use one landmark scheme throughout."
        )


def _as_floats(value: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.array(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, all rows of one length.") from error
