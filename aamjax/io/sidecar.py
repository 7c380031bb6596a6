"""NAME.status.csv: the statuses, confidences and checksums of the fits in another format."""

import collections
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from aamjax.errors import Mistakes
from aamjax.io.files import Text, aside
from aamjax.io.names import stem_of, without_suffix
from aamjax.io.provenance import checksum, checksums_in
from aamjax.io.records import Record
from aamjax.io.tables import as_text, column_names, find_header, rows_of
from aamjax.status import FAILED, FITTED

COLUMNS = ("image", "status", "confidence", "mirrored", "checksum")
SUFFIX = ".status.csv"


def path_of(landmarks: Path) -> Path:
    """The sidecar of a file or folder."""
    return Path(f"{landmarks.resolve()}{SUFFIX}")


def cells(record: Record) -> list[str]:
    """A sealed record's row."""
    numbers = [f"{record.confidence:.3f}", f"{record.mirrored:d}"]
    seal = record.checksum or f"crc{checksum(record.points)}"
    return [as_text(record.name), as_text(record.status), *numbers, seal]


def read(paths: Iterable[Path]) -> Iterator[Record]:
    """The rows of those files that exist, as records without points."""
    for path in filter(os.path.isfile, paths):
        table = find_header(Text(path), lambda header: set(COLUMNS) <= set(column_names(header)))
        for row in rows_of(table, column_names(table.header), Mistakes()) if table else ():
            with Mistakes().noted():
                yield Record(
                    row.image(),
                    status=row.text("status").lower(),
                    confidence=row.number("confidence"),
                    mirrored=row.text("mirrored") == "1",
                    checksum=row.text("checksum"),
                )


def with_statuses(
    landmarks: Path, records: list[Record], unnamed: bool, below: list[Path]
) -> list[Record]:
    """The records, with what sidecars say of those that have no status.

    A fit is known even in another file, if its sidecar is in that file's folder or the next above,
    or is among those ``below`` a folder that was read.
    ``unnamed`` records, those of files with one shape, take their images' names from there too.
    """
    if all(record.status or record.checksum for record in records):
        return records
    place = landmarks.resolve()
    owners = [place, *place.parents[:-1]] if unnamed else [place]
    # A run that was killed among its renamings has left the newest one aside.
    own = [x for p in owners if p.name for x in (aside(p, "partial") / path_of(p).name, path_of(p))]
    rows = list(read(own))
    records = _matched_below(_matched(records, rows, unnamed), below)
    # Whole numbers may well be a person's own, which a good fit rounds to.
    if any(not x.status and np.nansum(x.points % 1) for x in records):
        near = {x for folder in place.parents[:2] for x in folder.glob(f"*{SUFFIX}")}
        fits = [row for row in read(sorted(near - set(own))) if row.status in FITTED]
        matches = zip(records, _matched(records, fits, False), strict=True)
        records = [
            new if new is not old and np.nansum(old.points % 1) else old for old, new in matches
        ]
    written = {without_suffix(row.name) for row in rows}
    if unnamed and landmarks.is_dir():  # YOLO has no line for a failed fit without a box.
        present = {without_suffix(record.name) for record in records}
        lost = (x for x in read([path_of(place)]) if without_suffix(x.name) not in present)
        records += [row for row in lost if row.status in FAILED]
    return [
        x._replace(status="labelled", confidence=1.0)
        if not x.status and without_suffix(x.name) in written and x.placed
        else x
        for x in records
    ]


def _matched_below(records: list[Record], sidecars: list[Path]) -> list[Record]:
    """Each sidecar speaks only of its own file or folder."""
    owners = {Path(str(path).removesuffix(SUFFIX)): path for path in sidecars}
    groups, records = collections.defaultdict(list), list(records)
    for number, record in enumerate(records if owners else ()):
        file = Path(record.where.rpartition(", line")[0] or record.where)
        if owner := next((x for x in (file, *file.parents) if x in owners), None):
            groups[owners[owner]].append(number)
    for path, numbers in groups.items():
        found = _matched([records[number] for number in numbers], list(read([path])), False)
        for number, record in zip(numbers, found, strict=True):
            records[number] = record
    return records


def _matched(records: list[Record], rows: list[Record], unnamed: bool) -> list[Record]:
    by_checksum = collections.defaultdict(list)
    for row in rows:
        for each in checksums_in(row.checksum):
            by_checksum[each, stem_of(row.name)].append(row)
            if unnamed and len(records) == 1:  # A lone file may have any name.
                by_checksum[each, stem_of(records[0].name)].append(row)

    def completed(record: Record) -> Record:
        found = by_checksum.get((checksum(record.points), stem_of(record.name)))
        if record.status or not found:
            return record
        row = found.pop(0) if len(found) > 1 else found[0]
        record = record._replace(
            status=row.status,
            confidence=row.confidence,
            mirrored=row.mirrored,
            checksum=row.checksum,
        )
        return record._replace(name=row.name) if unnamed else record

    return list(map(completed, records)) if rows else records
