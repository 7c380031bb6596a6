"""Annotations from one format to another."""

import logging
from pathlib import Path

import numpy as np

from aamjax.errors import InputError
from aamjax.io.annotations import Annotations
from aamjax.io.coordinates import geometry_if_readable, in_format, upright, with_images
from aamjax.io.datasets import boxes_of, folder_boxes
from aamjax.io.files import relative_name
from aamjax.io.formats.catalogue import FORMATS, format_of
from aamjax.io.landmarks import Reading
from aamjax.io.names import without_suffix
from aamjax.io.outputs import Outputs
from aamjax.io.records import Record
from aamjax.io.schemes import of_one_scheme

_log = logging.getLogger("aamjax")


def convert(
    source: str | Path,
    destination: str | Path,
    images: str | Path | None = None,
    *,
    format: str | None = None,
    y_up: bool | None = None,
    category: str | None = None,
    overwrite: bool = False,
) -> int:
    """Write annotations in another format, and return how many records there are.

    Args:
        source: A file or a folder, as for `read_annotations`.
        destination: Its suffix chooses the format. Several files' worth make it a folder.
        images: The images' folder, if their sizes are needed and they are not beside the source.
        format: csv, pts, ljson, tps, dlib, coco, deeplabcut or yolo, in place of the suffix.
        y_up: Whether a CSV source counts y from the bottom edge.
        category: The kinds of object to keep, between commas, or ``all``.
        overwrite: Replace annotations that are there already.
    """
    outputs = Outputs([Path(source)], overwrite)
    name = format_of(Path(destination), format)
    holds, (records, beside) = (
        FORMATS[name].holds.split(),
        Reading(images, y_up, category).records(source),
    )
    output = outputs.annotations(Path(destination), name, Path(source), records)
    shown = any(x.placed or x.status or (x.box and "box" in holds) for x in records)
    if not (shown or (name == "tps" and records)):
        raise InputError(f"{source} holds nothing that {destination} has room for.")
    if name != "tps" and not (name == "coco" and all(record.native for record in records)):
        records = _of_one_scheme(records, FORMATS[name].files == "shape", source)
    if records[0].points.shape[1] == 3 and "depth" not in holds:
        raise InputError(f"{source} is 3D, which only CSV, .pts, LJSON and TPS can hold.")
    records = _on_images(Annotations(records, beside), images, name)

    boxless = name != "csv" and "box" in holds and not any(record.box for record in records)
    if boxless and (boxes := folder_boxes(beside, None, category)):
        corners = zip(records, boxes_of(records, boxes).tolist(), strict=True)
        records = [x if np.isnan(box[0]) else x._replace(box=tuple(box)) for x, box in corners]
    if not FORMATS[name].files and any(
        without_suffix(x.picture) == x.picture != "" for x in records
    ):
        _log.warning("Some images were not found, so their names have no suffix. Give --images.")
    sized = "size" in holds
    records = [
        in_format(x, geometry_if_readable(x) if sized else None, name, output.path) for x in records
    ]
    with outputs.held():
        output.write(records)
    return len(records)


def _of_one_scheme(records: list[Record], one_each: bool, source: object) -> list[Record]:
    kept = [record for record in records if record.placed or record.status or not one_each]
    if empty := len(records) - len(kept):
        _log.warning("Left out: %s: %d records without landmarks.", source, empty)
    return of_one_scheme(kept)


def _on_images(source: Annotations, images: str | Path | None, format: str) -> list[Record]:
    """Upright, unless they go from TPS to TPS; and under their images' own names."""
    records = source.records
    if not (format == "tps" and all(x.upward or x.points.shape[1] == 3 for x in records)):
        records = upright(source, images)
    stems = any(without_suffix(record.picture) == record.picture for record in records)
    far = stems or "size" in FORMATS[format].holds.split() or format == "deeplabcut"
    records = with_images(source._replace(records=records), images, far)[0]
    if format == "tps" and any(
        x.placed and not x.upward and x.points.shape[1] == 2 for x in records
    ):
        # With a height, counting y from the other edge is its own inverse.
        records = upright(
            source._replace(records=[x._replace(upward=True) for x in records]), images
        )
        records = [record._replace(upward=True) for record in records]
    return [_named(record, images, format, number) for number, record in enumerate(records)]


def _named(record: Record, images: str | Path | None, format: str, number: int) -> Record:
    if not record.name and format != "tps":
        return record._replace(name=record.id or f"specimen{number}")
    if not record.image or record.frame is not None:
        return record
    if images and not (inside := relative_name(record.image, Path(images))).startswith("../"):
        return record._replace(name=inside)
    if without_suffix(record.name) == record.name:
        parent, slash, _ = record.name.rpartition("/")
        return record._replace(name=parent + slash + record.image.name)
    return record
