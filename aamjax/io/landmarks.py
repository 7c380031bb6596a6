"""Annotations as arrays of one landmark scheme, with y counted from the top."""

import collections
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.checks import shape_fault
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations, read_annotations, write_annotations
from aamjax.io.images import image_size
from aamjax.io.names import ImageFolder, find_image
from aamjax.io.records import FAILED, Record

_log = logging.getLogger("aamjax")


class Landmarks(NamedTuple):
    """Shapes, (objects, points, 2) with NaN for missing points, and where their images are.

    A name is relative to ``folder``. That of a .pts file has no suffix, since it names no image.
    """

    names: list[str]
    shapes: np.ndarray
    folder: Path


def read_landmarks(
    path: str | Path, images: str | Path | None = None, y_up: bool | None = None
) -> Landmarks:
    """Read any annotations. Records without points, and failed fits, are left out.

    Where y counts from the bottom edge, as in TPS, the images must lie beside the file or in
    ``images``. ``y_up`` says so of a CSV file.
    """
    records, folder = read_shapes(path, images, y_up)
    records = counted(records, False, folder, images)
    return Landmarks([record.name for record in records], stacked(records), folder)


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
    write_annotations(path, records, "csv", {"status"})


def read_shapes(path: str | Path, images: str | Path | None, y_up: bool | None) -> Annotations:
    """The records that can teach or be scored against, checked to be of one scheme."""
    records, folder = read_annotations(path, images, y_up)
    placed = [record for record in records if record.placed]
    usable = [record for record in placed if record.status not in FAILED]
    if failed := len(placed) - len(usable):
        _log.warning(
            "%s: %d failed fits are left out. Clear a status to use its row.", path, failed
        )
    if not usable:
        raise InputError(f"{path} holds no landmarks. Give a file that has some.")
    usable, mistakes = of_one_scheme(usable), Mistakes()
    for record in usable:
        if fault := shape_fault(record.points):
            mistakes.add(f"{record.where}: {fault}. Correct or remove it.")
    mistakes.check()
    if any(line.startswith("CURVES") for record in usable for line in record.extra):
        _log.info("%s: only the landmarks are used, and not the curves.", path)
    return Annotations(usable, folder)


def of_one_scheme(records: Sequence[Record]) -> list[Record]:
    """The records with one number and order of points. Those that have none get missing ones."""
    layouts = collections.Counter(x.points.shape for x in records if len(x.points))
    usual = layouts.most_common(1)[0][0] if layouts else (0, 2)
    names = next((x.point_names for x in records if len(x.point_names) == usual[0]), ())
    mistakes = Mistakes()
    for record in records:
        (count, dimensions), where = record.points.shape, record.where
        if count not in (0, usual[0]):
            mistakes.add(
                f"{where} has {count} points, and the rest {usual[0]}. Correct or remove it."
            )
        elif count and dimensions != usual[1]:
            mistakes.add(f"{where} is {dimensions}D, and the rest {usual[1]}D. Remove it.")
    mistakes.check()
    blank = np.full(usual, np.nan)
    filled = (x if len(x.points) else x._replace(points=blank, point_names=names) for x in records)
    return in_order(filled, names)


def in_order(records: Iterable[Record], names: tuple[str, ...]) -> list[Record]:
    """Records that have the same names for their points in another order, put into this one."""

    def ordered(record: Record) -> Record:
        own = record.point_names
        if own == names or len(set(own)) != len(names) or set(own) != set(names):
            return record
        points = record.points[[own.index(name) for name in names]]
        return record._replace(points=points, point_names=names)

    return list(map(ordered, records))


def stacked(records: Sequence[Record]) -> np.ndarray:
    """(objects, points, 2), from records of one scheme."""
    if records[0].points.shape[1] != 2:
        raise InputError(f"{records[0].where} is 3D. Only example shapes (--shapes) can be.")
    return np.stack([record.points for record in records])


def counted(records: Sequence[Record], upward: bool, *folders: str | Path | None) -> list[Record]:
    """The records with y counted up or down. That takes the heights of images in the folders."""
    if all(record.upward == upward for record in records):
        return list(records)
    places, mistakes = [ImageFolder(Path(each)) for each in folders if each], Mistakes()

    def turned(record: Record) -> Record:
        if record.upward == upward or record.points.shape[1] == 3:
            return record
        if not record.placed:
            return record._replace(upward=upward)
        with mistakes.noted():
            return record.turned_over((record.size or _size(record, places))[1])
        return record

    result = list(map(turned, records))
    mistakes.check(most=3)
    return result


def _size(record: Record, places: list[ImageFolder]) -> tuple[int, int]:
    if not record.name:
        raise InputError(
            f"{record.where}: the specimen needs an IMAGE= line, for the image's height."
        )
    if found := find_image(places, record.name):
        return image_size(Path(*found))
    raise InputError(
        f"{record.where}: counting y from the bottom edge takes the height of "
        f"{record.name}, which is not in {places[-1].path}. Give its folder with "
        "--images."
    )
