"""Boxes: boxes.csv, and those inside dlib's XML and COCO files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import FORMATS, read_annotations, write_annotations
from aamjax.io.records import Record, as_box
from aamjax.io.tables import read_table

_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
    ("x1", "y1", "x2", "y2"),
)
_SIZES = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))


class Boxes(NamedTuple):
    """For each object, its image's name and its x_min, y_min, x_max and y_max."""

    names: list[str]
    corners: np.ndarray


def find_boxes(folder: Path) -> Path | None:
    """The folder's boxes.csv, in any letter case."""
    return min((p for p in folder.iterdir() if p.name.lower() == "boxes.csv"), default=None)


def read_boxes(path: str | Path) -> Boxes:
    """Read boxes from CSV, by their corners or by a corner and a size, or from XML or COCO."""
    path, mistakes = Path(path), Mistakes()
    others = [x for x in FORMATS.values() if x.suffix == path.suffix.lower() != ".csv"]
    if others and not others[0].boxes:
        raise InputError(f"{path} cannot hold boxes. To start from its landmarks, use --initial.")
    names, boxes = [], []
    for record in read_annotations(path).records if others else _rows(path, mistakes):
        if (box := record.extent) is None:
            continue
        if min(box[2] - box[0], box[3] - box[1]) <= 1:
            mistakes.add(f"{record.where}: the box has no area. Give it in pixels, or remove it.")
        names.append(record.name)
        boxes.append(box)
    mistakes.check()
    if not names:
        raise InputError(f"{path} has no boxes. Add one for each object.")
    return Boxes(names, np.array(boxes))


def write_boxes(path: str | Path, names: Sequence[str], boxes: ArrayLike) -> None:
    """Write boxes as CSV, dlib's XML or COCO, by the suffix."""
    pairs = zip(names, np.asarray(boxes, float).tolist(), strict=True)
    write_annotations(path, [Record(name, box=tuple(box)) for name, box in pairs])


def _rows(path: Path, mistakes: Mistakes) -> Iterator[Record]:
    def layout_of(names: set[str]) -> tuple[str, ...] | None:
        landmarks = _CORNERS[2] if "x3" in names or "x0" in names else None
        return next((x for x in _CORNERS + _SIZES if names >= set(x) and x != landmarks), None)

    columns, rows = read_table(
        path,
        lambda names: "image" in names and bool(layout_of(names)),
        "image, x_min, y_min, x_max, y_max (or image, x, y, width, height)",
        mistakes,
    )
    layout = layout_of(set(columns)) or ()
    for row in rows:
        with mistakes.noted():
            left, top, right, bottom = row.numbers(layout).tolist()
            if layout in _SIZES:
                right, bottom = left + right, top + bottom
            yield Record(
                row.image(), box=as_box(left, top, right, bottom, row.where), where=row.where
            )
