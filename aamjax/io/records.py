"""What every annotation format is read into, and written from."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aamjax.checks import MAX_POINTS
from aamjax.errors import InputError
from aamjax.io.suffixes import IMAGES

_NO_POINTS = np.zeros((0, 2))
_MARKERS = (-1, -9, -99, -999, -9999, 9999, 99999)
_UNLIKELY = 0.1


class Record(NamedTuple):
    """One object in one image.

    Attributes:
        name: The image, with forward slashes. A .pts file's has no suffix.
        points: (points, 2) or (points, 3), with NaN for a missing point. There may be none.
        box: x_min, y_min, x_max and y_max, if the file has one.
        point_names: The landmarks' names, if the file has them.
        status: As in `aamjax.Fits`.
        confidence: As in `aamjax.Fits`.
        mirrored: As in `aamjax.Fits`.
        id: The specimen's ID, or the animal's.
        scale: Physical units a pixel, as written. It is never applied.
        upward: y is counted up from the bottom row, as in TPS.
        size: The image's width and height, if they are known.
        extra: A TPS record's other lines, such as its curves.
        where: The file and line, for messages.
        frame: Its number, from 0, if ``name`` is a video.
        category: The kind of object, if the file says.
        stored: Coordinates count in the pixels as they are stored, before EXIF turns them.
        notes: Whatever else the file says of it, such as other columns, as names and values.
        native: What only its own format has room for, such as COCO's IDs.
        checksum: Of a fit as aamjax wrote it, by which an edit is recognised.
        image: The image's file, once it has been found.
        errors: As in `aamjax.Fits`, or none.
    """

    name: str
    points: np.ndarray = _NO_POINTS
    box: tuple[float, ...] | None = None
    point_names: tuple[str, ...] = ()
    status: str = ""
    confidence: float = math.nan
    mirrored: bool = False
    id: str = ""
    scale: str = ""
    upward: bool = False
    size: tuple[int, int] | None = None
    extra: tuple[str, ...] = ()
    where: str = ""
    frame: int | None = None
    category: str = ""
    stored: bool = False
    notes: tuple[tuple[str, Any], ...] = ()
    native: Any = None
    checksum: str = ""
    image: Path | None = None
    errors: tuple[float, ...] = ()

    @property
    def picture(self) -> str:
        """The name of its image; or the name that its frame would have as a file."""
        if self.frame is None or os.path.splitext(self.name)[1].lower() in IMAGES:
            return self.name
        return f"{self.name.rpartition('.')[0] or self.name}_{self.frame:06}.png"

    @property
    def placed(self) -> bool:
        """Whether it has any point at all."""
        return not np.isnan(self.points).all()

    @property
    def extent(self) -> tuple[float, ...] | None:
        """Its box, or else the box around its points."""
        if self.box is not None or not self.placed:
            return self.box
        return (*np.nanmin(self.points, 0).tolist(), *np.nanmax(self.points, 0).tolist())

    def turned_over(self, height: float) -> "Record":
        """With y counted from the other edge of an image that is this high."""
        points = self.points * [1, -1] + [0, height - 1]
        box = self.box and (
            self.box[0],
            height - 1 - self.box[3],
            self.box[2],
            height - 1 - self.box[1],
        )
        return self._replace(points=points, box=box, upward=not self.upward)


def image_name(text: str) -> str:
    """A path as any system writes it, with forward slashes."""
    return text.strip().replace("\\", "/").removeprefix("./")


def point_count(count: float, where: str) -> int:
    """A declared number of points, checked before anything is allocated for them."""
    if not (0 <= count <= MAX_POINTS and count == int(count)):
        raise InputError(f"{where}: a shape has from 0 to {MAX_POINTS} points, not {count:g}.")
    return int(count)


def as_points(rows: object, where: str, likelihoods: Any = None) -> np.ndarray:
    """Rows of 2 or 3 numbers. One with a gap, a marker or a tiny likelihood becomes NaN."""
    try:
        points = np.array(rows, float)
    except TypeError, ValueError, OverflowError:
        points = np.zeros(1)
    if not points.size:
        return _NO_POINTS
    if points.ndim != 2 or points.shape[1] not in (2, 3) or (abs(points) > 1e12).any():
        raise InputError(f"{where}: every point must be x and y, or x, y and z. Correct it.")
    point_count(len(points), where)
    missing = np.isnan(points).any(1)
    if (equal := (points[:, 1:] == points[:, :1]).all(1)).any():
        # The origin of a 3D model is often one of its landmarks.
        missing |= equal & np.isin(points[:, 0], _MARKERS + (0,) * (points.shape[1] == 2))
    if likelihoods is not None:
        missing |= np.asarray(likelihoods, float) < _UNLIKELY
    points[missing] = np.nan
    return points


def as_errors(values: Any) -> tuple[float, ...]:
    """Expected errors to three digits; or none, unless each is a positive number."""
    errors = np.asarray(values, float).ravel().tolist()
    return tuple(float(f"{x:.3g}") for x in errors) if all(0 < x < 1e12 for x in errors) else ()


def likelihoods(record: Record) -> list[float]:
    """Each landmark's chance of lying within 0.05 of the object's size, by its expected error.

    Errors are taken as log-logistic. None is given as less than what would be read as missing.
    """
    if not (record.errors and record.placed):
        return []
    reach = 0.05 * (np.nanmax(record.points, 0) - np.nanmin(record.points, 0)).mean()
    odds = 9 * (reach / (2 * np.array(record.errors))) ** 2.6
    return np.maximum(odds / (1 + odds), _UNLIKELY).round(4).tolist()


def as_box(left: float, top: float, right: float, bottom: float, where: str) -> tuple[float, ...]:
    """Corners in either order, as x_min, y_min, x_max and y_max."""
    if not all(abs(edge) < 1e12 for edge in (left, top, right, bottom)):
        raise InputError(f"{where}: the box is incomplete. Give four numbers, or remove it.")
    return min(left, right), min(top, bottom), max(left, right), max(top, bottom)


def written(value: float) -> str:
    """A coordinate as text, with all its digits but none of the arithmetic's noise."""
    return f"{round(value, 10):.12g}"


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """An image's size as a file states it. Some tools write 0, or nothing."""
    sides = int(float(width or 0)), int(float(height or 0))
    return sides if 0 < min(sides) <= max(sides) < 10**9 else None
