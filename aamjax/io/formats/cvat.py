"""CVAT's XML, for images or for video: skeletons, points and boxes, in the upright picture."""

import collections
import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from aamjax.errors import InputError, Mistakes
from aamjax.io.files import Text, laid_out_as
from aamjax.io.formats.marks import Mark, as_shape, objects_of
from aamjax.io.records import Record, image_name, stated_size


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    """A point that is ``outside`` is missing. An occluded one is kept."""
    root, frames = text.xml, collections.defaultdict(list)
    with laid_out_as("CVAT's XML", text.path):
        for track in root.findall("track"):
            for shape in (shape for shape in track if shape.get("outside") != "1"):
                # A track is one object, unless it is a single point of one.
                lone = shape.tag == "points" and ";" not in shape.get("points", "")
                group = track.get("group_id") or ("" if lone else track.get("id", ""))
                shape.attrib |= {"label": track.get("label", ""), "group_id": group}
                frames[int(shape.attrib["frame"])].append(shape)
    for image in root.findall("image"):
        name = image_name(image.get("name", ""))
        with mistakes.noted(), laid_out_as("an image", where := f"{text.path}, {name}"):
            size = stated_size(image.get("width"), image.get("height"))
            yield from _objects(list(image), Record(name, size=size, where=where), mistakes)
    if frames and len(root.findall("meta//source")) > 1:
        raise InputError(f"{text.path} is of several videos. Export each of CVAT's tasks alone.")
    video, sides = root.findtext("meta//source"), ("width", "height")
    for frame, shapes in sorted(frames.items()):
        with mistakes.noted(), laid_out_as("a frame", where := f"{text.path}, frame {frame}"):
            named = Record(image_name(video), frame=frame) if video else Record(f"frame_{frame:06}")
            size = stated_size(*(root.findtext(f"meta//original_size/{side}") for side in sides))
            yield from _objects(shapes, named._replace(where=where, size=size), mistakes)


def _objects(shapes: Sequence[Element], image: Record, mistakes: Mistakes) -> Iterator[Record]:
    marks = []
    for number, shape in enumerate(shapes):
        label, group = shape.get("label", ""), shape.get("group_id") or None
        notes = tuple((x.get("name", ""), x.text) for x in shape.findall("attribute") if x.text)
        if shape.tag == "skeleton":
            named = [(x.get("label", ""), _points(x)[0]) for x in shape.findall("points")]
            with mistakes.noted():
                points, names = as_shape(named, f"{image.where}, object {number + 1}")
                yield image._replace(
                    points=points, point_names=names, category=label, id=group or "", notes=notes
                )
        elif shape.tag == "box":
            corners = [[float(shape.attrib[axis + end]) for axis in "xy"] for end in ("tl", "br")]
            marks.append(Mark("box", label, corners, group, notes))
        else:
            found = _points(shape) if shape.tag == "points" else []
            marks.append(
                Mark("point" if len(found) == 1 else shape.tag, label, found, group, notes)
            )
    yield from objects_of(marks, image, mistakes)


def _points(shape: Element) -> list[list[float]]:
    if shape.get("outside") == "1":
        return [[math.nan] * 2]
    return [[float(x) for x in point.split(",")] for point in shape.attrib["points"].split(";")]
