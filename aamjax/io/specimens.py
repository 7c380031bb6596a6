"""Which of a user's records each object is, so that its ID, scale and notes pass to its fit."""

import collections
import filecmp
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.errors import Mistakes
from aamjax.io.annotations import Annotations
from aamjax.io.coordinates import geometry_if_readable, to_upright, with_images
from aamjax.io.files import relative_name
from aamjax.io.names import NameIndex
from aamjax.io.objects import Objects
from aamjax.io.pairing import pair
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")


class Specimens(NamedTuple):
    """Records, and for each object the index of its own, or -1."""

    records: Sequence[Record]
    rows: np.ndarray

    @classmethod
    def one_each(cls, records: Sequence[Record], objects: Objects) -> "Specimens":
        """The records that the objects were made from, if there are any."""
        return cls(records, np.arange(len(records)) if records else np.full(len(objects.names), -1))

    def order(self) -> list[int]:
        """The objects' rows in the order of their records, followed by those that have none."""
        return np.argsort(
            np.where(self.rows < 0, len(self.records), self.rows), kind="stable"
        ).tolist()

    def chosen(self, rows: Sequence[int]) -> "Specimens":
        """For these of the objects."""
        return self._replace(rows=self.rows[list(rows)])

    def present(self) -> "Specimens":
        """Without the records that are no object's."""
        used = np.unique(self.rows[self.rows >= 0])
        rows = np.where(self.rows < 0, -1, np.searchsorted(used, self.rows))
        return Specimens([self.records[row] for row in used], rows)


def specimens_of(objects: Objects, known: Annotations, folder: Path | None = None) -> Specimens:
    """Match by name, and within an image by nearness.

    Given the objects' ``folder``, a record whose own image is another picture is not matched.
    """
    pictures = [objects.record(row) for row in range(len(objects.names))]
    index, rows = NameIndex([x.picture for x in pictures]), np.full(len(pictures), -1)
    records = with_images(known, folder, far=False)[0] if folder else list(known.records)
    by_image = collections.defaultdict(list)
    for number, record in enumerate(records):
        found = []
        with Mistakes().noted():
            if folder and record.image:
                found = index.find(relative_name(record.image, folder))
            found = found or index.find(record.picture)
        if found and folder and differ(record.image, pictures[found[0]].image):
            records[number] = record._replace(name=relative_name(record.image, folder))  # type: ignore[arg-type]
        elif found:
            by_image[tuple(found)].append(number)
    for ours, theirs in by_image.items():
        chosen = _nearest(objects, ours, [records[row] for row in theirs])
        rows[list(ours)] = np.where(chosen < 0, -1, np.array(theirs)[chosen])
    if not by_image and any(record.id or record.scale for record in records):
        _log.info("The IDs and scales that were given are of other images, and are not used.")
    return Specimens(records, rows)


def differ(first: Path | None, second: Path | None) -> bool:
    """Whether both images exist, and neither is a copy of the other."""
    if not (first and second and first.is_file() and second.is_file()):
        return False
    return not (first.samefile(second) or filecmp.cmp(first, second, shallow=False))


def _nearest(objects: Objects, rows: Sequence[int], records: list[Record]) -> np.ndarray:
    """For each of an image's objects, its record's index. Those without a place go in order."""
    if (
        objects.boxes is None
        or len(rows) == len(records) == 1
        or not any(x.extent for x in records)
    ):
        return np.where(np.arange(len(rows)) < len(records), np.arange(len(rows)), -1)
    with Mistakes().noted():
        if geometry := geometry_if_readable(objects.record(rows[0])):
            records = [to_upright(record, geometry) for record in records]
    places = np.reshape([record.extent or [np.nan] * 4 for record in records], (-1, 2, 2))
    boxes = objects.boxes[list(rows)].reshape(-1, 2, 2)
    return pair(["a"] * len(rows), boxes, ["a"] * len(records), places)
