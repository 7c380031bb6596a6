"""TPS files, from tpsDig and geomorph: x y, with y counted up from the bottom row."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import numpy as np

from aamjax.checks import MAX_POINTS
from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents, curves_of
from aamjax.io.files import Text
from aamjax.io.provenance import from_stamp, stamp
from aamjax.io.records import Record, as_points, image_name, point_count, written
from aamjax.io.tables import parse_number, parse_point

_KEYWORD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_VALUES = ("IMAGE", "ID", "SCALE")
_REMARKS = ("COMMENT=", "VARIABLES=")

_Line = tuple[str, str, str]
"""Where a line is, its keyword if it has one, and the rest."""


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    """Curves are not landmarks, and are kept as extra lines. Without IMAGE=, ID= is the image."""
    records = []
    for lines in _specimens(text):
        with mistakes.noted():
            records.append(_record(lines))
    ids = [record.id for record in records]
    # A mere count of the specimens would find any folder's 0.jpg or 1.jpg.
    counted = any(ids == [str(first + n) for n in range(len(ids))] for first in (0, 1))
    for record in records:
        yield record if record.name or counted else record._replace(name=image_name(record.id))


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    """Laid out for geomorph, which needs every specimen alike."""
    free = (text for text in map(str, itertools.count()) if text not in contents.ids)
    blank = _blank_curves(contents)
    for record in records:
        points = np.nan_to_num(record.points, nan=-1)
        lines = [f"LM{'3' * (points.shape[1] == 3)}={len(points)}"]
        lines += [" ".join(map(written, point)) for point in points.tolist()]
        remarks = [line for line in record.extra if line.startswith(_REMARKS)]
        lines += [line for line in record.extra if line not in remarks]
        lines += blank if not curves_of(record) and len(points) else []
        values = zip(_VALUES, (record.name, record.id or next(free), record.scale), strict=True)
        # geomorph takes the first line that has "ID" anywhere, as IMAGE=CICHLID.jpg has.
        ordered = sorted(values, key=lambda pair: any(key in pair[1] for key in _VALUES))
        lines += [f"{key}={text}" for key, text in ordered if text]
        lines += [f"COMMENT={stamp(record)}"] * bool(record.status) + remarks
        file.writelines(" ".join(line.splitlines()) + "\n" for line in lines)


def remarks(contents: Contents) -> Iterator[str]:
    """What geomorph would misread or refuse, and how to mend it."""
    count = len(contents.pictures)
    if 0 < (scaled := contents.fields["scale"]) < count:
        yield (
            f"only {scaled} of {count} specimens have a SCALE, so geomorph would mix pixels with "
            "real units. Set the others' in tpsDig, or give every specimen's with --specimens."
        )
    if _blank_curves(contents):
        yield (
            f"{contents.curves[()]} of {count} specimens have no CURVES, which geomorph refuses, "
            "so theirs are written as missing points. Digitise them, or use readcurves = FALSE."
        )
    elif len(contents.curves) > 1:
        yield "the specimens' CURVES differ, which geomorph refuses. Resample them in tpsDig."
    if len(contents.shapes) > 1:
        yield "the specimens' LM= differ, which geomorph refuses. Complete or remove the odd ones."


def _blank_curves(contents: Contents) -> list[str]:
    """Missing points for a specimen without curves, if all the others' are alike."""
    layouts = [layout for layout in contents.curves if layout]
    if len(layouts) != 1 or () not in contents.curves:
        return []
    lines, point = [], " ".join(["-1"] * contents.shape[1])
    for line in layouts[0]:
        count = line.removeprefix("POINTS=")
        lines += [line, *[point] * (min(int(count), MAX_POINTS) if count.isdecimal() else 0)]
    return lines


def _specimens(text: Text) -> Iterator[list[_Line]]:
    lines: list[_Line] = []
    for number, line in enumerate(text.lines(), 1):
        line, where = line.strip(" \t\r\n\x1a"), f"{text.path}, line {number}"
        match = _KEYWORD.fullmatch(line)
        key, value = (match[1].upper(), match[2]) if match else ("", line)
        if key in ("LM", "LM3"):
            if lines:
                yield lines
            lines = [(where, key, value)]
        elif lines and line and line[0] != "#":
            lines.append((where, key, value))
        elif key in _VALUES:  # Every name might then be the next specimen's.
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
    values: dict[str, str] = {}
    status: dict[str, Any] = {}
    extra = []
    for place, key, text in rest[found:]:
        if key in values:
            raise InputError(f"{place}: a second {key}= for one specimen. Is an LM= line missing?")
        if key in _VALUES:
            values[key] = text
        elif key == "COMMENT" and from_stamp(text):
            status = from_stamp(text)
        else:
            extra.append(f"{key}={text}" if key else text)
    return Record(
        image_name(values.get("IMAGE", "")),
        as_points(rows, where),
        id=values.get("ID", ""),
        scale=values.get("SCALE", "").replace(",", "."),
        upward=kind == "LM",
        extra=tuple(extra),
        where=where,
        **status,
    )
