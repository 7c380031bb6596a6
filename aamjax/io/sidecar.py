"""NAME.status.csv: the statuses and confidences of fits whose format has no room for them.

It also holds a checksum of the landmarks as they were written. Once someone has edited those, they
are that person's labels: the statuses no longer apply, and no command replaces the file.
"""

import collections
import zlib
from collections.abc import Iterable
from pathlib import Path

from aamjax.io.files import atomic_text, list_files
from aamjax.io.names import NameIndex
from aamjax.io.records import Record
from aamjax.io.tables import Row, as_text, read_table, write_rows

_COLUMNS = ("image", "status", "confidence", "mirrored", "checksum")


def path_of(landmarks: Path) -> Path:
    """The sidecar of a file or folder."""
    return Path(f"{landmarks.resolve()}.status.csv")


def write(landmarks: Path, records: Iterable[Record]) -> None:
    """Write the sidecar, after the landmarks."""
    checksum = _checksum(landmarks)
    rows = (
        [as_text(x.name), as_text(x.status), f"{x.confidence:.3f}", f"{x.mirrored:d}", checksum]
        for x in records
    )
    with atomic_text(path_of(landmarks)) as file:
        write_rows(file, [_COLUMNS])
        write_rows(file, rows)


def current_rows(landmarks: Path) -> list[Row]:
    """The sidecar's rows; none if there is none, or the landmarks have changed since."""
    if not path_of(landmarks).is_file():
        return []
    expected = ", ".join(_COLUMNS)
    rows = list(read_table(path_of(landmarks), set(_COLUMNS).issubset, expected)[1])
    return rows if rows and rows[0].cells["checksum"] == _checksum(landmarks) else []


def with_statuses(landmarks: Path, records: list[Record]) -> list[Record]:
    """The records that were read from ``landmarks``, with what its sidecar says of them."""
    if not (rows := current_rows(landmarks)):
        return records
    index = NameIndex([row.image() for row in rows])
    seen: collections.Counter[str] = collections.Counter()

    def completed(record: Record) -> Record:
        same = [0] if len(rows) == 1 else index.find(record.name)[seen[record.name] :]
        seen[record.name] += 1
        if not same:
            return record
        row = rows[same[0]]
        return record._replace(
            name=row.image(),
            status=row.cells["status"],
            confidence=row.number("confidence"),
            mirrored=row.cells["mirrored"] == "1",
        )

    return list(map(completed, records))


def _checksum(landmarks: Path) -> str:
    names = list_files(landmarks, (".pts", ".ljson", ".asf")) if landmarks.is_dir() else [""]
    value = 0
    for name in names:
        with (landmarks / name).open("rb") as file:
            while block := file.read(2**20):
                value = zlib.crc32(block, value)
    return f"crc{value:08x}"
