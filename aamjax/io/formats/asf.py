"""IMM .asf files: one shape, as fractions of the image's width and height."""

from collections.abc import Iterator

from aamjax.errors import InputError, Mistakes
from aamjax.io.files import Text
from aamjax.io.records import Record, as_points, image_name
from aamjax.io.tables import parse_number


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    """The fractions, under the name of the image that the file gives, which can be wrong."""
    path, numbered = text.path, enumerate((line.strip() for line in text.lines()), 1)
    lines = [(f"{path}, line {n}", line) for n, line in numbered if line and line[0] != "#"]
    if not lines:
        raise InputError(f"{path} is empty. Remove it.")
    (where, count), *rest = lines
    declared = parse_number(count, where)
    host = rest.pop()[1] if rest and rest[-1][1][-1].isalpha() else ""
    points = []
    for where, line in rest:
        if len(cells := line.split()) < 7:
            raise InputError(f"{where}: a point needs 7 or 10 columns, but has {len(cells)}.")
        points.append([parse_number(cell, where) for cell in cells[2:4]])
    if declared != len(points):
        raise InputError(f"{path} declares {declared:g} points but has {len(points)}. Correct it.")
    yield Record(image_name(host).rpartition("/")[2], as_points(points, str(path)), where=str(path))
