"""TPS files, from tpsDig and geomorph: x y, with y counted up from the bottom row."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.files import text_lines
from aamjax.io.records import Record, as_points, image_name, point_count, written
from aamjax.io.tables import parse_number, parse_point

_KEYWORD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")

_Line = tuple[str, str, str]
"""Where a line is, its keyword if it has one, and the rest."""


def read(path: Path) -> Iterator[Record]:
    """``-1 -1`` is a missing point. Curves are not landmarks, and are kept as extra lines."""
    mistakes = Mistakes()
    for lines in _specimens(path):
        with mistakes.noted():
            yield _record(lines)
    mistakes.check()


def write(file: TextIO, records: Iterable[Record]) -> None:
    for record in records:
        points = np.nan_to_num(record.points, nan=-1)
        lines = [f"LM{'3' * (points.shape[1] == 3)}={len(points)}"]
        lines += [" ".join(map(written, point)) for point in points.tolist()]
        comments = [line for line in record.extra if line.startswith("COMMENT=")]
        lines += [line for line in record.extra if line not in comments]
        values = {"IMAGE": record.name, "ID": record.id, "SCALE": record.scale}
        lines += [f"{key}={' '.join(text.splitlines())}" for key, text in values.items() if text]
        file.write("\n".join(lines + comments) + "\n")


def _specimens(path: Path) -> Iterator[list[_Line]]:
    lines: list[_Line] = []
    for number, line in enumerate(text_lines(path), 1):
        line, where = line.strip(" \t\r\n\x1a"), f"{path}, line {number}"
        match = _KEYWORD.fullmatch(line)
        key, value = (match[1].upper(), match[2]) if match else ("", line)
        if key in ("LM", "LM3"):
            if lines:
                yield lines
            lines = [(where, key, value)]
        elif lines and line and line[0] != "#":
            lines.append((where, key, value))
        elif key in ("IMAGE", "ID", "SCALE"):
            raise InputError(f"{where}: a specimen must begin with LM=. Add that line.")
    if lines:
        yield lines


def _record(lines: list[_Line]) -> Record:
    (where, kind, count), *rest = lines
    declared = point_count(parse_number(count, where), where)
    found = next((index for index, (_, key, _) in enumerate(rest) if key), len(rest))
    if found != declared:
        raise InputError(f"{where} declares {declared} points but has {found}. Correct it.")
    rows = [parse_point(text, place, 3 if kind == "LM3" else 2) for place, _, text in rest[:found]]
    values, extra = {}, []
    for place, key, text in rest[found:]:
        if key in values:
            raise InputError(f"{place}: a second {key}= for one specimen. Is an LM= line missing?")
        if key in ("IMAGE", "ID", "SCALE"):
            values[key] = text
        else:
            extra.append(f"{key}={text}" if key else text)
    return Record(
        image_name(values.get("IMAGE", "")),
        as_points(rows, where, marker=-1),
        id=values.get("ID", ""),
        scale=values.get("SCALE", "").replace(",", "."),
        upward=kind == "LM",
        extra=tuple(extra),
        where=where,
    )
