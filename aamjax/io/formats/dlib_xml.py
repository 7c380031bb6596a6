"""dlib's imglab XML: whole stored pixels, and boxes whose right edge is left + width - 1."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents
from aamjax.io.files import Text, laid_out_as
from aamjax.io.provenance import from_stamp, stamp
from aamjax.io.records import Record, as_box, as_points, image_name, point_count, stated_size
from aamjax.io.tables import parse_number

_NUMBER = re.compile(r"[0-9]{1,9}")
_NUMBERED = re.compile(r"[0-9]+:(.+)", re.DOTALL)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    """dlib pays no heed to EXIF. Boxes that are marked ``ignore`` are left out."""
    if (images := text.xml.find("images")) is None:
        raise InputError(f"{text.path} is not dlib's XML: it has no <images>.")
    with laid_out_as("dlib's XML", text.path):
        listed = set(map(str, json.loads(images.get("parts", "[]"))))
    every = listed | {part.get("name", "") for part in images.iter("part")}
    numbers = _in_order(every, str(text.path)) if all(map(_NUMBER.fullmatch, every)) else None
    for image in images.iter("image"):
        name = image_name(image.get("file", ""))
        for box in image.findall("box"):
            with mistakes.noted(), laid_out_as("a box", where := f"{text.path}, a box of {name}"):
                # Our own stand-in for an object with nothing to show keeps that object's place.
                around = box.get("around_parts")
                if box.get("ignore", "0").strip().lower() not in ("0", "false") and not around:
                    raise InputError(f"{where} is marked ignore.")
                own = listed | {part.get("name", "") for part in box.findall("part")}
                order = _in_order(own, where) if numbers is None else numbers
                numbered = all(map(_NUMBERED.fullmatch, order))
                names = tuple(x.partition(":")[2] if numbered else x for x in order)
                yield Record(
                    name,
                    _points(box, order, where),
                    None if around else _corners(box, where),
                    names if numbers is None else (),
                    size=stated_size(image.get("width"), image.get("height")),
                    where=where,
                    category=(box.findtext("label") or "").strip(),
                    stored=True,
                    **from_stamp(box.get("fit")),
                )


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    """dlib needs a box, so an object without one gets the box around its points, marked as such."""
    parts = _part_names(contents.shape[0], contents.point_names)
    opening = tostring(Element("images", parts=json.dumps(parts)), "unicode").removesuffix(" />")
    file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<dataset>\n{opening}>\n')
    for name, same in itertools.groupby(records, lambda record: record.name):
        image = Element("image", file=name)
        image.extend(_box(record, parts) for record in same)
        indent(image)
        file.write(_NOT_XML.sub("?", tostring(image, "unicode")) + "\n")
    file.write("</images>\n</dataset>\n")


def _in_order(names: set[str], where: str) -> dict[str, int]:
    """Each part's index: by number if all are numbers, and otherwise sorted as dlib sorts them."""
    if not all(map(_NUMBER.fullmatch, names)):
        point_count(len(names), where)
        return {name: index for index, name in enumerate(sorted(names))}
    first = min([1, *map(int, names)])
    point_count(max(map(int, names), default=0) + 1 - first, where)
    return {name: int(name) - first for name in names}


def _part_names(count: int, point_names: Sequence[str]) -> list[str]:
    """Names that keep the points' order when dlib sorts them as strings."""
    names = list(point_names)
    numbers = [f"{index:0{len(str(count - 1))}}" for index in range(count)]
    if not names or names == sorted(set(names)):
        return names or numbers
    return [f"{number}:{name}" for number, name in zip(numbers, names, strict=True)]


def _points(box: Element, order: dict[str, int], where: str) -> np.ndarray:
    parts = box.findall("part")
    points = np.full((max(order.values()) + 1 if parts else 0, 2), np.nan)
    for part in parts:
        index = order[part.get("name", "")]
        if not math.isnan(points[index, 0]):
            raise InputError(f"{where} has two parts named {part.get('name')}. Remove one.")
        points[index] = [parse_number(part.get(axis, ""), where) for axis in "xy"]
    return as_points(points, where)


def _corners(box: Element, where: str) -> tuple[float, ...]:
    sides = ("left", "top", "width", "height")
    left, top, width, height = (parse_number(box.get(side, ""), where) for side in sides)
    return as_box(left, top, left + width - 1, top + height - 1, where)


def _box(record: Record, parts: list[str]) -> Element:
    left, top, right, bottom = map(round, record.extent or (0, 0, 0, 0))
    sides = {"top": top, "left": left, "width": right - left + 1, "height": bottom - top + 1}
    box = Element("box", {side: str(value) for side, value in sides.items()})
    if record.box is None:
        box.set("around_parts", "1")
        box.attrib |= {} if record.placed else {"ignore": "1"}
    if record.status:
        box.set("fit", stamp(record))
    if record.category:
        SubElement(box, "label").text = record.category
    for name, (x, y) in zip(parts, record.points.tolist(), strict=False):
        if not math.isnan(x):
            box.append(Element("part", name=name, x=str(round(x)), y=str(round(y))))
    return box
