"""Small pictures of fits. Matplotlib would take minutes over thousands of them."""

import cv2
import numpy as np

from aamjax.fitting.confidence import RADIUS
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource, float_channels
from aamjax.pipeline.crop_set import as_grey
from aamjax.placement import Crop, to_crop

# Yellow and blue differ under every common kind of colour blindness, and so do the marks.
_FIT, _TRUTH, _BLACK = (255, 221, 0), (60, 170, 255), (0, 0, 0)
_NUMBERED_FROM = 200
_FONT, _FONT_SIZE = cv2.FONT_HERSHEY_SIMPLEX, 0.33
_LETTERING = [*((x, y, _BLACK) for x in (-1, 1) for y in (-1, 1)), (0, 0, (255, 255, 255))]


def thumbnail(
    image: ImageSource, shape: np.ndarray, errors: np.ndarray, truth: np.ndarray, side: int
) -> np.ndarray:
    """RGB pixels, with numbered dots for a fit, rings for its 90% radii, and crosses for truth."""
    points = np.concatenate([truth, shape])
    if np.isnan(points).all():
        return np.full((side, side, 3), 220, np.uint8)
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    scale = 1.35 * max(*(high - low), 1) / side
    transform = np.c_[np.eye(2) * scale, (low + high - scale * (side - 1)) / 2][None]
    channels = float_channels(image)
    view = Crop(side, side, side, channels or 3, bool(channels))
    crops = cut_crops(view, [image], transform, quiet=True)[0]
    crops = as_grey(crops).repeat(3, 1) if channels else crops
    pixels = np.ascontiguousarray(crops[0].transpose(1, 2, 0))
    fitted, true = (to_crop(transform, x[None])[0] for x in (shape, truth))
    dot, rings = side / (130 if len(shape) < 40 else 190), pixels.copy()
    for point, radius in zip(fitted, RADIUS * errors / scale, strict=True):
        _circle(rings, point, min(radius, side), _FIT, 1)
    pixels = cv2.addWeighted(pixels, 0.5, rings, 0.5, 0)
    for x, y in np.rint(true[~np.isnan(true[:, 0])]).astype(int).tolist():
        cv2.drawMarker(
            pixels, (x, y), _TRUTH, cv2.MARKER_TILTED_CROSS, round(3 * dot), 1, cv2.LINE_AA
        )
    for radius, colour in ((dot + 0.8, _BLACK), (dot, _FIT)):
        for point in fitted:
            _circle(pixels, point, radius, colour, -1)
    if side >= _NUMBERED_FROM:
        _number(pixels, fitted)
    return pixels


def _circle(
    pixels: np.ndarray, centre: np.ndarray, radius: float, colour: tuple[int, ...], width: int
) -> None:
    if np.isfinite([*centre, radius]).all():
        x, y, reach = (round(16 * float(value)) for value in (*centre, radius))
        cv2.circle(pixels, (x, y), reach, colour, width, cv2.LINE_AA, 4)


def _number(pixels: np.ndarray, points: np.ndarray) -> None:
    """From 0, leaving out any number that would cover an earlier one."""
    taken = np.zeros((0, 2))
    for number, point in enumerate(points):
        if np.isfinite(point).all() and not (abs(taken - point) < (22, 14)).all(1).any():
            taken, (x, y) = np.vstack([taken, point]), np.rint(point).astype(int).tolist()
            for dx, dy, colour in _LETTERING:
                place = (x + 3 + dx, y - 3 + dy)
                cv2.putText(pixels, str(number), place, _FONT, _FONT_SIZE, colour, 1, cv2.LINE_AA)
