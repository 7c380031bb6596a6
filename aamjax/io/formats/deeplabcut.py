"""DeepLabCut's CSV: header rows for the scorer, any individuals, the body parts and the axes."""

import collections
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents
from aamjax.io.records import Record, as_points, image_name, likelihoods, written
from aamjax.io.tables import Row, Table, as_cell, as_text, from_text, write_rows

FRAME = re.compile(r"(?:.*/)?labeled-data/([^/]+/[^/]+)")
"""A frame's path in a project: its video's folder, and its file."""

_NOBODY = "single"  # The owner of parts that belong to no animal.


def is_header(cells: list[str]) -> bool:
    return cells[0].lower() in ("individuals", "bodyparts", "coords")


def is_labels(path: Path | str) -> bool:
    """Whether the file is named as a project's labels are."""
    return bool(
        re.fullmatch(r"collecteddata.*(?<!\.status)(?<!\.partial)\.csv", Path(path).name.lower())
    )


def read(table: Table, mistakes: Mistakes) -> Iterator[Record]:
    """One record for each individual in each image. Likelihoods and other parts are notes."""
    head = {table.header[0].lower(): table.header}
    for _, cells in itertools.islice(table.lines, 1 + ("individuals" in head)):
        head[cells[0].lower()] = cells
    axes, parts = [x.lower() for x in head.get("coords", ())], head.get("bodyparts", [])
    owners = head.get("individuals", [""] * len(parts))
    columns: dict[str, dict[str, dict[str, str]]] = {}
    for index, (owner, part, axis) in enumerate(zip(owners, parts, axes, strict=False), 1):
        if axis in ("x", "y", "likelihood"):
            own = columns.setdefault(from_text(owner), {}).setdefault(from_text(part), {})
            own[axis] = str(index)
    used = [set(pair) & {"x", "y"} for each in columns.values() for pair in each.values()]
    others = columns.pop(_NOBODY, {})
    if not columns or min(map(len, used)) < 2 or axes.count("x") + axes.count("y") != 2 * len(used):
        raise InputError(
            f"{table.path}: each of DeepLabCut's bodyparts needs one x and one y in coords."
        )
    first = min(map(axes.index, "xy"))

    for number, cells in table.lines:
        with mistakes.noted():
            where = f"{table.path}, line {number}"
            if any(cells[len(axes) :]):
                raise InputError(f"{where} has more cells than the header. Use decimal points.")
            row = Row({str(index): x for index, x in enumerate(cells, 1)}, where, table.separator)
            name = image_name(from_text("/".join(filter(None, cells[:first]))))
            notes = [
                (f"{_NOBODY}/{part}/{axis}", row.text(column))
                for part, own in others.items()
                for axis, column in own.items()
            ]
            yield from [_record(row, name, owner, own, notes) for owner, own in columns.items()]


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    """One row for each image, with a column for each individual if any image has several."""
    images: dict[str, dict[str, Record]] = collections.defaultdict(dict)
    records = list(records)
    identified = has_individuals(contents)
    for record in records:
        row = images[record.name]
        own = identified and record.id and record.id not in row
        row[record.id if own else f"individual{len(row) + 1}"] = record
    owners = list(dict.fromkeys(owner for row in images.values() for owner in row))
    parts = contents.point_names or _numbered(contents.shape[0])
    others = [x for x in contents.notes if x.startswith(f"{_NOBODY}/") and x[-2:] in ("/x", "/y")]
    # A project's labels must not have likelihoods. Its predictions do.
    likely = contents.fields["errors"] > 0 and not is_labels(contents.path)
    axes = ["x", "y", *["likelihood"] * likely]
    columns = [(owner, part, axis) for owner in owners for part in parts for axis in axes]
    columns += [(_NOBODY, x[len(_NOBODY) + 1 : -2], x[-1]) for x in others]

    split = all(name.startswith("labeled-data/") and FRAME.fullmatch(name) for name in images)
    scorer = contents.path.stem.partition("_")[2] if is_labels(contents.path) else ""
    head = {"scorer": [scorer or "aamjax"] * len(columns)}
    head |= zip(("individuals", "bodyparts", "coords"), zip(*columns, strict=True), strict=True)  # type: ignore[arg-type]
    if not (identified or others or len(owners) > 1):
        del head["individuals"]
    write_rows(file, ([key, *[""] * 2 * split, *map(as_text, x)] for key, x in head.items()))
    for name, row in images.items():
        values = [
            "" if math.isnan(value) else written(value)
            for owner in owners
            for value in _values(row.get(owner), len(parts))[:, : len(axes)].flat
        ]
        notes = dict(note for record in row.values() for note in record.notes)
        index = map(as_text, name.split("/", 2) if split else [name])
        write_rows(file, [[*index, *values, *(as_cell(notes.get(x, "")) for x in others)]])


def _values(record: Record | None, points: int) -> np.ndarray:
    """x, y and likelihood of each point. A label's is 1."""
    if record is None or not record.placed:
        return np.full((points, 3), np.nan)
    return np.c_[
        record.points, likelihoods(record) or np.where(np.isnan(record.points[:, 0]), np.nan, 1)
    ]


def has_individuals(contents: Contents) -> bool:
    """Whether the IDs are of animals that come again, and not of one specimen for each record."""
    count, ids = len(contents.pictures), len(contents.ids - {""})
    return bool(ids) and (ids < contents.fields["id"] or len(set(contents.pictures)) == 1 < count)


def remarks(contents: Contents) -> Iterator[str]:
    """What DeepLabCut would not find, or has no room for."""
    if is_labels(contents.path) and not all(map(FRAME.fullmatch, contents.pictures)):
        yield (
            "DeepLabCut will look for its images in labeled-data/VIDEO. Put them there, and give "
            "that folder as --images."
        )
    if contents.fields["id"] and not has_individuals(contents):
        yield "it has no room for the specimens' IDs, so they are left out."
    if lost := [name for name in contents.notes if not name.startswith(f"{_NOBODY}/")]:
        yield f"it has no room for {', '.join(lost[:5])}, so that is left out."


def _record(
    row: Row, name: str, owner: str, parts: dict[str, dict[str, str]], notes: list[tuple[str, str]]
) -> Record:
    values = row.numbers([own[axis] for own in parts.values() for axis in "xy"])
    likely = {part: own["likelihood"] for part, own in parts.items() if "likelihood" in own}
    chances = row.numbers(list(likely.values())) if len(likely) == len(parts) else None
    notes = notes + [(f"{part}_likelihood", row.text(column)) for part, column in likely.items()]
    return Record(
        name,
        as_points(values.reshape(-1, 2), row.where, chances),
        point_names=() if list(parts) == _numbered(len(parts)) else tuple(parts),
        id=owner,
        where=row.where,
        notes=tuple(note for note in notes if note[1]),
    )


def _numbered(count: int) -> list[str]:
    return [f"point{index}" for index in range(count)]
