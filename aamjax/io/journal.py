"""Fits as they come: a growing CSV beside the output, from which an interrupted run continues."""

import contextlib
import csv
import glob
import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from aamjax.io.files import disk_space_for, is_device, open_text
from aamjax.io.formats import landmark_csv
from aamjax.io.records import Record, as_errors
from aamjax.io.tables import write_rows

_log = logging.getLogger("aamjax")


class Journal:
    """The rows of the job that ``key`` identifies. Iterating reads them back, one at a time."""

    def __init__(self, out: Path, key: str, points: int) -> None:
        out = Path(tempfile.gettempdir(), out.name) if is_device(out) else out.resolve()
        self.path = out.with_name(f"{out.name}.{key}.partial.csv")
        self._layout = landmark_csv.Layout((points, 2), ("status", "mirrored", "errors"))
        self._pattern = f"{glob.escape(out.name)}.{'[0-9a-f]' * len(key)}.partial.csv"

    def __iter__(self) -> Iterator[Record]:
        points = self._layout.shape[0]
        with open_text(self.path, "r") as file:
            next(rows := csv.reader(file))
            for name, status, confidence, *cells, _ in rows:
                values, (mirrored, *errors) = cells[: 2 * points], cells[2 * points :]
                yield Record(
                    name,
                    np.array([x or "nan" for x in values], float).reshape(points, 2),
                    status=status,
                    confidence=float(confidence),
                    mirrored=mirrored == "1",
                    errors=as_errors([x or "nan" for x in errors]),
                )

    def recognitions(self) -> list[float]:
        """Each row's, from which a track goes on."""
        with open_text(self.path, "r") as file:
            return [float(row["recognition"]) for row in csv.DictReader(file)]

    def resume(self, multiple: int = 1) -> int:
        """Cut the file back to a multiple of so many whole rows, and count them."""
        count = 0
        if self.path.is_file():
            with self.path.open("rb+") as file:
                ends = [0]
                for line in file:
                    ends += [ends[-1] + len(line)] * line.endswith(b"\n")
                count = max(len(ends) - 2, 0) // multiple * multiple
                file.truncate(ends[count + 1] if count else 0)
            with contextlib.suppress(ValueError, IndexError, csv.Error):
                if count and sum(1 for _ in self) == count:
                    _log.info("Continuing from %s, after %d objects.", self.path, count)
                    return count
        return 0

    def append(self, records: Iterable[Record], recognitions: np.ndarray, fresh: bool) -> None:
        """Add rows, to a file that is begun anew if ``fresh``."""
        if fresh:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._write("w", [[*landmark_csv.header(self._layout), "recognition"]])
        pairs = zip(records, recognitions.tolist(), strict=True)
        self._write("a", ([*landmark_csv.cells(x, self._layout), f"{y:.6f}"] for x, y in pairs))

    def remove(self) -> None:
        """Delete the file, and those that other jobs left for the same output."""
        for path in self.path.parent.glob(self._pattern):
            path.unlink()

    def _write(self, mode: str, rows: Iterable[list[str]]) -> None:
        with disk_space_for(self.path), open_text(self.path, mode) as file:
            write_rows(file, rows)
