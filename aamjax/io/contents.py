"""What a writer must know of all the records before it writes the first."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aamjax.io.records import Record
from aamjax.status import FAILED, FITTED

_OPTIONAL = "status mirrored id scale box category point_names extra notes native errors"


@dataclass(eq=False)
class Contents:
    """A summary of records.

    Attributes:
        path: Where they will finally lie.
        pictures: Each one's image.
        shapes: How many have each (points, dimensions).
        fields: How many fill each optional field.
        notes: The names of their notes.
        ids: Their IDs.
        categories: Their kinds of object.
        point_names: The first that any has.
        curves: For each layout of curves in TPS, how many have it.
        native: The first that any has.
        images: The folder that their names start from, if that is known.
        fits: How many are fits.
        failed: How many are failed fits that have coordinates.
        witnesses: Checksums of some fits, or else of labels, once they are written.
    """

    path: Path
    pictures: list[str] = field(default_factory=list)
    shapes: collections.Counter[tuple[int, ...]] = field(default_factory=collections.Counter)
    fields: collections.Counter[str] = field(default_factory=collections.Counter)
    notes: dict[str, None] = field(default_factory=dict)
    ids: set[str] = field(default_factory=set)
    categories: dict[str, None] = field(default_factory=dict)
    point_names: tuple[str, ...] = ()
    curves: collections.Counter[tuple[str, ...]] = field(default_factory=collections.Counter)
    native: Any = None
    images: Path | None = None
    fits: int = 0
    failed: int = 0
    witnesses: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        """The largest (points, dimensions)."""
        return max(self.shapes, default=(0, 2))


def contents_of(records: Iterable[Record], path: Path) -> Contents:
    """Go through the records once."""
    found = Contents(path)
    for record in records:
        found.pictures.append(record.picture)
        found.shapes[record.points.shape] += 1
        found.fields.update(name for name in _OPTIONAL.split() if getattr(record, name))
        found.fields.update(["frame"] * (record.frame is not None))
        found.notes |= dict.fromkeys(name for name, _ in record.notes)
        found.ids.add(record.id)
        found.categories[record.category] = None
        found.point_names = found.point_names or record.point_names
        found.native = found.native or record.native
        found.curves[curves_of(record)] += 1
        found.fits += record.status in FITTED
        found.failed += record.status in FAILED and record.placed
        if not found.images and record.image:
            start, ending, rest = record.image.absolute().as_posix().rpartition(f"/{record.name}")
            found.images = Path(start or "/") if ending and not rest else None
    return found


def curves_of(record: Record) -> tuple[str, ...]:
    """The lines of a TPS record that declare its curves or outlines, and their lengths."""
    return tuple(x for x in record.extra if x.startswith(("CURVES=", "OUTLINES=", "POINTS=")))
