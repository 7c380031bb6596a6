"""Checks on output files, made before any work so that none is lost."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from aamjax.errors import InputError
from aamjax.io import annotations, sidecar
from aamjax.io.annotations import FORMATS, ONE_SHAPE, format_of
from aamjax.io.files import list_files
from aamjax.io.formats import deeplabcut, landmark_csv
from aamjax.io.images import SUFFIXES

_KNOWN = SUFFIXES | annotations.SUFFIXES | {".aam", ".html", ".npz"}


class Outputs:
    """A command's outputs, which may replace neither its inputs nor each other."""

    def __init__(self, inputs: Iterable[Path | None], overwrite: bool = False) -> None:
        self._taken = [path.resolve() for path in inputs if path]
        self._overwrite = overwrite

    def file(self, path: Path | None, suffix: str) -> None:
        """A file that will hold what this suffix means, and must not look like something else."""
        if path is None:
            return
        if path.is_dir() and suffix not in ONE_SHAPE:
            raise InputError(f"{path} is a folder. Give a file's name.")
        for other in self._taken:
            same = other == path.resolve() or (other.exists() and _same_file(other, path))
            within = path.exists() and path.resolve().is_relative_to(other) and suffix in ONE_SHAPE
            if (
                same
                or within
                or (
                    path.is_dir()
                    and other.is_relative_to(path.resolve())
                    and other.suffix.lower() == suffix
                )
            ):
                raise InputError(f"{path} names an input or another output. Choose a new name.")
        if path.suffix.lower() in _KNOWN - {suffix}:
            raise InputError(f"{path} would be written as {suffix}. Give it that suffix.")
        if path.is_file() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only. Choose a new name.")
        if path.is_file() or path.is_dir() or not path.exists():
            check_folder(path if path.is_dir() else path.resolve().parent)
        self._taken.append(path.resolve())

    def annotations(self, path: Path | None, format: str | None, fresh: bool = False) -> None:
        """Landmarks or boxes. They replace only fits that nobody has edited since.

        With ``fresh``, rows of status ``labelled`` may go too, since they will be written again.
        """
        if path is None:
            return
        self.file(path, FORMATS[format_of(path, format)].suffix)
        precious = {""} if fresh else {"", "labelled"}
        if not self._overwrite and not precious.isdisjoint(_statuses(path)):
            raise InputError(
                f"{path} holds labels or boxes, which would be lost. Choose a new name, or give "
                "--overwrite."
            )

    def fits(self, path: Path | None, format: str | None, fresh: bool = False) -> None:
        """`annotations` that must not later be taken for the folder's boxes."""
        if path and path.name.lower() == "boxes.csv":
            raise InputError(f"{path} names an input or another output. Choose a new name.")
        self.annotations(path, format, fresh)


def check_folder(folder: Path) -> None:
    """Refuse a folder that files cannot be made in."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"Files cannot be written in {existing}. Choose another place.")


def _statuses(path: Path) -> Iterator[str]:
    """Those of what a file or folder holds now. Whatever is not known to be a fit has none."""
    if not (
        list_files(path, ONE_SHAPE) if path.is_dir() else path.is_file() and path.stat().st_size
    ):
        return
    try:
        if rows := sidecar.current_rows(path):
            yield from (row.cells["status"] for row in rows)
        elif path.is_dir() or format_of(path) != "csv" or deeplabcut.find(path):
            yield ""
        else:
            yield from (record.status for record in landmark_csv.read(path, y_up=False))
    except InputError:
        yield ""


def _same_file(first: Path, second: Path) -> bool:
    return second.exists() and first.samefile(second)
