"""Fits into any format, with what is known of their images and specimens."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from aamjax.io.coordinates import geometry_if_readable, in_format
from aamjax.io.formats.catalogue import FORMATS
from aamjax.io.images import Geometry, image_geometry
from aamjax.io.objects import Objects
from aamjax.io.records import Record
from aamjax.io.replacing import Output
from aamjax.io.specimens import Specimens
from aamjax.io.video import Video
from aamjax.status import FITTED

_CARRIED = ("id", "scale", "category", "extra", "notes")


def write_fits(
    output: Output,
    objects: Objects,
    fitted: Iterable[Record],
    specimens: Specimens,
    point_names: tuple[str, ...] = (),
) -> None:
    """Write each object's fit, one at a time, with whatever else the format can hold.

    For TPS, the objects must be in their specimens' `order`. Other TPS specimens keep their places.
    """
    name, (known, rows), holds = output.kind, specimens, FORMATS[output.kind].holds.split()
    absent = np.setdiff1d(np.arange(len(known)), rows).tolist()
    absent = [row for row in absent if name == "tps" and known[row].upward and rows.max() >= 0]
    video = isinstance(objects.images, Video)
    sized = "size" in holds or name == "tps"  # It counts y from the bottom edge.

    @functools.cache
    def geometry_of(index: int) -> Geometry | None:
        return (
            image_geometry(objects.images[0])
            if video
            else geometry_if_readable(objects.record(index))
        )

    def completed(index: int, fit: Record) -> Record:
        own = objects.record(index)
        record = fit._replace(name=own.name, frame=own.frame, image=own.image)
        record = record._replace(point_names=point_names * ("point_names" in holds))
        if rows[index] >= 0:
            source = known[rows[index]]
            record = record._replace(**{field: getattr(source, field) for field in _CARRIED})
            record = record._replace(
                native=source.native if isinstance(source.native, FORMATS[name].native) else None
            )
        geometry = geometry_of(0 if video else index) if sized else None
        if name != "csv" and "box" in holds and (geometry or name != "yolo"):
            if objects.boxes is not None:
                record = record._replace(box=tuple(objects.boxes[index].tolist()))
            elif name == "dlib" and geometry:
                record = record._replace(box=(0, 0, geometry.size[0] - 1, geometry.size[1] - 1))
        return in_format(record, geometry, name, output.path)

    def in_turn() -> Iterator[Record]:
        waiting = collections.deque(absent)
        for index, record in enumerate(fitted):
            while waiting and not 0 <= rows[index] < waiting[0]:
                yield _unfitted(known[waiting.popleft()], record)
            yield completed(index, record)
        yield from (_unfitted(known[row], record) for row in waiting)

    output.write(_Again(in_turn))


def _unfitted(specimen: Record, like: Record) -> Record:
    specimen = specimen._replace(image=None)
    if not specimen.placed:
        return specimen._replace(points=like.points * np.nan, status="unreadable", confidence=0.0)
    return (
        specimen
        if specimen.status in FITTED
        else specimen._replace(status="labelled", confidence=1.0)
    )


class _Again:
    """A generator that can be gone through more than once."""

    def __init__(self, generate: Callable[[], Iterator[Record]]) -> None:
        self._generate = generate

    def __iter__(self) -> Iterator[Record]:
        return self._generate()
