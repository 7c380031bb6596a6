"""Boxes: boxes.csv, and those inside other tools' files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations, read_annotations
from aamjax.io.coordinates import upright
from aamjax.io.formats import box_table
from aamjax.io.formats.catalogue import ONE_SHAPE, reader_of, text_of
from aamjax.io.outputs import write_annotations
from aamjax.io.records import Record
from aamjax.io.schemes import of_one_kind
from aamjax.io.tables import find_header


class Boxes(NamedTuple):
    """For each object, its image's name and its x_min, y_min, x_max and y_max."""

    names: list[str]
    corners: np.ndarray


def find_boxes(folder: Path, path: str | Path | None = None) -> Path | None:
    """``path``, or else the folder's boxes.csv, in any letter case. The path "none" means none."""
    if path:
        return None if str(path) == "none" else Path(path)
    return min((p for p in folder.iterdir() if p.name.lower() == "boxes.csv"), default=None)


def read_boxes(
    path: str | Path, images: str | Path | None = None, category: str | None = None
) -> Boxes:
    """Read boxes from CSV, by their corners or by a corner and a size, or from another format.

    ``images`` is their folder, if it is not beside them. ``category`` chooses among classes.
    """
    records = box_records(Path(path), images, category)
    return Boxes([record.picture for record in records], np.array([x.box for x in records]))


def box_records(path: Path, images: str | Path | None, category: str | None) -> list[Record]:
    """`read_boxes`, with all else that the file says."""
    if path.suffix.lower() in (*ONE_SHAPE, ".tps"):
        raise InputError(f"{path} cannot hold boxes. To start from its landmarks, use --initial.")
    found = _table(path) or read_annotations(path, images)
    records = [x._replace(box=x.extent) for x in of_one_kind(found.records, category, path)]
    boxed, mistakes = [], Mistakes()
    for record in records:
        if (box := record.box) and min(box[2] - box[0], box[3] - box[1]) <= 1:
            mistakes.add(f"{record.where}: the box has no area. Give it in pixels, or remove it.")
        elif box:
            boxed.append(record)
    mistakes.left_out(len(boxed))
    if not boxed:
        raise InputError(f"{path} has no boxes. Add one for each object.")
    return upright(Annotations(boxed, Path(images or found.folder)), found.folder)


def write_boxes(path: str | Path, names: Sequence[str], boxes: ArrayLike) -> None:
    """Write boxes as CSV, dlib's XML or COCO, by the suffix."""
    pairs = zip(names, np.asarray(boxes, float).tolist(), strict=True)
    write_annotations(path, [Record(name, box=tuple(box)) for name, box in pairs])


def _table(path: Path) -> Annotations | None:
    """Only its boxes are read from a table, even if it has landmarks too."""
    if path.is_dir() or path.suffix.lower() in (".json", ".xml", ".yaml", ".yml"):
        return None
    if reader_of(text := text_of(path)) is None:
        return None
    if not (table := find_header(text, box_table.is_header)):
        raise InputError(
            f"{path} has no header row with the columns image, x_min, y_min, x_max, y_max (or "
            "image, x, y, width, height). Add one."
        )
    records = list(box_table.read(table, mistakes := Mistakes()))
    mistakes.left_out(len(records))
    return Annotations(records, path.parent)
