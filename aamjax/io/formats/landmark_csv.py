"""aamjax's CSV: image, status, confidence, x0, y0, x1, y1 and so on."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.records import FITTED, Record, as_box, as_points, point_count, written
from aamjax.io.tables import Row, as_text, from_text, read_table, write_rows

CORNERS = ("x_min", "y_min", "x_max", "y_max")

_COORDINATE = re.compile(r"([xyz])([0-9]{1,9})")
_CORNERS = [name.replace("_", "") for name in CORNERS]


def read(path: Path, y_up: bool | None = None) -> Iterator[Record]:
    """Points come in the order of their columns' numbers. Empty cells and -1, -1 are missing."""
    mistakes = Mistakes()
    columns, rows = _table(path, mistakes)
    if "image" not in columns and y_up is None:
        raise InputError(
            f"{path} looks like ml-morph's CSV, in which y counts up from the bottom edge, but "
            "cannot say so. Give --y-up, or --y-down if y counts from the top."
        )
    axes = (
        "xyz" if any(name[:1] == "z" and _COORDINATE.fullmatch(name) for name in columns) else "xy"
    )
    found = {(int(m[2]), m[1]): m[0] for m in map(_COORDINATE.fullmatch, columns) if m}
    keys = [(number, axis) for number in _numbers(columns) for axis in axes]
    point_count(len(keys) // len(axes), str(path))
    for number, axis in keys:
        if (number, axis) not in found:
            raise InputError(f"{path} has no column {axis}{number}. Each point needs x and y.")
    upward = bool(y_up) and len(axes) == 2 and "status" not in columns  # We write y downwards.
    wanted = [found[key] for key in keys]
    for row in rows:
        with mistakes.noted():
            points = as_points(row.numbers(wanted).reshape(-1, len(axes)), row.where, marker=-1)
            yield _record(row, points)._replace(upward=upward)
    mistakes.check()


def point_numbers(path: Path) -> list[int]:
    """The numbers in the coordinates' column names."""
    return _numbers(_table(path, Mistakes())[0])


def optional_columns(records: Iterable[Record]) -> set[str]:
    """The fields that any of these records fills."""
    fields = ("status", "mirrored", "id", "scale", "box")
    return {field for record in records for field in fields if getattr(record, field)}


def header(shape: tuple[int, ...], columns: Collection[str]) -> list[str]:
    """The column names for points of this (count, dimensions)."""
    return [
        "image",
        *["status", "confidence"] * ("status" in columns),
        *(f"{axis}{number}" for number in range(shape[0]) for axis in "xyz"[: shape[1]]),
        *(name for name in ("mirrored", "id", "scale") if name in columns),
        *CORNERS * ("box" in columns),
    ]


def cells(record: Record, columns: Collection[str]) -> list[str]:
    """A record's row. Labels keep all their digits; fits get a thousandth of a pixel."""
    form = written if record.status not in FITTED else "{:.3f}".format
    confidence = "" if math.isnan(record.confidence) else f"{record.confidence:.3f}"
    more = {"mirrored": str(int(record.mirrored)), "id": record.id, "scale": record.scale}
    box = list(map(written, record.box)) if record.box else [""] * 4
    return [
        as_text(record.name),
        *[as_text(record.status), confidence] * ("status" in columns),
        *("" if math.isnan(x) else form(x) for x in record.points.ravel().tolist()),
        *(as_text(text) for name, text in more.items() if name in columns),
        *box * ("box" in columns),
    ]


def write(file: TextIO, records: Iterable[Record], columns: Collection[str]) -> None:
    records = iter(records)
    first = next(records)
    write_rows(file, [header(first.points.shape, columns)])
    write_rows(file, (cells(record, columns) for record in itertools.chain([first], records)))


def _table(path: Path, mistakes: Mistakes) -> tuple[list[str], Iterator[Row]]:
    def is_header(names: set[str]) -> bool:
        placed = any(map(_COORDINATE.fullmatch, names)) or names.issuperset(_CORNERS)
        placed |= "image" in names and bool(names & {"id", "scale"})
        return placed and bool(names & {"image", "id"})

    return read_table(path, is_header, "image, x0, y0, x1, y1, ...", mistakes)


def _numbers(columns: list[str]) -> list[int]:
    return sorted({int(m[2]) for m in map(_COORDINATE.fullmatch, columns) if m})


def _record(row: Row, points: np.ndarray) -> Record:
    given = row.cells
    boxed = all(map(given.get, _CORNERS))
    return Record(
        row.image("image" if "image" in given else "id"),
        points,
        as_box(*row.numbers(_CORNERS).tolist(), row.where) if boxed else None,  # type: ignore
        status=from_text(given.get("status", "")).lower(),
        confidence=row.number("confidence") if "confidence" in given else math.nan,
        mirrored=given.get("mirrored", "").lower() in ("1", "true", "yes"),
        id=from_text(given.get("id", "")) if "image" in given else "",
        scale=from_text(given.get("scale", "")).replace(",", "."),
        where=row.where,
    )
