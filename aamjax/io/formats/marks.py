"""Objects from the loose points and boxes that drawing tools save, one by one."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.records import Record, as_box, as_points


class Mark(NamedTuple):
    """A ``point``, some ``points``, a ``box`` by its corners, or any other kind of drawing."""

    kind: str
    label: str
    points: Any
    group: object = None
    notes: tuple[tuple[str, Any], ...] = ()


def as_shape(
    marks: Sequence[tuple[str, Any]], where: str, likelihoods: Any = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Labelled points, and their names. Points that all have one label are taken in order."""
    names = tuple(name.strip() for name, _ in marks)
    counts = collections.Counter(name.casefold() for name in names).most_common()
    points = as_points([point for _, point in marks], where, likelihoods)
    if len(counts) == 1 and (len(names) > 1 or not names[0]):
        return points, ()
    if counts and counts[0][1] > 1:
        raise InputError(
            f"{where} has two points named {counts[0][0]}. Give each object its own group or ID."
        )
    return points, names


def objects_of(marks: Sequence[Mark], image: Record, mistakes: Mistakes) -> Iterator[Record]:
    """One record for each group. Without groups, a box takes the points that lie in it alone."""
    groups: dict[object, list[Mark]] = collections.defaultdict(list)
    for mark in marks:
        if mark.kind in ("point", "points", "box"):
            groups[mark.group].append(mark)
        else:
            mistakes.add(f"{image.where}: the {mark.kind} {mark.label}, which is not landmarks.")
    loose = groups.pop(None, [])
    boxes = [mark for mark in loose if mark.kind == "box"]
    parts = [[box] for box in boxes] + [[]]
    for mark in (mark for mark in loose if mark.kind != "box"):
        inside = [_lies_in(mark, box) for box in boxes]
        parts[inside.index(True) if sum(inside) == 1 else -1].append(mark)
    filled = [part for part in parts[:-1] if len(part) > 1]
    names = [mark.label for mark in loose if mark.kind == "point"]
    if filled and len(set(names)) == len(names) > 0:  # No name comes twice, so it is one object.
        owner = max(filled, key=len)
        for part in (part for part in parts if part is not owner):
            owner += [mark for mark in part if mark.kind == "point"]
            part[:] = [mark for mark in part if mark.kind != "point"]
        owner.sort(key=loose.index)
    for group, part in [*groups.items(), *((None, part) for part in parts if part)]:
        with mistakes.noted():
            yield from _records(part, image._replace(id="" if group is None else str(group)))


def _lies_in(mark: Mark, box: Mark) -> bool:
    centre, corners = np.mean(mark.points, 0), np.array(box.points)
    return bool(((corners.min(0) <= centre) & (centre <= corners.max(0))).all())


def _records(marks: list[Mark], image: Record) -> Iterator[Record]:
    boxes = []
    for mark in marks:
        notes = ((f"{mark.label} {x}" if mark.kind == "point" else x, y) for x, y in mark.notes)
        image = image._replace(notes=(*image.notes, *notes))
    for mark in (mark for mark in marks if mark.kind == "box"):
        corners = as_box(*np.min(mark.points, 0), *np.max(mark.points, 0), image.where)  # type: ignore[call-arg]
        boxes.append(image._replace(box=tuple(map(float, corners)), category=mark.label))
    shapes = [
        image._replace(points=as_points(mark.points, image.where), category=mark.label)
        for mark in marks
        if mark.kind == "points"
    ]
    if named := [(mark.label, mark.points[0]) for mark in marks if mark.kind == "point"]:
        points, names = as_shape(named, image.where)
        shapes.append(image._replace(points=points, point_names=names))
    if len(shapes) == len(boxes) == 1:
        yield shapes[0]._replace(box=boxes[0].box, category=boxes[0].category)
    else:
        yield from shapes + boxes
