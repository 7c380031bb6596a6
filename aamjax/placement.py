"""Where a shape sits in its box, and where an object sits in its crop. NumPy, on the host."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aamjax.shape.procrustes import poses, robust_mean, size, to_points

FLIPS = np.array([[1, 1], [-1, 1], [1, -1], [-1, -1]])
"""The ways that an object can face, as signs of x and y: as usual, mirrored twice, half-turned."""
REACH = 0.25
"""How far a local fit can go from its start, in object sizes."""


class Placement(NamedTuple):
    """The edges of the starting shape, as fractions of its box. The default is a tight box."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0


def place(mean: np.ndarray, placement: Placement, boxes: np.ndarray) -> np.ndarray:
    """The mean shape in each of (objects, 4) boxes. It keeps its proportions in any box."""
    fractions = np.reshape(placement, (2, 2))
    edges = boxes[:, None, :2] + fractions * (boxes[:, None, 2:] - boxes[:, None, :2])
    centred = mean - (mean.min(0) + mean.max(0)) / 2
    return centred * size(edges)[:, None, None] + edges.mean(1, keepdims=True)


def flipped(shapes: np.ndarray, boxes: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """Shapes flipped about their boxes' centres, each by its index into `FLIPS`."""
    centres = boxes.reshape(-1, 2, 2).mean(1, keepdims=True)
    return np.where(FLIPS[ways][:, None] < 0, 2 * centres - shapes, shapes)


def other_ways(symmetric: bool) -> list[int]:
    """The `FLIPS` that an object may need. A symmetric one can only be upside down."""
    return [3] if symmetric else [1, 2, 3]


def ways_faced(mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The flip that brings each shape nearest to the mean's orientation."""
    turn, _, mirrored = poses(mean, shapes)
    return np.where(turn.real[:, 0] < 0, 3, 0) ^ np.where(mirrored, 2, 0)


def learn_placement(mean: np.ndarray, shapes: np.ndarray, boxes: np.ndarray) -> Placement:
    """The typical placement of shapes in their boxes. A few wrong boxes hardly count."""
    turn, shift, _ = poses(mean, flipped(shapes, boxes, ways_faced(mean, shapes)))
    extent = np.stack([mean.min(0), mean.max(0)])
    edges = abs(turn)[..., None] * extent + to_points(shift)
    fractions = (edges - boxes[:, None, :2]) / (boxes[:, None, 2:] - boxes[:, None, :2])
    centre, span = robust_mean(fractions.mean(1)), robust_mean(np.ptp(fractions, axis=1))
    return Placement(*np.concatenate([centre - span / 2, centre + span / 2]).tolist())


@dataclass(frozen=True)
class Crop:
    """The picture that a model sees of each object.

    It is turned and scaled so that the object's starting shape lies upright in its middle,
    ``resolution`` pixels in size. Its pixels are bytes, grey or RGB, unless it keeps ``floats``.
    """

    height: int
    width: int
    resolution: float
    channels: int
    floats: bool = False

    @staticmethod
    def around(mean: np.ndarray, resolution: float, channels: int, floats: bool = False) -> "Crop":
        """A crop with room for a start that is well off the object."""
        reach = abs(mean).max(0) + 0.3
        width, height = 16 * np.ceil(2 * reach * resolution / 16).astype(int)
        return Crop(int(height), int(width), resolution, channels, floats)

    @property
    def middle(self) -> complex:
        """As x + iy."""
        return complex(self.width - 1, self.height - 1) / 2

    def transforms(self, mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """For each shape, the (2, 3) affine map from its crop to its image.

        A shape that faces the other way gets a mirrored crop.
        """
        turn, shift, mirrored = poses(mean, shapes)
        return affine(turn[:, 0] / self.resolution, mirrored, self.middle, shift[:, 0])


def affine(along: np.ndarray, mirrored: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """The (2, 3) maps with this x axis that take ``source`` to ``target``. All are x + iy."""
    down = along * np.where(mirrored, -1j, 1j)
    origin = target - along * np.real(source) - down * np.imag(source)
    return to_points(np.stack([along, down, origin], -1)).swapaxes(-1, -2)


def windows_of(transforms: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each crop's `Pyramid.window`, given its image's width and height."""
    return (transforms / np.maximum(sizes, 1)[..., None]).astype(np.float32)


def is_flat(crops: np.ndarray) -> np.ndarray:
    """Which crops have no contrast at all."""
    return np.ptp(crops, axis=(2, 3)).max(1) <= (crops.dtype == np.uint8)


def to_image(transforms: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Shapes (objects, points, 2) from crop to image coordinates."""
    return shapes @ transforms[:, :, :2].swapaxes(1, 2) + transforms[:, None, :, 2]


def to_crop(transforms: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The inverse of `to_image`, in float32."""
    inverse = np.linalg.inv(transforms[:, :, :2]).swapaxes(1, 2)
    return ((shapes - transforms[:, None, :, 2]) @ inverse).astype(np.float32)
