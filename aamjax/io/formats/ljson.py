"""menpo's LJSON, versions 1 to 3: one shape, as y, x counted from 0, or as x, y, z."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents
from aamjax.io.files import Text, laid_out_as
from aamjax.io.provenance import from_stamp, stamp
from aamjax.io.records import Record, as_points, written


def read(text: Text, mistakes: Mistakes) -> Iterator[Record]:
    """Of several groups, the one with the most points."""
    path, document = text.path, text.json
    with laid_out_as("LJSON", path):
        if document["version"] not in (1, 2, 3):
            raise InputError(f"{path} is not LJSON of version 1, 2 or 3. Save it as one of those.")
        rows, labels = _first(document) if document["version"] == 1 else _later(document, path)
        width = max((len(row) for row in rows if row), default=2)
        points = as_points([row or [None] * width for row in rows], str(path))
        names: dict[int, str] = {}
        for label, members in labels:
            for place, index in enumerate(members):
                names.setdefault(index, f"{label}_{place}" if len(members) > 1 else str(label))
        named = len(labels) > 1 and set(names) == set(range(len(points)))
        if others := len(document["groups"]) - 1 if document["version"] == 3 else 0:
            mistakes.add(f"{path}: {others} smaller groups of points.")
    yield Record(
        path.stem,
        points[:, ::-1] if width == 2 else points,
        point_names=tuple(names[index] for index in sorted(names)) if named else (),
        where=str(path),
        **from_stamp(document.get("fit")),
    )


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    (record,) = records
    points = record.points[:, ::-1] if record.points.shape[1] == 2 else record.points
    rows = [[None if math.isnan(x) else float(written(x)) for x in row] for row in points.tolist()]
    labels = [{"label": name, "mask": [index]} for index, name in enumerate(record.point_names)]
    group = {
        "labels": labels or [{"label": "all", "mask": list(range(len(rows)))}],
        "landmarks": {"connectivity": [], "points": rows},
    }
    status = {"fit": stamp(record)} if record.status else {}
    json.dump({"version": 3, "groups": {"LJSON": group}, **status}, file, indent=1)


def _first(document: Any) -> tuple[list, list]:
    rows: list = []
    labels = []
    for group in document["groups"]:
        labels.append((group["label"], range(len(rows), len(rows) + len(group["landmarks"]))))
        rows += [landmark["point"] for landmark in group["landmarks"]]
    return rows, labels


def _later(document: Any, path: Path) -> tuple[list, list]:
    groups = list(document["groups"].values()) if document["version"] == 3 else [document]
    counts = [len(group["landmarks"]["points"]) for group in groups]
    if counts.count(max(counts)) > 1:
        raise InputError(f"{path} has several groups of {max(counts)} points. Keep only one.")
    group = groups[counts.index(max(counts))]
    return group["landmarks"]["points"], [(x["label"], x["mask"]) for x in group.get("labels", ())]
