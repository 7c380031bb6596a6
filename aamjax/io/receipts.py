"""What aamjax last wrote to an output, kept in a hidden file beside it."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from aamjax.io.files import aside, atomic_text, relative_name


class Receipt(NamedTuple):
    """An output that aamjax never wrote has an empty one.

    Attributes:
        files: The digests that each file may have. There are two while it is being replaced.
        facts: For each image, checksums of all that the output said of it. A large one has none.
        labels: Whether it has anything that was copied from a person's file.
        source: That file.
        images: The folder of its images.
    """

    files: dict[str, list[str]] = {}  # noqa: RUF012
    facts: dict[str, list[int]] = {}  # noqa: RUF012
    labels: bool = False
    source: Path | None = None
    images: Path | None = None

    @classmethod
    def of(cls, output: Path) -> "Receipt":
        """The output's own."""
        output = output.resolve()
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
            saved = json.loads(aside(output, "aamjax").read_bytes())
            places = (x and Path(os.path.normpath(output.parent / x)) for x in saved["places"])
            return cls(dict(saved["files"]), dict(saved["facts"]), saved["labels"], *places)
        return cls()

    def save(self, output: Path) -> None:
        """Paths are relative, so that a project's folder can be moved."""
        places = [
            x and relative_name(x.resolve(), output.parent) for x in (self.source, self.images)
        ]
        saved = {"files": self.files, "facts": self.facts, "labels": self.labels, "places": places}
        with atomic_text(aside(output, "aamjax")) as file:
            file.write(json.dumps(saved, separators=(",", ":")))


def digest(path: Path) -> str:
    """Of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
