"""NAME.status.csv: the statuses and confidences of fits whose format has no room for them.

Each row has a checksum of its landmarks as they were written. Once someone has edited those, they
are that person's labels: the status no longer applies, and no command replaces them unasked.
"""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from aamjax.errors import Mistakes
from aamjax.io.files import atomic_text
from aamjax.io.names import without_suffix
from aamjax.io.records import Record
from aamjax.io.tables import Row, as_text, read_table, write_rows

_COLUMNS = ("image", "status", "confidence", "mirrored", "checksum")


def path_of(landmarks: Path) -> Path:
    """The sidecar of a file or folder."""
    return Path(f"{landmarks.resolve()}.status.csv")


def write(landmarks: Path, records: Iterable[Record], written: Iterable[Record]) -> None:
    """Write the sidecar of ``records``, whose points will read back as those of ``written``."""
    rows = (
        [as_text(x.name), as_text(x.status), f"{x.confidence:.3f}", f"{x.mirrored:d}", _checksum(y)]
        for x, y in zip(records, written, strict=True)
    )
    with atomic_text(path_of(landmarks)) as file:
        write_rows(file, [_COLUMNS])
        write_rows(file, rows)


def with_statuses(landmarks: Path, records: list[Record]) -> list[Record]:
    """The records that were read from ``landmarks``, with what its sidecar says of the unedited."""
    if not path_of(landmarks).is_file():
        return records
    known: dict[str, list[Row]] = {}
    expected = ", ".join(_COLUMNS)
    for row in read_table(path_of(landmarks), set(_COLUMNS).issubset, expected, Mistakes())[1]:
        known.setdefault(row.cells["checksum"], []).append(row)

    def completed(record: Record) -> Record:
        rows = known.get(_checksum(record), [])
        stem = without_suffix(record.name) if len(records) > 1 else ""  # A lone .pts has any name.
        if not (row := next((x for x in rows if without_suffix(x.image()).endswith(stem)), None)):
            return record
        rows.remove(row)
        return record._replace(
            name=row.image(),
            status=row.cells["status"],
            confidence=row.number("confidence"),
            mirrored=row.cells["mirrored"] == "1",
        )

    return list(map(completed, records))


def _checksum(record: Record) -> str:
    # A fit is a whole number of thousandths, whatever arithmetic its format has put it through.
    present = record.points[~np.isnan(record.points).any(1)]
    return f"crc{zlib.crc32(np.rint(1000 * present + 0.01).astype('<i8').tobytes()):08x}"
