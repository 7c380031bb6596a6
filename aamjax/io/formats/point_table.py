"""Tables with a row for each point, such as ImageJ's results."""

import collections
from collections.abc import Iterator

from aamjax.errors import InputError, Mistakes
from aamjax.io.formats.marks import as_shape
from aamjax.io.names import without_suffix
from aamjax.io.records import Record, image_name
from aamjax.io.tables import Row, Table, column_names, rows_of

_POINT = ("landmark", "point", "bodypart", "keypoint", "node", "part", "lm", "name", "label")
_OBJECT = ("id", "object", "instance", "specimen", "animal", "subject")
_LIKELIHOOD = ("likelihood", "score", "confidence", "visibility", "v")


def is_header(cells: list[str]) -> bool:
    return {"x", "y"} <= set(column_names(cells))


def read(table: Table, mistakes: Mistakes, y_up: bool | None = None) -> Iterator[Record]:
    """An image's rows are one shape, unless a column tells objects apart. ImageJ ignores EXIF."""
    columns = column_names(table.header)
    if not (source := next((x for x in ("image", "label") if x in columns), "")):
        raise InputError(
            f"{table.path} has points, but no column that names their image. Add one named image: "
            "in ImageJ, set 'Display label' in Set Measurements."
        )
    point, owner, likelihood = (
        next((x for x in kind if x in columns and x != source), "")
        for kind in (_POINT, _OBJECT, _LIKELIHOOD)
    )
    axes, damaged = [axis for axis in "xyz" if axis in columns], Mistakes()
    objects: dict[tuple[str, ...], list[Row]] = collections.defaultdict(list)
    for row in rows_of(table, columns, damaged):
        with damaged.noted():
            name = row.image(source)
            if source == "label":  # ImageJ adds the selection's name, and the slice's.
                title, *more = name.split(":")
                name = next((x for x in (*more, title) if without_suffix(x) != x), title)
                if name == title and row.text("slice") not in ("", "1"):
                    mistakes.add(f"{table.path}: the later slices of {name}. Save each as a file.")
                    continue
            frame = row.text("frame") if source == "image" else ""
            objects[name, frame, row.text(owner) if owner else ""].append(row)
    if not point:  # Without names, a lost row would put every later point in another's place.
        damaged.check()
    mistakes.add("\n".join(damaged))
    if others := set(columns) - {source, point, owner, likelihood, "frame", "slice", "", *axes}:
        mistakes.add(f"{table.path}: the columns {', '.join(sorted(others))}.")
    for (name, frame, identity), rows in objects.items():
        with mistakes.noted():
            where = rows[0].where
            marks = [(row.text(point) if point else "", row.numbers(axes)) for row in rows]
            likelihoods = [row.likelihood(likelihood) for row in rows] if likelihood else None
            points, names = as_shape(marks, where, likelihoods)
            yield Record(
                image_name(name),
                points,
                point_names=names,
                id=identity,
                upward=bool(y_up) and len(axes) == 2,
                where=where,
                frame=int(frame) if frame.isdecimal() and len(frame) < 10 else None,
                stored=source == "label",
            )
