"""Tables with a row for each object: ours, with x0, y0, x1 and so on; or with nose_x and nose_y."""

import math
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents
from aamjax.io.formats import box_table
from aamjax.io.provenance import DECIMALS
from aamjax.io.records import Record, as_errors, as_points, point_count, written
from aamjax.io.tables import Row, Table, as_cell, as_text, column_names, rows_of, write_rows
from aamjax.status import FITTED

_NUMBERED = re.compile(r"([xyz])([0-9]{1,9})")
_NAMED = (r"(?P<name>.*?[^\W_])[\W_]*(?P<axis>[xyz])", r"(?P<axis>[xyz])[\W_]+(?P<name>.+)")
_NO_LANDMARKS = ("min", "max", "box", "bbox")
_LIKELIHOODS = ("likelihood", "score", "confidence", "conf", "v", "visibility", "visible")
_BEFORE, _AFTER = ("frame", "status"), ("mirrored", "id", "scale", "category")
_OURS = {"status", "confidence", "mirrored", "pointnames", "checksum"}

_Points = dict[str, dict[str, str]]
"""For each point, by its name or number: each axis's column."""


class Layout(NamedTuple):
    """The columns to write: the points' (count, dimensions), optional fields, and notes."""

    shape: tuple[int, ...]
    fields: Collection[str]
    notes: Sequence[str] = ()


def is_header(cells: list[str]) -> bool:
    names = set(column_names(cells))
    placed = _points_in(cells) or ("image" in names and names & {"id", "scale"})
    return bool(placed and names & {"image", "id", "frame"})


def read(table: Table, mistakes: Mistakes, y_up: bool | None = None) -> Iterator[Record]:
    """Numbered points come in the order of their numbers, and named ones in that of the columns."""
    columns, points = column_names(table.header), _points_in(table.header)
    if not {"image", "frame"} & set(columns) and y_up is None:
        raise InputError(
            f"{table.path} looks like ml-morph's CSV, in which y counts up from the bottom edge, "
            "but cannot say so. Give --y-up, or --y-down if y counts from the top."
        )
    point_count(len(points), str(table.path))
    axes = "xyz" if any("z" in point for point in points.values()) else "xy"
    for name, axis in ((name, axis) for name in points for axis in axes):
        if axis not in points[name]:
            column = f"{axis}{name}" if name.isdecimal() else f"{name}_{axis}"
            raise InputError(f"{table.path} has no column {column}. Each point needs x and y.")
    wanted = [point[axis] for point in points.values() for axis in axes]
    likely = [next((x for x in _likelihood_columns(name) if x in columns), "") for name in points]
    ours = {"status", "confidence"} <= set(columns)
    upward = bool(y_up) and len(axes) == 2 and not ours  # We write y downwards.
    names = () if all(name.isdecimal() for name in points) else tuple(points)
    # Without our checksums, such columns are someone's own, and are kept as notes.
    errors = _error_columns(len(points))
    errors *= {*errors, "checksum"} <= set(columns)
    reader = box_table.RowReader(
        table, {*wanted, *errors, *_OURS}, box_table.layout_of(columns, wanted)
    )
    records = []
    for row in rows_of(table, columns, mistakes):
        with mistakes.noted():
            likelihoods = list(map(row.likelihood, likely)) if any(likely) else None
            values = as_points(row.numbers(wanted).reshape(-1, len(axes)), row.where, likelihoods)
            record = _with_status(reader(row), row)._replace(points=values, upward=upward)
            if errors and record.status in FITTED and all(map(row.text, errors)):
                record = record._replace(errors=as_errors(row.numbers(errors)))
            records.append(record)
            names = names or _names_in(row, len(points))
    yield from (record._replace(point_names=names) for record in records)


def columns_of(header: list[str]) -> list[str]:
    """The names of the coordinates' columns, point by point."""
    return [column for point in _points_in(header).values() for column in point.values()]


def header(layout: Layout) -> list[str]:
    """The column names."""
    (count, dimensions), fields = layout.shape, layout.fields
    return [
        "image",
        *(name for name in _BEFORE if name in fields),
        *["confidence"] * ("status" in fields),
        *(f"{axis}{number}" for number in range(count) for axis in "xyz"[:dimensions]),
        *(name for name in _AFTER if name in fields),
        *box_table.CORNERS * ("box" in fields),
        *_error_columns(count) * ("errors" in fields),
        *map(as_text, layout.notes),
        *(name for name in ("checksum", "point_names") if name in fields),
    ]


