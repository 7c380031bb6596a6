"""Tables of boxes, and the columns that any table with a row for each object can have."""

from collections.abc import Collection, Iterator

from aamjax.errors import InputError, Mistakes
from aamjax.io.records import Record, as_box
from aamjax.io.tables import Row, Table, column_names, from_text, rows_of

CORNERS = ("x_min", "y_min", "x_max", "y_max")

_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
    ("x1", "y1", "x2", "y2"),
)
_SIZES = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))
_FIELDS = ("image", "frame", "id", "scale", "category")


def layout_of(columns: Collection[str], taken: Collection[str] = ()) -> tuple[str, ...]:
    """The four columns of a box, if there are any beside those that are ``taken``."""
    landmarks = _CORNERS[2] if "x3" in columns or "x0" in columns else ()
    free = set(columns) - {*taken, *landmarks}
    return next((layout for layout in _CORNERS + _SIZES if free >= set(layout)), ())


def is_header(cells: list[str]) -> bool:
    names = column_names(cells)
    return bool(layout_of(names) and {"image", "frame"} & set(names))


def read(table: Table, mistakes: Mistakes) -> Iterator[Record]:
    """A row without a box is left out. A damaged one is an error: fits keep the boxes' order."""
    columns, damaged = column_names(table.header), Mistakes()
    reader = RowReader(table, (), layout_of(columns))
    for row in rows_of(table, columns, damaged):
        with damaged.noted():
            if (record := reader(row)).box:
                yield record
            else:
                mistakes.add(f"{row.where}: the box is empty.")
    damaged.check()


class RowReader:
    """Makes a row's record, without points. Columns that are not ``taken`` become its notes."""

    def __init__(self, table: Table, taken: Collection[str], box: tuple[str, ...]) -> None:
        columns, self._box = column_names(table.header), box
        self._name = next(name for name in ("image", "frame", "id") if name in columns)
        used = {*taken, *box, *_FIELDS, ""}
        names = zip(columns, map(from_text, table.header), strict=True)
        self._notes = {column: name for column, name in names if column not in used}

    def __call__(self, row: Row) -> Record:
        frame, named = row.text("frame"), self._name
        if frame and not (frame.isdecimal() and len(frame) < 10):
            raise InputError(f"{row.where}: the frame must be a whole number, from 0.")
        name, notes = row.image(named), [(self._notes[x], row.text(x)) for x in self._notes]
        return Record(
            name,
            box=self._corners(row),
            id=row.text("id") * (named != "id"),
            scale=row.text("scale").replace(",", "."),
            where=row.where,
            frame=int(frame) if frame and named == "image" else None,
            category=row.text("category"),
            notes=tuple(note for note in notes if note[1]),
        )

    def _corners(self, row: Row) -> tuple[float, ...] | None:
        if not any(map(row.text, self._box)):
            return None
        cells = row.cells | {name: row.cells.get(name, "") for name in self._box}
        left, top, right, bottom = Row(cells, row.where, row.separator).numbers(self._box).tolist()
        if self._box in _SIZES:
            right, bottom = left + right, top + bottom
        return as_box(left, top, right, bottom, row.where)
