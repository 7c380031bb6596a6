"""What aamjax last wrote to an output, kept in a hidden file beside it."""

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aamjax.io import sidecar
from aamjax.io.files import aside, atomic_text, list_files, relative_name, suffix_of
from aamjax.io.provenance import checksum, checksums_in
from aamjax.io.records import Record
from aamjax.io.suffixes import ANNOTATIONS


class Receipt(NamedTuple):
    """An output that aamjax never wrote has an empty one.

    Attributes:
        files: The digests that each file may have. There are two while it is being replaced.
        facts: For each image, checksums of all that the output said of it. A large one has none.
        labels: Whether it has anything that was copied from a person's file.
        source: That file.
        images: The folder of its images.
        source_state: The `state_of` that file.
        witnesses: Some of its records' checksums.
    """

    files: dict[str, list[str]] = {}  # noqa: RUF012
    facts: dict[str, list[int]] = {}  # noqa: RUF012
    labels: bool = False
    source: Path | None = None
    images: Path | None = None
    source_state: str = ""
    witnesses: tuple[str, ...] = ()

    @classmethod
    def of(cls, output: Path) -> "Receipt":
        """The output's own."""
        output = output.resolve()
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
            saved = json.loads(aside(output, "aamjax").read_bytes())
            places = (x and Path(os.path.normpath(output.parent / x)) for x in saved["places"])
            source, images = places
            return cls(
                dict(saved["files"]),
                dict(saved["facts"]),
                saved["labels"],
                source,
                images,
                *saved["states"],
            )
        return cls()

    def save(self, output: Path) -> None:
        """Paths are relative, so that a project's folder can be moved."""
        places = [
            x and relative_name(x.resolve(), output.parent) for x in (self.source, self.images)
        ]
        saved = {"files": self.files, "facts": self.facts, "labels": self.labels, "places": places}
        saved["states"] = [self.source_state, self.witnesses]
        with atomic_text(aside(output, "aamjax")) as file:
            file.write(json.dumps(saved, separators=(",", ":")))

    def speaks_of(self, records: Sequence[Record]) -> bool:
        """Whether any of them comes from the output as it was written."""
        known = set(self.witnesses)
        return any(known & {checksum(x.points), *checksums_in(x.checksum)} for x in records)


def state_of(source: Path | None, output: Path) -> str:
    """What changes when a file does, or any annotation in a folder but the output's own."""
    if source is None or not source.exists():
        return ""
    names = (
        [x for x in list_files(source) if suffix_of(x) in ANNOTATIONS] if source.is_dir() else [""]
    )
    own = output, sidecar.path_of(output)
    files = (source / x for x in names if not (x and any(map((source / x).is_relative_to, own))))
    stats = [(x.stat().st_size, x.stat().st_mtime_ns) for x in files if x.exists()]
    return hashlib.sha1(repr(stats).encode()).hexdigest()


def digest(path: Path) -> str:
    """Of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