def cells(record: Record, layout: Layout) -> list[str]:
    """A record's row, but for the landmarks' names. Labels keep all their digits."""
    form, fields = (
        f"{{:.{DECIMALS}f}}".format if record.status in FITTED else written,
        layout.fields,
    )
    values = ["" if math.isnan(x) else form(x) for x in record.points.ravel().tolist()]
    confidence = "" if math.isnan(record.confidence) else f"{record.confidence:.4f}"
    texts, notes = (int(record.mirrored), record.id, record.scale, record.category), record.notes
    return [
        as_text(record.name),
        *["" if record.frame is None else str(record.frame)] * ("frame" in fields),
        *[as_text(record.status), confidence] * ("status" in fields),
        *(values or [""] * math.prod(layout.shape)),
        *(as_text(str(x)) for name, x in zip(_AFTER, texts, strict=True) if name in fields),
        *(list(map(written, record.box)) if record.box else [""] * 4) * ("box" in fields),
        *([f"{x:g}" for x in record.errors] or [""] * layout.shape[0]) * ("errors" in fields),
        *(as_cell("" if x is None else x) for x in map(dict(notes).get, layout.notes)),
        *[record.checksum] * ("checksum" in fields),
    ]


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    """The landmarks' names stand once, in the first row."""
    fields = {*contents.fields, *["status"] * bool(contents.shape[0])}
    fields |= {"checksum"} if contents.fits else set()
    layout = Layout(contents.shape, fields)
    taken = set(column_names(header(layout)))
    if contents.fits:  # A starting shape's visibility says nothing of its fit.
        taken.update(*(_likelihood_columns(str(point)) for point in range(contents.shape[0])))
    notes = {column_names([name])[0]: name for name in contents.notes}
    layout = layout._replace(notes=[name for key, name in notes.items() if key not in taken])
    names = [as_text(shlex.join(contents.point_names))] * ("point_names" in fields)
    rows = (
        cells(x, layout) + (names if not n else [""] * len(names)) for n, x in enumerate(records)
    )
    write_rows(file, [header(layout)])
    write_rows(file, rows)


def _error_columns(points: int) -> list[str]:
    return [f"error{number}" for number in range(points)]


def _likelihood_columns(point: str) -> list[str]:
    return column_names([name for x in _LIKELIHOODS for name in (point + x, x + point)])


def _points_in(header: list[str]) -> _Points:
    """Numbered columns; or, if there are no more than a box has, names with both an x and a y."""
    points: _Points = {}
    columns = column_names(header)
    for match in sorted(filter(None, map(_NUMBERED.fullmatch, columns)), key=lambda x: int(x[2])):
        points.setdefault(str(int(match[2])), {})[match[1]] = match[0]
    numbered = points
    for pattern in _NAMED if set(numbered) <= {"1", "2"} else ():
        points = {}
        spellings: dict[str, str] = {}
        for cell, column in zip(header, columns, strict=True):
            if parts := re.fullmatch(pattern, cell, re.IGNORECASE):
                name = spellings.setdefault(parts["name"].lower(), parts["name"])
                points.setdefault(name, {})[parts["axis"].lower()] = column
        # "index" and "body" are no coordinates, but nose_x without nose_y is a mistake.
        apart = {
            x for x, own in points.items() if _is_apart(header[columns.index(min(own.values()))])
        }
        points = {x: own for x, own in points.items() if len(own) > 1 or x in apart}
        points = {x: own for x, own in points.items() if x.lower() not in _NO_LANDMARKS}
        if sum(len(own) > 1 for own in points.values()) > 1:
            return points
    return numbered


def _is_apart(cell: str) -> bool:
    return bool(re.search(r"[\W_][xyz]$|^[xyz][\W_]", cell.lower()))


def _names_in(row: Row, count: int) -> tuple[str, ...]:
    try:
        names = shlex.split(text) if (text := row.text("pointnames")) else []
    except ValueError:
        names = []
    return tuple(names) if len(names) == count else ()


def _with_status(record: Record, row: Row) -> Record:
    return record._replace(
        status=row.text("status").lower(),
        confidence=row.number("confidence") if row.text("confidence") else math.nan,
        mirrored=row.text("mirrored").lower() in ("1", "true", "yes"),
        checksum=row.text("checksum"),
    )
