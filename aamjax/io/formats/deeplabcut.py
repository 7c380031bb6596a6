"""DeepLabCut's CSV: header rows for the scorer, any individuals, the body parts and the axes."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from aamjax.errors import InputError
from aamjax.io.records import Record, as_points, image_name, written
from aamjax.io.tables import Row, Table, as_text, find_header, from_text, write_rows


def find(path: Path) -> Table | None:
    """The table from its ``bodyparts`` or ``individuals`` row on, if it has such a row."""
    return find_header(path, lambda cells: cells[0].lower() in ("individuals", "bodyparts"))


def read(path: Path) -> Iterator[Record]:
    """One record for each individual in each image."""
    if (table := find(path)) is None:
        raise InputError(f"{path} has no row of bodyparts, so it is not DeepLabCut's CSV.")
    head = {table.header[0].lower(): table.header}
    for _, cells in itertools.islice(table.lines, 1 + ("individuals" in head)):
        head[cells[0].lower()] = cells
    axes, parts = [x.lower() for x in head.get("coords", ())], head.get("bodyparts", [])
    owners = head.get("individuals", [""] * len(parts))
    columns: dict[str, dict[str, dict[str, str]]] = {}
    for index, (owner, part, axis) in enumerate(zip(owners, parts, axes, strict=False)):
        if axis in ("x", "y") and owner != "single":  # Those are parts that belong to no animal.
            columns.setdefault(owner, {}).setdefault(from_text(part), {})[axis] = str(index + 1)
    used = [pair for each in columns.values() for pair in each.values()]
    shared = sum(
        owner != "single" and x in "xy" for owner, x in zip(owners, axes, strict=False) if x
    )
    if not used or any(len(pair) != 2 for pair in used) or shared != 2 * len(used):
        raise InputError(f"{path}: each body part needs one x and one y in the row of coords.")
    first = next(index for index, axis in enumerate(axes) if axis in ("x", "y"))

    for number, cells in table.lines:
        where = f"{path}, line {number}"
        if any(cells[len(axes) :]):
            raise InputError(f"{where} has more cells than the header. Use decimal points.")
        padded = enumerate(cells + [""] * len(axes), 1)
        row = Row({str(index): cell for index, cell in padded}, where, table.separator)
        name = image_name(from_text("/".join(filter(None, cells[:first]))))
        for owner, pairs in columns.items():
            values = row.numbers([pair[axis] for pair in pairs.values() for axis in "xy"])
            points = as_points(values.reshape(-1, 2), where)
            names = () if list(pairs) == _numbered(len(pairs)) else tuple(pairs)
            yield Record(name, points, point_names=names, id=owner, where=where)


def write(file: TextIO, records: Iterable[Record]) -> None:
    records = iter(records)
    first = next(records)
    names = first.point_names or _numbered(len(first.points))
    head = [
        ["scorer", *["aamjax"] * (2 * len(names))],
        ["bodyparts", *(as_text(name) for name in names for _ in "xy")],
        ["coords", *"xy" * len(names)],
    ]
    rows = (
        [as_text(x.name), *("" if math.isnan(v) else written(v) for v in x.points.ravel().tolist())]
        for x in itertools.chain([first], records)
    )
    write_rows(file, itertools.chain(head, rows))


def _numbered(count: int) -> list[str]:
    return [f"point{index}" for index in range(count)]
