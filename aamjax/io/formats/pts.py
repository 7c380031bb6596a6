"""iBUG .pts files: one shape, as x y, counted from 1."""

from collections.abc import Iterable, Iterator
from typing import TextIO

from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents
from aamjax.io.files import Text
from aamjax.io.records import Record, as_points, written
from aamjax.io.tables import parse_number, parse_point


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    path, declared = text.path, None
    points: list[list[float]] = []
    for number, line in enumerate(text.lines(), 1):
        line = line.partition("#")[0].strip(" \t\r\n{}\x1a").lower()
        where = f"{path}, line {number}"
        if line.startswith("n_points"):
            declared = parse_number(line.removeprefix("n_points").strip(": \t"), where)
        elif line and not line.startswith(("version", "image_size")):
            points.append(parse_point(line, where, len(points[0]) if points else None))
    if declared not in (None, len(points)):
        raise InputError(f"{path} declares {declared:g} points but has {len(points)}. Correct it.")
    if not points:
        raise InputError(f"{path} has 0 points. Correct or remove it.")
    yield Record(path.stem, as_points(points, str(path)) - 1, where=str(path))


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    (record,) = records
    rows = "".join(" ".join(map(written, point)) + "\n" for point in (record.points + 1).tolist())
    file.write(f"version: 1\nn_points: {len(record.points)}\n{{\n{rows}}}\n")
