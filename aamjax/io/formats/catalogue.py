"""The formats, what each has room for, and which of them a file is in."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io import suffixes
from aamjax.io.contents import Contents
from aamjax.io.files import ONE_SHAPE_BYTES, TEXT_BYTES, TREE_BYTES, Text
from aamjax.io.formats import (
    asf,
    box_table,
    coco,
    cvat,
    deeplabcut,
    dlib_xml,
    labelme,
    landmark_csv,
    ljson,
    point_table,
    pts,
    tps,
    yolo,
)
from aamjax.io.records import Record
from aamjax.io.tables import column_names, find_header

Reader = Callable[[Text, Mistakes], Iterator[Record]]


class Format(NamedTuple):
    """A format that is written.

    Attributes:
        suffix: Of its files.
        write: Writes one file.
        holds: The optional fields of a `Record` that it has room for, ``depth`` for 3D, and
            ``size`` if it needs its image's.
        files: It has a file for each ``shape``, or for each ``image``; or else one for all.
        as_read: A record's points as they will read back.
        native: The class of the `Record.native` that it has room for.
        remarks: Warnings about what its own tools will make of the file.
    """

    suffix: str
    write: Callable[[TextIO, Iterable[Record], Contents], None]
    holds: str
    files: str = ""
    as_read: Callable[[Record], np.ndarray] = lambda record: record.points
    remarks: Callable[[Contents], Iterable[str]] = lambda contents: ()
    native: type | tuple[()] = ()


FORMATS = {
    "csv": Format(".csv", landmark_csv.write, "depth box id scale category point_names notes"),
    "pts": Format(".pts", pts.write, "depth", "shape"),
    "ljson": Format(".ljson", ljson.write, "depth point_names", "shape"),
    "tps": Format(".tps", tps.write, "depth id scale extra", remarks=tps.remarks),
    "dlib": Format(
        ".xml", dlib_xml.write, "box category point_names size", as_read=lambda x: x.points.round()
    ),
    "coco": Format(
        ".json", coco.write, "box id scale category point_names notes size", native=coco.Entry
    ),
    "deeplabcut": Format(
        ".csv", deeplabcut.write, "id point_names notes", remarks=deeplabcut.remarks
    ),
    "yolo": Format(
        ".txt",
        yolo.write,
        "box category point_names size",
        "image",
        yolo.as_read,
        yolo.remarks,
        yolo.Dataset,
    ),
}
ONE_SHAPE = {".pts": pts.read, ".ljson": ljson.read, ".asf": asf.read}

_TPS = re.compile(r"^\s*LM3?\s*=", re.IGNORECASE | re.MULTILINE)
_COCO = "Export COCO keypoints, or CSV."
_OTHER_XML = {"annotation": "Pascal VOC's XML", "landmarks": "XML of landmarks", "svg": "SVG"}
_OTHER_JSON = {"markups": "3D Slicer's markups", "_via_settings": "a VIA project"}
_OTHER_JSON |= {"people": "OpenPose's output", "frames": "Scalabel's JSON"}


def format_of(path: Path, name: str | None = None) -> str:
    """The format to write: the one named, or else the suffix's. Without a suffix it is CSV."""
    suffix, choices = path.suffix.lower(), ", ".join(FORMATS)
    if name is None:
        known = (key for key, each in FORMATS.items() if each.suffix == suffix != ".txt")
        name = (
            "deeplabcut" if deeplabcut.is_labels(path) else next(known, None if suffix else "csv")
        )
        if name is None:
            raise InputError(
                f"{path} would be written as .csv, since its suffix chooses no format. Give it "
                f"that suffix or another format's, or choose with --format among {choices}."
            )
    if name not in FORMATS:
        raise InputError(f"{path} cannot be written as {name}. Choose among {choices}.")
    if suffix in (suffixes.KNOWN - {FORMATS[name].suffix, ".txt"}):
        raise InputError(f"{path} would be written as {FORMATS[name].suffix}. Give it that suffix.")
    return name


def text_of(path: Path) -> Text:
    """A file of annotations, within its kind's limit. Kinds that are not read are named."""
    suffix = path.suffix.lower()
    if suffix in suffixes.OTHER_ANNOTATIONS:
        raise InputError(suffixes.not_read(path, *suffixes.OTHER_ANNOTATIONS[suffix]))
    if suffix in suffixes.KNOWN - suffixes.ANNOTATIONS:
        raise InputError(f"{path} is no file of landmarks or boxes. Give one that is.")
    tree = suffix in (".json", ".xml")
    return Text(
        path, ONE_SHAPE_BYTES if suffix in ONE_SHAPE else TREE_BYTES if tree else TEXT_BYTES
    )


def reader_of(text: Text, y_up: bool | None = None) -> Reader | None:
    """By its suffix, and then by its content. None stands for YOLO, which needs other files."""
    if (suffix := text.path.suffix.lower()) in ONE_SHAPE:
        return ONE_SHAPE[suffix]
    if suffix in (".xml", ".json"):
        return _of_xml(text) if suffix == ".xml" else _of_json(text)
    if suffix == ".tps" or _TPS.search(text.content, 0, 4096):
        return tps.read
    if suffix == ".txt" and (not text.content.strip() or yolo.LINE.match(text.content)):
        return None
    return lambda text, mistakes: _table(text, mistakes, y_up)


def _of_xml(text: Text) -> Reader:
    if (root := text.xml.tag) in ("dataset", "annotations"):
        return dlib_xml.read if root == "dataset" else cvat.read
    kind = _OTHER_XML.get(root, "XML of neither dlib nor CVAT")
    raise InputError(suffixes.not_read(text.path, kind, _COCO))


def _of_json(text: Text) -> Reader:
    if isinstance(document := text.json, list):
        first = document[0] if document and isinstance(document[0], dict) else {}
        if "image_id" in first:
            raise InputError(
                f"{text.path} is a COCO results list, which names no images. Make it the "
                "annotations of the file that has its images and categories."
            )
        kind = "Label Studio's JSON" if "data" in first else "a JSON list"
        raise InputError(suffixes.not_read(text.path, kind, _COCO))
    if isinstance(document, dict) and "images" not in document:
        for key in document.keys() & _OTHER_JSON:
            raise InputError(suffixes.not_read(text.path, _OTHER_JSON[key], _COCO))
        if "shapes" in document:
            return labelme.read
    return coco.read


def _table(text: Text, mistakes: Mistakes, y_up: bool | None) -> Iterator[Record]:
    kinds = (deeplabcut, landmark_csv, box_table, point_table)
    if not (table := find_header(text, lambda x: any(kind.is_header(x) for kind in kinds))):
        raise InputError(
            f"{text.path} has no header row that is known. Name its columns image, x0, y0, x1, y1 "
            "and so on; or image, nose_x, nose_y; or image, x_min, y_min, x_max, y_max."
        )
    if deeplabcut.is_header(table.header):
        return deeplabcut.read(table, mistakes)
    columns = column_names(table.header)
    points = landmark_csv.columns_of(table.header)
    # x1, y1, x2, y2 alone are a box, unless we wrote them.
    boxes = box_table.is_header(table.header) and set(points) <= set(box_table.layout_of(columns))
    if boxes and "status" not in columns:
        return box_table.read(table, mistakes)
    if point_table.is_header(table.header) and not points:
        return point_table.read(table, mistakes, y_up)
    return landmark_csv.read(table, mistakes, y_up)
