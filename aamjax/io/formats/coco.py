"""COCO keypoints: flat x, y, v, where v = 0 is a missing point, and boxes as x, y, w, h."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents
from aamjax.io.files import Text, laid_out_as
from aamjax.io.provenance import from_stamp, stamp
from aamjax.io.records import (
    Record,
    as_box,
    as_errors,
    as_points,
    image_name,
    likelihoods,
    stated_size,
    written,
)
from aamjax.status import FITTED

_SIDES = ("width", "height")
_LISTS = ("annotations", "images", "categories")
_OF_POINTS = ("keypoint_errors", "keypoint_scores")
_OURS = ("bbox_around_keypoints", "specimen", "specimen_scale", "attributes", "fit", *_OF_POINTS)
_REWRITTEN = {"id", "image_id", "category_id", "iscrowd", "bbox", "area", "score", *_OURS}
_REWRITTEN |= {"keypoints", "num_keypoints"}


class Entry(NamedTuple):
    """An annotation as it was read, with its image, its category and the whole document."""

    annotation: dict[str, Any]
    image: dict[str, Any]
    category: dict[str, Any]
    document: dict[str, Any]

    @property
    def description(self) -> str:
        return "COCO's own IDs, visibilities and skeleton"

    @property
    def others(self) -> dict[str, Any]:
        """What no field of a record stands for, such as a segmentation."""
        return {key: value for key, value in self.annotation.items() if key not in _REWRITTEN}


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    """A v under 0.1 is a missing point too, since detectors write their score there."""
    document = text.json
    with laid_out_as("COCO keypoints", text.path):
        images = {image["id"]: image for image in document["images"]}
        categories = {each["id"]: each for each in document.get("categories", ())}
        entries = list(document["annotations"])
    for number, entry in enumerate(entries, 1):
        with mistakes.noted(), laid_out_as("an annotation", f"{text.path}, annotation {number}"):
            where = f"{text.path}, annotation {entry.get('id', number)}"
            if entry["image_id"] not in images:
                raise InputError(
                    f"{where} has image_id {entry['image_id']}, which is not among the images."
                )
            if int(entry.get("iscrowd") or 0):
                raise InputError(f"{where} is a crowd.")
            category = categories.get(kind := entry.get("category_id", 1), {"id": kind})
            yield _record(Entry(entry, images[entry["image_id"]], category, document), where)


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    """Records that were read from COCO keep their IDs, and all else that their file had."""
    document = contents.native.document if isinstance(contents.native, Entry) else {}
    free = {name: _free_ids(document.get(name, ())) for name in _LISTS}
    images: dict[str, dict[str, Any]] = {}
    categories: dict[str, dict[str, Any]] = {}
    claimed: set[str] = set()

    def entry_for(kind: str, old: dict[str, Any]) -> dict[str, Any]:
        own = "id" in old and f"{kind}{old['id']}" not in claimed
        claimed.add(f"{kind}{old.get('id')}")
        return old | {"id": old["id"] if own else next(free[kind])}

    file.write('{"annotations": [')
    for number, record in enumerate(records):
        old = (
            record.native
            if document and record.native and record.native.document is document
            else _NEW
        )
        if record.name not in images:
            size = dict(zip(_SIDES, record.size or (), strict=False))
            images[record.name] = entry_for("images", old.image) | {"file_name": record.name} | size
        if record.category not in categories:
            category = entry_for("categories", old.category)
            categories[record.category] = _category(category, record, contents)
        entry = entry_for("annotations", old.annotation)
        entry |= {"image_id": images[record.name]["id"]}
        entry |= {"category_id": categories[record.category]["id"]}
        file.write(",\n"[not number :] + json.dumps(_annotation(record, entry)))

    rest = {"info": {}, **document, "categories": list(categories.values())}
    rest["images"] = list(images.values())
    for name in _LISTS[1:] * (contents.fields["native"] == len(contents.pictures)):
        rest[name] += [x for x in document.get(name, ()) if f"{name}{x['id']}" not in claimed]
    parts = (f"{json.dumps(key)}: {json.dumps(rest[key])}" for key in rest if key != "annotations")
    file.write("\n],\n" + ",\n".join(parts) + "}\n")


_NEW = Entry({}, {}, {}, {})


def _free_ids(entries: Iterable[Any]) -> Iterator[int]:
    ids = (x.get("id") for x in entries if isinstance(x, dict))
    return itertools.count(1 + max((x for x in ids if isinstance(x, int)), default=0))


def _record(native: Entry, where: str) -> Record:
    entry, image, category, _ = native
    flat = entry.get("keypoints") or []
    if len(flat) % 3:
        raise InputError(f"{where}: keypoints must come in threes, x, y and v. Correct it.")
    triples = np.array(flat, float).reshape(-1, 3)
    points, box = as_points(triples[:, :2], where, np.nan_to_num(triples[:, 2])), None
    if entry.get("bbox") and not entry.get("bbox_around_keypoints"):
        x, y, width, height = map(float, entry["bbox"])
        box = as_box(x, y, x + width, y + height, where) if width or height else None
    names = tuple(map(str, category.get("keypoints") or ()))
    named = len(names) == len(points) and names != tuple(map(str, range(len(names))))
    kind, notes = str(category.get("name", category["id"])), entry.get("attributes")
    errors = entry.get("keypoint_errors") or ()
    return Record(
        image_name(image["file_name"]),
        points,
        box,
        names if named else (),
        id=str(entry.get("specimen", "")),
        scale=str(entry.get("specimen_scale", "")),
        size=stated_size(*map(image.get, _SIDES)),
        where=where,
        category="" if kind == "object" else kind,
        notes=tuple(notes.items()) if isinstance(notes, dict) else (),
        native=native,
        errors=as_errors(errors) if "fit" in entry and len(errors) == len(points) else (),
        **from_stamp(entry.get("fit")),
    )


def _category(old: dict[str, Any], record: Record, contents: Contents) -> dict[str, Any]:
    count, category = contents.shape[0], old | {"name": record.category or "object"}
    names = tuple(old.get("keypoints") or ())
    if record.point_names not in ((), names):
        return category | {"keypoints": record.point_names, "skeleton": []}
    alike = len(names) == count and contents.point_names in ((), names)
    if alike or (len(old) > 1 and not contents.fits):
        return category
    names = contents.point_names or tuple(map(str, range(count)))
    return category | {"keypoints": names, "skeleton": []}


def _annotation(record: Record, old: dict[str, Any]) -> dict[str, Any]:
    left, top, right, bottom = record.extent or (0, 0, 0, 0)
    seen = (old.get("keypoints") or [])[2::3]
    if len(seen) != len(record.points) or (record.status in FITTED and "fit" not in old):
        seen = [2] * len(record.points)
    keypoints = [
        [0, 0, 0] if math.isnan(x) else [float(written(x)), float(written(y)), v or 2]
        for (x, y), v in zip(record.points.tolist(), seen, strict=True)
    ]
    status = record.status and stamp(record)
    # Another tool's scores stay.
    rewritten = set(_OURS) if status or "fit" in old else set(_OURS) - set(_OF_POINTS)
    ours: tuple = (record.box is None, record.id, record.scale, dict(record.notes), status)
    ours += (list(record.errors), likelihoods(record))
    return {
        "iscrowd": 0,
        "area": round((right - left) * (bottom - top), 2),
        **{key: value for key, value in old.items() if key not in rewritten},
        "bbox": [float(written(x)) for x in (left, top, right - left, bottom - top)],
        "num_keypoints": sum(point[2] != 0 for point in keypoints),
        "keypoints": [value for point in keypoints for value in point],
        **({} if math.isnan(record.confidence) else {"score": round(record.confidence, 3)}),
        **{name: value for name, value in zip(_OURS, ours, strict=True) if value},
    }
