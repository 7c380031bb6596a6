"""labelme's JSON: one image's points and rectangles, in the upright picture."""

from collections.abc import Iterator

from aamjax.errors import Mistakes
from aamjax.io.files import Text, laid_out_as
from aamjax.io.formats.marks import Mark, objects_of
from aamjax.io.records import Record, image_name, stated_size


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    """A point's label is its name. ``group_id`` tells objects apart, or else their rectangles."""
    document, where = text.json, str(text.path)
    with laid_out_as("labelme's JSON", where):
        size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
        image = Record(image_name(document.get("imagePath") or ""), size=size, where=where)
        marks = [
            Mark(
                (shape.get("shape_type") or "polygon").strip().lower().replace("rectangle", "box"),
                str(shape["label"]),
                shape["points"],
                shape.get("group_id"),
                tuple((x, shape[x]) for x in ("description",) if shape.get(x)),
            )
            for shape in document["shapes"]
        ]
        yield from objects_of(marks, image, mistakes)
