"""Landmarks as CSV: image, status, confidence, x0, y0, x1, y1 and so on."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError
from aamjax.io.tables import read_table, write_table

_COORDINATE = re.compile(r"([xy])(\d+)")


class LandmarkTable(NamedTuple):
    """A table's rows. ``numbers`` are those in its columns' names; ``places`` are for messages."""

    names: list[str]
    shapes: np.ndarray
    status: list[str]
    places: list[str]
    numbers: list[int]


def read_landmark_csv(path: str | Path) -> LandmarkTable:
    """Read the points in the order of their columns' numbers. Empty cells and -1, -1 are NaN."""
    columns, rows = read_table(
        Path(path),
        lambda names: "image" in names and any(map(_COORDINATE.fullmatch, names)),
        "image, x0, y0, x1, y1, ...",
    )
    found = {(int(m[2]), m[1]): m[0] for m in map(_COORDINATE.fullmatch, columns) if m}
    numbers = sorted({number for number, _ in found})
    wanted = [(number, axis) for number in numbers for axis in "xy"]
    for number, axis in wanted:
        if (number, axis) not in found:
            raise InputError(f"{path} has no column {axis}{number}. Each point needs x and y.")
    names, shapes, status, places = [], [], [], []
    for row in rows:
        names.append(row.image())
        shapes.append(np.array([row.number(found[key]) for key in wanted]))
        status.append(row.cells.get("status", "").lower())
        places.append(row.where)
    points = np.reshape(shapes, (-1, len(numbers), 2))
    points[(points == -1).all(-1)] = np.nan
    return LandmarkTable(names, points, status, places, numbers)


def write_landmark_csv(
    path: str | Path,
    names: Sequence[str | Path],
    shapes: np.ndarray,
    status: Iterable[str],
    confidence: np.ndarray,
) -> None:
    """Write one row an object. Labels keep all their digits; fits get a thousandth of a pixel."""

    def cells(shape: np.ndarray, state: str) -> list[str]:
        form = "{:.12g}" if state == "labelled" else "{:.3f}"
        return ["" if math.isnan(x) else form.format(x) for x in shape.ravel().tolist()]

    shapes = np.asarray(shapes)
    header = [f"{axis}{number}" for number in range(shapes.shape[1]) for axis in "xy"]
    rows = (
        [str(name), state, f"{value:.3f}", *cells(shape, state)]
        for name, shape, state, value in zip(names, shapes, status, confidence, strict=True)
    )
    write_table(Path(path), ["image", "status", "confidence", *header], rows)
