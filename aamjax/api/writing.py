"""Fits into any format, with what is known of their images and specimens."""

import collections
import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from aamjax.io.annotations import format_of, write_annotations
from aamjax.io.datasets import Objects, specimens_of
from aamjax.io.formats.landmark_csv import optional_columns
from aamjax.io.images import UnreadableImage, image_size
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")


def write_records(
    path: Path,
    objects: Objects,
    fitted: Iterable[Record],
    columns: set[str],
    format: str | None = None,
    point_names: tuple[str, ...] = (),
    specimens: Sequence[Record] = (),
) -> None:
    """Write each object's fit, one at a time, with whatever else the format can hold.

    For TPS, the objects must be `in_specimens_order`. Other TPS specimens then keep their places.
    """
    name, rows = format_of(path, format), specimens_of(objects.names, specimens)
    columns = columns | ({"id", "scale"} & optional_columns(specimens[x] for x in rows[rows >= 0]))
    absent = np.setdiff1d(np.arange(len(specimens)), rows).tolist()
    absent = [row for row in absent if name == "tps" and specimens[row].upward and rows.max() >= 0]
    if rows.max() < 0 and any(record.id or record.scale for record in specimens):
        _log.info("The IDs and scales that were given are of other images, and are not used.")

    def completed(index: int, record: Record) -> Record:
        record = record._replace(name=objects.names[index], point_names=point_names)
        if rows[index] >= 0:
            known = specimens[rows[index]]
            notes = tuple(line for line in known.extra if line.startswith("COMMENT="))
            extra = known.extra if record.status == "labelled" else notes
            record = record._replace(id=known.id, scale=known.scale, extra=extra)
        record = with_image(record, objects.images[index], path, name)
        if name in ("coco", "dlib") and objects.boxes is not None:
            record = record._replace(box=tuple(objects.boxes[index].tolist()))
        elif name == "dlib" and record.size:
            record = record._replace(box=(0, 0, record.size[0] - 1, record.size[1] - 1))
        return record.turned_over((record.size or (0, 0))[1]) if name == "tps" else record

    def in_turn() -> Iterator[Record]:
        waiting = collections.deque(absent)
        for index, record in enumerate(fitted):
            while waiting and not 0 <= rows[index] < waiting[0]:
                yield _unfitted(specimens[waiting.popleft()], record)
            yield completed(index, record)
        yield from (_unfitted(specimens[row], record) for row in waiting)

    write_annotations(path, _Again(in_turn), name, columns)


def in_specimens_order(objects: Objects, specimens: Sequence[Record]) -> list[int]:
    """The objects' rows in the order of their records, followed by those that have none."""
    rows = specimens_of(objects.names, specimens)
    return np.argsort(np.where(rows < 0, len(specimens), rows), kind="stable").tolist()


def with_image(record: Record, image: Path, out: Path, format: str) -> Record:
    """The record with what this format says of its image."""
    if format == "dlib":  # dlib looks for images from the XML file's own folder.
        record = record._replace(name=Path(os.path.relpath(image, out.parent)).as_posix())
    if format in ("tps", "coco", "dlib"):
        with contextlib.suppress(UnreadableImage):
            return record._replace(size=record.size or image_size(image))
    return record


def _unfitted(specimen: Record, like: Record) -> Record:
    if specimen.placed:
        return specimen._replace(status="labelled", confidence=1.0)
    return specimen._replace(points=like.points * np.nan, status="unreadable", confidence=0.0)


class _Again:
    """A generator that can be gone through more than once."""

    def __init__(self, generate: Callable[[], Iterator[Record]]) -> None:
        self._generate = generate

    def __iter__(self) -> Iterator[Record]:
        return self._generate()
