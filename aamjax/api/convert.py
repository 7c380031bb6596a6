"""Annotations from one format to another."""

import contextlib
import logging
import os
import re
from pathlib import Path

import numpy as np

from aamjax.api.writing import with_image
from aamjax.errors import InputError
from aamjax.io.annotations import (
    FORMATS,
    Annotations,
    format_of,
    read_annotations,
    write_annotations,
)
from aamjax.io.boxes import read_boxes
from aamjax.io.datasets import boxes_of, folder_boxes
from aamjax.io.formats.landmark_csv import optional_columns
from aamjax.io.landmarks import counted, of_one_scheme
from aamjax.io.names import ImageFolder, without_suffix
from aamjax.io.outputs import Outputs
from aamjax.io.records import Record
from aamjax.io.tables import find_header

_log = logging.getLogger("aamjax")


def convert(
    source: str | Path,
    destination: str | Path,
    images: str | Path | None = None,
    *,
    format: str | None = None,
    y_up: bool | None = None,
    overwrite: bool = False,
) -> int:
    """Write annotations in another format, and return how many records there are.

    Args:
        source: A file, or a folder of .pts, .ljson or .asf files.
        destination: Its suffix chooses the format. Several .pts or .ljson shapes make it a folder.
        images: The images' folder, if their sizes are needed and they are not beside the source.
        format: csv, pts, ljson, tps, dlib, coco or deeplabcut, in place of the suffix.
        y_up: Whether a CSV source counts y from the bottom edge.
        overwrite: Replace annotations that are there already.
    """
    destination = Path(destination)
    name = format_of(destination, format)
    Outputs([Path(source)], overwrite).annotations(destination, name)
    records, beside = _read(Path(source), images, y_up)
    if not any(
        record.placed or (record.box and FORMATS[name].boxes) for record in records
    ) and not (name == "tps" and records):
        raise InputError(f"{source} holds nothing that {destination} has room for.")
    if name != "tps":
        records = of_one_scheme([x for x in records if x.placed or not FORMATS[name].one_shape])
    if records[0].points.shape[1] == 3 and not FORMATS[name].depth:
        raise InputError(f"{source} is 3D, which only CSV, .pts, LJSON and TPS can hold.")
    records = counted(records, name == "tps", beside, images)

    folder = ImageFolder(Path(images or beside))
    records = [
        _found(record, folder, images is not None, destination, name, number)
        for number, record in enumerate(records)
    ]
    boxless = name in ("dlib", "coco") and not any(record.box for record in records)
    if boxless and (boxes := folder_boxes(beside)):
        corners = zip(records, boxes_of(records, boxes).tolist(), strict=True)
        records = [x if np.isnan(box[0]) else x._replace(box=tuple(box)) for x, box in corners]
    if not FORMATS[name].one_shape and any(without_suffix(x.name) == x.name for x in records):
        _log.warning("Some images were not found, so their names have no suffix. Give --images.")
    if name != "tps" and any(line.startswith("CURVES") for x in records for line in x.extra):
        _log.warning("Only TPS has room for curves, so they are left out.")
    columns = optional_columns(records)
    if name == "csv" and len(records[0].points):
        columns.add("status")
    write_annotations(destination, records, name, columns)
    return len(records)


def _has_third_point(cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(r"x[\W_]*\d+", cell.lower())) for cell in cells) > 2


def _read(source: Path, images: str | Path | None, y_up: bool | None) -> Annotations:
    """A table without a third point is of boxes, in any of their layouts."""
    if source.suffix.lower() == ".csv" and not find_header(source, _has_third_point):
        with contextlib.suppress(InputError):
            names, corners = read_boxes(source)
            boxes = zip(names, corners.tolist(), strict=True)
            return Annotations([Record(n, box=tuple(box)) for n, box in boxes], source.parent)
    return read_annotations(source, images, y_up)


def _found(
    record: Record, folder: ImageFolder, named: bool, destination: Path, format: str, number: int
) -> Record:
    """The record under its image's own name, if it has no whole name or the folder was named."""
    if not record.name and format != "tps":
        record = record._replace(name=record.id or f"specimen{number}")
    wanted = named or without_suffix(record.name) == record.name
    if not (found := (wanted or format in ("coco", "dlib")) and folder.find(record.name)):
        return record
    if named and (folder.path / found).resolve().is_relative_to(folder.path.resolve()):
        found = Path(os.path.relpath(folder.path / found, folder.path)).as_posix()
    sized = with_image(record._replace(name=found), folder.path / found, destination, format)
    return sized if wanted or format == "dlib" else sized._replace(name=record.name)
