"""Generated pictures of a deformable object, a fish, with exact landmarks."""

from collections.abc import Callable

import cv2
import numpy as np

from aamjax.io.datasets import Labelled
from aamjax.shape.procrustes import to_complex, to_points

__all__ = ["generate"]

# Points are x + iy, with the fish two units long. The landmarks are the outline, the eye and gill.
_OUTLINE = np.array(
    [
        *(-1.0 + 0.02j, -0.84 - 0.2j, -0.58 - 0.35j, -0.3 - 0.4j, -0.05 - 0.66j, 0.12 - 0.34j),
        *(0.38 - 0.22j, 0.6 - 0.1j, 0.98 - 0.42j, 0.86 + 0.0j, 0.98 + 0.42j, 0.6 + 0.1j),
        *(0.36 + 0.23j, 0.24 + 0.5j, 0.02 + 0.35j, -0.3 + 0.39j, -0.6 + 0.33j, -0.85 + 0.2j),
    ]
)
_EYE = -0.72 - 0.07j
_GILL = np.array([-0.5 - 0.2j, -0.42 + 0.0j, -0.5 + 0.2j])
_FINS = ([3, 4, 5], [7, 8, 9, 10, 11], [12, 13, 14])
_SUBPIXEL_BITS = 4

Deformation = Callable[[np.ndarray], np.ndarray]


def generate(count: int, *, seed: int = 0, wrong_boxes: float = 0.03) -> Labelled:
    """RGB pictures with true landmarks and crude boxes, of which a share misses the fish.

    Shape, pose, colour, pattern and lighting vary; there is clutter, and some fish are occluded.
    """
    drawn = [_picture(np.random.default_rng([seed, index]), wrong_boxes) for index in range(count)]
    images, shapes, boxes = zip(*drawn, strict=True)
    return Labelled(list(images), np.stack(shapes), np.stack(boxes))


def _picture(rng: np.random.Generator, wrong_boxes: float) -> tuple[np.ndarray, ...]:
    width, height = int(rng.integers(220, 260)), int(rng.integers(170, 210))
    deform = _deformation(rng, complex(width, height) / 2)
    image = _smooth_noise(rng, (height, width), 3) * 25 + rng.uniform(40, 130, 3)
    image = image.clip(0, 255).astype(np.uint8)
    for _ in range(14):
        _blob(rng, image, complex(rng.uniform(0, width), rng.uniform(0, height)), 30)
    _fish(rng, image, deform)
    shape = to_points(deform(np.concatenate([_OUTLINE, [_EYE], _GILL])))
    if rng.random() < 0.2:
        _blob(rng, image, to_complex(rng.choice(shape)), 28)

    light = np.exp(0.25 * _smooth_noise(rng, (height, width), 1, knots=2) + rng.normal(0, 0.15))
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.2)) * light
    image += 4 * rng.standard_normal((height, width, 1), np.float32)

    extent = np.ptp(shape, axis=0)
    centre = (shape.min(0) + shape.max(0)) / 2 + extent * rng.normal(0, 0.04, 2)
    if rng.random() < wrong_boxes:
        centre += extent * rng.choice([-1, 1], 2) * rng.uniform(0.25, 0.5, 2)
    half = 0.55 * extent * np.exp(rng.normal(0, 0.06, 2))
    return (
        image.clip(0, 255).astype(np.uint8),
        shape,
        np.concatenate([centre - half, centre + half]),
    )


def _deformation(rng: np.random.Generator, centre: complex) -> Deformation:
    depth, taper, bend, wave, stretch, sweep = rng.standard_normal(6)
    turn = rng.uniform(62, 78) * np.exp(1j * rng.normal(0, 0.1))
    centre += complex(*rng.normal(0, 6, 2))

    def deform(points: np.ndarray) -> np.ndarray:
        x, y = points.real, points.imag
        along = x + 0.05 * stretch * (1 - x * x) + 0.2 * sweep * y * y
        across = y * np.exp(0.1 * depth + 0.1 * taper * x)
        across = across + 0.09 * bend * x * x + 0.03 * wave * np.sin(3 * x)
        return centre + turn * (along + 1j * across)

    return deform


def _fish(rng: np.random.Generator, image: np.ndarray, deform: Deformation) -> None:
    body = rng.uniform(110, 240, 3)
    skin = np.empty_like(image)
    skin[:] = body
    for x in rng.uniform(-0.3, 0.6, rng.integers(0, 5)):
        stripe = deform(x + rng.normal(0, 0.15) * np.array([-1, 0, 1]) + [-0.5j, 0, 0.5j])
        _line(skin, stripe, body * rng.uniform(0.5, 1.2, 3), int(rng.integers(2, 7)))
    for _ in range(rng.integers(0, 10)):
        _blob(rng, skin, deform(np.array(complex(rng.uniform(-0.4, 0.6), rng.normal(0, 0.2)))), 5)
    fins = body * rng.uniform(0.55, 0.9)
    for fin in _FINS:
        _fill(skin, deform(_OUTLINE[fin]), fins)
    _line(skin, deform(_GILL), body * 0.5, 2)
    circle = np.exp(2j * np.pi * np.arange(16) / 16)
    _fill(skin, deform(_EYE + 0.085 * circle), np.full(3, 245))
    _fill(skin, deform(_EYE + 0.045 * circle), np.full(3, 20))

    cover = np.zeros_like(image)
    _fill(cover, deform(_OUTLINE), np.full(3, 255))
    image[:] = image + (skin - image.astype(np.float32)) * (cover / np.float32(255))


def _blob(
    rng: np.random.Generator, image: np.ndarray, centre: complex | np.ndarray, size: float
) -> None:
    corners = int(rng.integers(3, 9))
    angles = 2 * np.pi * (np.arange(corners) + rng.random()) / corners
    radii = size * rng.uniform(0.3, 1) * rng.uniform(0.4, 1, corners)
    _fill(image, centre + radii * np.exp(1j * angles), rng.uniform(20, 200, 3))


def _smooth_noise(
    rng: np.random.Generator, shape: tuple[int, int], channels: int, knots: int = 6
) -> np.ndarray:
    coarse = rng.standard_normal((knots, knots, channels), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC).reshape(*shape, channels)


def _fill(image: np.ndarray, points: np.ndarray, colour: np.ndarray) -> None:
    cv2.fillPoly(image, [_fixed(points)], colour.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)


def _line(image: np.ndarray, points: np.ndarray, colour: np.ndarray, width: int) -> None:
    cv2.polylines(
        image, [_fixed(points)], False, colour.tolist(), width, cv2.LINE_AA, _SUBPIXEL_BITS
    )


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.rint(to_points(points) * 2**_SUBPIXEL_BITS).astype(np.int32)
