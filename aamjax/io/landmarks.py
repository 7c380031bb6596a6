"""Annotations as arrays of one landmark scheme."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.checks import shape_fault
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations, read_annotations
from aamjax.io.contents import curves_of
from aamjax.io.coordinates import stacked, upright
from aamjax.io.outputs import write_annotations
from aamjax.io.records import Record
from aamjax.io.schemes import of_one_kind, of_one_scheme
from aamjax.status import FAILED, FITTED

_log = logging.getLogger("aamjax")


class Landmarks(NamedTuple):
    """Shapes, (objects, points, 2) with NaN for missing points, and where their images are.

    A name is relative to ``folder``. That of a .pts file has no suffix, since it names no image.
    """

    names: list[str]
    shapes: np.ndarray
    folder: Path


class Reading(NamedTuple):
    """How a user's files are to be read: the arguments of `read_landmarks`."""

    images: str | Path | None = None
    y_up: bool | None = None
    category: str | None = None

    def records(self, path: str | Path) -> Annotations:
        """Every record of the chosen kind of object."""
        records, folder = read_annotations(path, self.images, self.y_up)
        return Annotations(of_one_kind(records, self.category, path), folder)

    def shapes(self, path: str | Path) -> Annotations:
        """`usable` `records`, among which may be fits."""
        return usable(self.records(path), path)


def read_landmarks(
    path: str | Path,
    images: str | Path | None = None,
    y_up: bool | None = None,
    category: str | None = None,
) -> Landmarks:
    """Read any annotations. Records without points, and failed fits, are left out.

    Where y counts from the bottom edge, as in TPS, the images must lie beside the file or in
    ``images``. ``y_up`` says so of a CSV file. ``category`` chooses among kinds of object.
    """
    shapes = Reading(images, y_up, category).shapes(path)
    records = upright(shapes, images)
    return Landmarks([record.picture for record in records], stacked(records), shapes.folder)


def write_landmark_csv(
    path: str | Path,
    names: Sequence[str | Path],
    shapes: np.ndarray,
    status: Iterable[str],
    confidence: np.ndarray,
) -> None:
    """Write one row an object, in aamjax's CSV."""
    rows = zip(names, np.asarray(shapes), status, confidence, strict=True)
    records = [Record(str(n), shape, status=str(s), confidence=c) for n, shape, s, c in rows]
    write_annotations(path, records, "csv")


def labels_among(annotations: Annotations, path: object) -> Annotations:
    """The `usable` records that a person placed or corrected."""
    labels = [record for record in annotations.records if record.status not in FITTED]
    if fits := len(annotations.records) - len(labels):
        if not any(record.placed for record in labels):
            raise InputError(
                f"{path} holds only fits that nobody has corrected, which are not labels. Correct "
                "some, or give the file as --shapes."
            )
        _log.warning("%s: %d fits that nobody has corrected are not used as labels.", path, fits)
    return usable(annotations._replace(records=labels), path)


def usable(annotations: Annotations, path: object) -> Annotations:
    """The records that can teach or be scored against, of one scheme. The others are named."""
    records, folder = annotations
    placed = [record for record in records if record.placed]
    sound = [record for record in placed if record.status not in FAILED]
    if failed := len(placed) - len(sound):
        _log.warning("%s: %d failed fits are left out.", path, failed)
    if not sound and any(map(curves_of, records)):
        raise InputError(
            f"{path} has only curves, which are not landmarks. tpsUtil can append them to the "
            "landmarks, once each has the same number of points."
        )
    if not sound:
        raise InputError(f"{path} holds no landmarks. Give a file that has some.")
    kept, mistakes = [], Mistakes()
    for record in records:  # Points that are all markers, such as 0 0, are no wish to be skipped.
        if len(record.points) and not (record.placed or record.status or record.id or record.box):
            mistakes.add(f"{record.where}: all its points are missing.")
    for record in of_one_scheme(sound):
        if fault := shape_fault(record.points):
            mistakes.add(f"{record.where}: {fault}. Correct or remove it.")
        else:
            kept.append(record)
    mistakes.left_out(len(kept))
    if any(map(curves_of, kept)):
        _log.info("%s: only the landmarks are used, and not the curves.", path)
    return Annotations(kept, folder)
