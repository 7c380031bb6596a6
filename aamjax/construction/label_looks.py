"""Whether labels lie on their images: what is under them must look alike from image to image."""

from collections.abc import Iterator

import numpy as np
from jax import Array

from aamjax.construction.agreement import Cut
from aamjax.features import orientations_and_shade
from aamjax.numerics import by_rows
from aamjax.placement import Crop, to_crop
from aamjax.samples import some_of
from aamjax.shape.procrustes import size, to_points
from aamjax.warp.frame import Patches, ReferenceFrame, build_frame
from aamjax.warp.sampling import build_pyramid
from aamjax.warp.warping import warped_features

_VIEW = Patches(64, orientations_and_shade, cells=3, count=24)
_SAMPLE, _LENDERS, _PART = 16, 3, 256
_FACTORS = np.exp2(np.arange(-48, 49) / 12)
_INSIDE = 0.97
# Another reading must gain so many times as much, and that much more.
_CLEARLY, _CHANCE = 1.5, 0.05
_ODD, _LEAST_SCATTER = 3.5, 0.02
_TWINS = (0.5, 0.35, 0.2)  # Of the usual distance between two pictures' features.
_SHIFTS = to_points(np.outer([0.04, 0.1, 0.2], np.exp(0.25j * np.pi * np.arange(8)))).reshape(-1, 2)


class Looking:
    """Looks at the images of some ``rows``, under a shape for each."""

    def __init__(self, mean: np.ndarray, cut: Cut, rows: np.ndarray) -> None:
        self._mean, self._cut, self._rows = mean, cut, rows
        self._crop = Crop.around(mean, _VIEW.resolution, 1)
        self._frame = build_frame(_VIEW, mean, _VIEW.resolution, 1)

    def features(self, shapes: np.ndarray) -> np.ndarray:
        """Of length 1, or 0 for a blank picture."""
        return np.concatenate([self._features(part, shapes[part]) for part in _parts(len(shapes))])

    def misreading(self, shapes: np.ndarray, sides: np.ndarray) -> str:
        """What is amiss with all labels, if they lie far better when they are read another way.

        A fixed background is alike under any points. So a reading is judged by what each label
        gains, on its own image, over labels that other images lend. ``sides`` are the images'.
        """
        some = some_of(np.arange(len(shapes)), _SAMPLE)
        sides, gains = sides[some, None], {}
        readings = dict(_readings(shapes[some], sides - 1))
        fractions = np.stack(list(readings.values()), 1) / sides[:, None]
        lent = np.stack([np.roll(fractions, x, 0) for x in range(min(_LENDERS + 1, len(some)))], 2)
        found = self._features(some, lent * sides[:, None, None])
        for name, each in zip(readings, found.swapaxes(0, 1), strict=True):
            scores = _likeness(each, each[:, :1].sum(0) - each[:, :1])
            gains[name] = np.median(scores[:, 0] - scores[:, 1:].mean(1))
        best = max(gains, key=gains.__getitem__)
        return best if gains[best] > _CLEARLY * max(gains[""], 0) + _CHANCE else ""

    def compared(self, shapes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The labels that may be of other images, and pairs that are of nearly the same picture.

        Under the former their images look odd, and less odd a little to one side. The pairs come by
        ever stricter measures. Both kinds are sought within each run of a few hundred.
        """
        strays: list[int] = []
        twins = []
        for part in _parts(len(shapes)):
            each = self._features(part, shapes[part])
            strays += self._strays(part, shapes, each)
            distances, pairs = 1 - each @ each.T, np.transpose(np.triu_indices(len(part), 1))
            apart = distances[tuple(pairs.T)]
            twins.append([part[pairs[apart < x * np.median(apart)]] for x in _TWINS])
        return np.array(strays, int), [np.concatenate(x) for x in zip(*twins, strict=True)]

    def _strays(self, part: np.ndarray, shapes: np.ndarray, features: np.ndarray) -> Iterator[int]:
        own = _likeness(features, rest := features.sum(0) - features)
        scatter = max(1.48 * np.median(abs(own - np.median(own))), _LEAST_SCATTER)
        for odd in np.flatnonzero(own < np.median(own) - _ODD * scatter):
            shape = shapes[part[odd]]
            shifted = self._features(part[odd, None], shape + _SHIFTS[None, :, None] * size(shape))
            if _likeness(shifted, rest[odd]).max() > own[odd]:
                yield part[odd]

    def _features(self, some: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """Under any number of shapes in each of some images."""
        flat = shapes.reshape(-1, *self._mean.shape)
        transforms = self._crop.transforms(self._mean, flat)
        crops = self._cut(self._crop, self._rows[some].repeat(len(flat) // len(some)), transforms)
        found = by_rows(_unit_features, self._frame, crops, to_crop(transforms, flat))
        return np.reshape(found, (*shapes.shape[:-2], -1))


def _parts(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // _PART))


def _readings(shapes: np.ndarray, corners: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The labels as they are, and with each usual mistake undone."""

    def inside(each: np.ndarray) -> bool:
        return bool(np.mean((each >= -1) & (each <= corners + 1)) >= _INSIDE)

    yield "", shapes
    yield "count y from the bottom of the image", shapes * [1, -1] + corners * [0, 1]
    if inside(shapes[..., ::-1]):
        yield "have x and y exchanged", shapes[..., ::-1]
    factors = [x for x in _FACTORS if inside(shapes * x)]
    # Labels that are too large reach beyond their images.
    for factor in [x for x in factors if x > 1.1] if inside(shapes) else factors[-24:]:
        yield f"be at about {1 / factor:.2g} times the images' scale", shapes * factor


def _likeness(features: np.ndarray, template: np.ndarray) -> np.ndarray:
    return np.sum(features * template, -1) / (np.linalg.norm(template, axis=-1) + 1e-9)


def _unit_features(frame: ReferenceFrame, crop: Array, shape: Array) -> Array:
    """Centred in each channel, and of length 1."""
    found = warped_features(frame, build_pyramid(crop / 255), shape).reshape(frame.channels, -1)
    centred = (found - found.mean(1, keepdims=True)).ravel()
    return centred / ((centred**2).sum() + 1e-9) ** 0.5
