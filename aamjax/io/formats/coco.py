"""COCO keypoints: flat x, y, v, where v = 0 is a missing point, and boxes as x, y, w, h."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from aamjax.errors import InputError
from aamjax.io.files import TREE_BYTES, parsed_json
from aamjax.io.records import Record, as_box, as_points, image_name, written


def read(path: Path) -> Iterator[Record]:
    """Crowds are passed over, and so are categories without keypoints if another has them."""
    with parsed_json(path, "COCO keypoints", TREE_BYTES) as document:
        images = {image["id"]: image for image in document["images"]}
        names = {x["id"]: x.get("keypoints") or () for x in document.get("categories", ())}
        objects = [x for x in document["annotations"] if not int(x.get("iscrowd") or 0)]
        kinds = {x.get("category_id") for x in objects if x.get("keypoints")}
        if len(kinds) > 1:
            raise InputError(f"{path} has keypoints for {len(kinds)} categories. Keep only one.")
        records = [
            _record(x, images[x["image_id"]], names.get(x.get("category_id"), ()), path)
            for x in objects
            if not kinds or x.get("category_id") in kinds
        ]
    yield from records


def write(file: TextIO, records: Iterable[Record]) -> None:
    images: dict[str, tuple[int, tuple[int, int] | None]] = {}
    file.write('{"info": {}, "annotations": [')
    for number, record in enumerate(records, 1):
        image, _ = images.setdefault(record.name, (len(images) + 1, record.size))
        entry = {"id": number, "image_id": image, **_annotation(record)}
        file.write(("\n" if number == 1 else ",\n") + json.dumps(entry))
    file.write('\n], "images": [')
    for name, (image, size) in images.items():
        entry = {"id": image, "file_name": name, **dict(zip(_SIDES, size or (), strict=False))}
        file.write(("\n" if image == 1 else ",\n") + json.dumps(entry))
    names = record.point_names or [str(index) for index in range(len(record.points))]
    category = {"id": 1, "name": "object", "keypoints": names, "skeleton": []}
    file.write(f'\n], "categories": [{json.dumps(category)}]}}\n')


_SIDES = ("width", "height")


def _record(entry: Any, image: Any, names: Any, path: Path) -> Record:
    where = f"{path}, annotation {entry.get('id')}"
    flat = entry.get("keypoints") or []
    if len(flat) % 3:
        raise InputError(f"{where}: keypoints must come in threes, x, y and v. Correct it.")
    points = as_points(np.reshape(flat, (-1, 3)), where)
    if len(points):
        points = np.where(points[:, 2:] > 0, points[:, :2], np.nan)
    box = None
    if entry.get("bbox") and not entry.get("bbox_around_keypoints"):
        x, y, width, height = map(float, entry["bbox"])
        box = as_box(x, y, x + width, y + height, where) if width or height else None
    size = tuple(int(image.get(side) or 0) for side in _SIDES)
    names = tuple(map(str, names))
    named = len(names) == len(points) and names != tuple(map(str, range(len(names))))
    return Record(
        image_name(image["file_name"]),
        points,
        box,
        names if named else (),
        id=str(entry.get("specimen", "")),
        scale=str(entry.get("specimen_scale", "")),
        size=(size[0], size[1]) if 0 < min(size) <= max(size) < 10**9 else None,
        where=where,
    )


def _annotation(record: Record) -> dict[str, Any]:
    left, top, right, bottom = record.extent or (0, 0, 0, 0)
    keypoints = [
        [0, 0, 0] if math.isnan(x) else [float(written(x)), float(written(y)), 2]
        for x, y in record.points.tolist()
    ]
    optional = {
        "bbox_around_keypoints": record.box is None,
        "specimen": record.id,
        "specimen_scale": record.scale,
    }
    return {
        "category_id": 1,
        "iscrowd": 0,
        "bbox": [float(written(x)) for x in (left, top, right - left, bottom - top)],
        "area": round((right - left) * (bottom - top), 2),
        "num_keypoints": sum(point[2] > 0 for point in keypoints),
        "keypoints": [value for point in keypoints for value in point],
        **({} if math.isnan(record.confidence) else {"score": round(record.confidence, 3)}),
        **{name: value for name, value in optional.items() if value},
    }
