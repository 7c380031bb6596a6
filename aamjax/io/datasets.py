"""Landmarks with their images and their boxes."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError
from aamjax.io.annotations import Annotations
from aamjax.io.boxes import Boxes, find_boxes, read_boxes
from aamjax.io.coordinates import stacked, upright
from aamjax.io.folders import ImageFolder
from aamjax.io.landmarks import Reading, labels_among
from aamjax.io.pairing import pair_with_boxes
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")


class Labelled(NamedTuple):
    """Images, as arrays or files, with their landmarks and, if there are any, their boxes."""

    images: Sequence
    shapes: np.ndarray
    boxes: np.ndarray | None = None


def read_labelled(
    path: str | Path,
    boxes: str | Path | None = None,
    images: str | Path | None = None,
    y_up: bool | None = None,
    category: str | None = None,
) -> Labelled:
    """Labels with their images, which lie beside them or else in ``images``, and their boxes.

    Fits that nobody has corrected are not labels. ``boxes`` defaults to the boxes.csv beside the
    labels, and then to those inside the file. ``category`` chooses among kinds of object.
    """
    reading = Reading(images, y_up, category)
    return labelled_from(labels_among(reading.records(path), path), boxes, reading)


def labelled_from(labels: Annotations, boxes: str | Path | None, reading: Reading) -> Labelled:
    """`read_labelled`, once the labels have been read."""
    records = upright(labels, reading.images, labels=True)
    files = [record.image for record in records]
    found = folder_boxes(labels.folder, boxes, reading.category, reading.images)
    if found is None and (boxes or all(map(_whole_image, records))):
        return Labelled(files, stacked(records))
    corners = boxes_of(records, found)
    if np.isnan(corners).all():
        raise InputError(
            f"No box lies around any shape in {labels.folder}. Check the boxes' image names."
        )
    return Labelled(files, stacked(records), corners)


def read_examples(
    shapes: Annotations, boxed: bool, category: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Example shapes, in 2D or 3D, and if wanted their boxes. They need no images."""
    records, folder = shapes
    found = folder_boxes(folder, None, category) if boxed else None
    if records[0].points.shape[1] == 3:
        return np.stack([record.points for record in records]), None
    if records[0].upward:
        beside = ImageFolder(folder)
        if not (found and all(record.name and beside.find(record.name) for record in records)):
            return stacked([record.turned_over(1) for record in records]), None
        records = upright(shapes, None)
    inside = boxed and any(record.box for record in records)
    return stacked(records), boxes_of(records, found) if found or inside else None


def folder_boxes(
    folder: Path, path: str | Path | None, category: str | None, images: str | Path | None = None
) -> Boxes | None:
    """Those that `find_boxes` finds."""
    found = find_boxes(folder, path)
    return read_boxes(found, images or folder, category) if found else None


def boxes_of(records: Sequence[Record], boxes: Boxes | None) -> np.ndarray:
    """Each shape's box among these, or without them its own. NaN where it has none."""
    if boxes is None:
        corners = np.array([record.box or [np.nan] * 4 for record in records])
    else:
        chosen = pair_with_boxes([x.picture for x in records], stacked(records), *boxes)
        corners = np.where(chosen[:, None] >= 0, boxes.corners[chosen], np.nan)
    if (boxless := np.isnan(corners[:, 0])).any():
        example = records[int(boxless.argmax())].where
        _log.warning("%d shapes have no box around them, such as %s.", boxless.sum(), example)
    return corners


def _whole_image(record: Record) -> bool:
    """True without a box, and for the frame that some tools write where they need one."""
    if record.box is None or record.size is None or max(record.box[:2]) > 2:
        return record.box is None
    return bool((abs(np.subtract(record.box[2:], record.size)) <= 3).all())
