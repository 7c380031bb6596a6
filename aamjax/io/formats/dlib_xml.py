"""dlib's imglab XML: whole pixels, and boxes whose right edge is left + width - 1."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO
from xml.etree.ElementTree import Element, ParseError, indent, tostring

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from aamjax.errors import InputError
from aamjax.io.files import TREE_BYTES, opened
from aamjax.io.records import Record, as_box, as_points, image_name, point_count
from aamjax.io.tables import parse_number

_NUMBER = re.compile(r"[0-9]{1,9}")
_NUMBERED = re.compile(r"[0-9]+:(.+)", re.DOTALL)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read(path: Path) -> Iterator[Record]:
    """Boxes that are marked ``ignore`` are passed over."""
    try:
        with opened(path, TREE_BYTES) as file:
            root = ElementTree.parse(file).getroot()
        if root is None or (images := root.find("images")) is None:
            raise InputError(f"{path} is not dlib's XML: it has no <images>.")
        listed = json.loads(images.get("parts", "[]"))
        found = {part.get("name", "") for part in images.iter("part")}
        order = _in_order(found | set(map(str, listed)), str(path))
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities, which are refused.") from error
    except InputError:
        raise
    except (ParseError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not well-formed XML: {error}.") from error

    count = max(order.values(), default=-1) + 1
    named = not all(map(_NUMBER.fullmatch, order))
    numbered = all(map(_NUMBERED.fullmatch, order))
    names = tuple(x.partition(":")[2] if numbered else x for x in order) if named else ()
    for image in images.iter("image"):
        name = image_name(image.get("file", ""))
        for box in image.findall("box"):
            # Our own stand-in for an object with nothing to show keeps that object's place.
            if box.get("ignore", "0").strip().lower() in ("0", "false") or box.get("around_parts"):
                where = f"{path}, a box of {name}"
                yield Record(
                    name,
                    _points(box, order, count, where),
                    None if box.get("around_parts") else _corners(box, where),
                    names,
                    where=where,
                )


def write(file: TextIO, records: Iterable[Record]) -> None:
    """dlib needs a box, so an object without one gets the box around its points, marked as such."""
    records = iter(records)
    first = next(records)
    parts = _part_names(first)
    opening = tostring(Element("images", parts=json.dumps(parts)), "unicode").removesuffix(" />")
    file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<dataset>\n{opening}>\n')
    for name, same in itertools.groupby(itertools.chain([first], records), lambda x: x.name):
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


def _part_names(record: Record) -> list[str]:
    """Names that keep the points' order when dlib sorts them as strings."""
    count, names = len(record.points), list(record.point_names)
    numbers = [f"{index:0{len(str(count - 1))}}" for index in range(count)]
    if not names or names == sorted(set(names)):
        return names or numbers
    return [f"{number}:{name}" for number, name in zip(numbers, names, strict=True)]


def _points(box: Element, order: dict[str, int], count: int, where: str) -> np.ndarray:
    parts = box.findall("part")
    points = np.full((count if parts else 0, 2), np.nan)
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
    for name, (x, y) in zip(parts, record.points.tolist(), strict=True):
        if not math.isnan(x):
            box.append(Element("part", name=name, x=str(round(x)), y=str(round(y))))
    return box
