"""boxes.csv."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError
from aamjax.io.tables import read_table

_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
    ("x1", "y1", "x2", "y2"),
)
_SIZES = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))
_LAYOUTS = _CORNERS + _SIZES


class Boxes(NamedTuple):
    """For each object, its image's name and its x_min, y_min, x_max and y_max."""

    names: list[str]
    corners: np.ndarray


def find_boxes(folder: Path) -> Path | None:
    """The folder's boxes.csv, in any letter case."""
    return next((p for p in sorted(folder.iterdir()) if p.name.lower() == "boxes.csv"), None)


def read_boxes(path: str | Path) -> Boxes:
    """Read boxes that are given by their corners, in either order, or by a corner and a size."""
    columns, rows = read_table(
        Path(path),
        lambda names: (
            "image" in names and "x3" not in names and any(names.issuperset(x) for x in _LAYOUTS)
        ),
        "image, x_min, y_min, x_max, y_max (or image, x, y, width, height)",
    )
    layout = next(x for x in _LAYOUTS if set(columns).issuperset(x))
    names, boxes = [], []
    for row in rows:
        left, top, right, bottom = (row.number(column) for column in layout)
        if layout in _SIZES:
            right, bottom = left + right, top + bottom
        if not (abs(right - left) > 1 and abs(bottom - top) > 1):
            raise InputError(
                f"{row.where}: the box is incomplete or has no area. Give four numbers, in pixels, "
                "or remove the row."
            )
        names.append(row.image())
        boxes.append([min(left, right), min(top, bottom), max(left, right), max(top, bottom)])
    if not names:
        raise InputError(f"{path} has no boxes. Add a row for each object.")
    return Boxes(names, np.array(boxes))
