"""iBUG .pts files: one shape, as x y, counted from 1."""

import re
from pathlib import Path

import numpy as np

from aamjax.errors import InputError
from aamjax.io.files import read_text
from aamjax.io.tables import parse_number


def read_pts(path: Path) -> np.ndarray:
    """(points, 2), counted from 0. A point written as NaN or as ``-1 -1`` is missing."""
    declared, points = None, []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        line = line.partition("#")[0].strip(" \t{}\x1a").lower()
        where = f"{path}, line {number}"
        if line.startswith("n_points"):
            declared = parse_number(line.removeprefix("n_points").strip(": \t"), where)
        elif line and not line.startswith(("version", "image_size")):
            cells = re.split(r"\s*[,;]\s+|[;\s]+", line)
            cells = cells[0].split(",") if len(cells) == 1 else cells
            if len(cells) != 2:
                raise InputError(f"{where}: expected x and y, but found {line[:40]!r}.")
            points.append([parse_number(cell, where) for cell in cells])
    if declared not in (None, len(points)):
        raise InputError(f"{path} declares {declared:g} points but has {len(points)}. Correct it.")
    shape = np.array(points).reshape(-1, 2)
    return np.where((shape == -1).all(1, keepdims=True), np.nan, shape - 1)
