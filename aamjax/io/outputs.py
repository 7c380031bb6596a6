"""Checks on output files, made before any work so that none is lost."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from aamjax.errors import InputError
from aamjax.io import annotations
from aamjax.io.annotations import FORMATS, ONE_SHAPE, format_of, read_annotations
from aamjax.io.files import list_files
from aamjax.io.formats import deeplabcut, landmark_csv
from aamjax.io.images import SUFFIXES
from aamjax.io.names import NameIndex
from aamjax.io.records import FITTED, Record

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
        if any(_overlap(path.resolve(), other, suffix) for other in self._taken):
            raise InputError(f"{path} names an input or another output. Choose a new name.")
        if path.suffix.lower() in _KNOWN - {suffix}:
            raise InputError(f"{path} would be written as {suffix}. Give it that suffix.")
        if path.is_file() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only. Choose a new name.")
        if path.is_file() or path.is_dir() or not path.exists():
            check_folder(path if path.is_dir() else path.resolve().parent)
        self._taken.append(path.resolve())

    def annotations(
        self, path: Path | None, format: str | None, again: Sequence[Record] = ()
    ) -> None:
        """Landmarks or boxes. They replace only fits, and labels that will be written ``again``."""
        if path is None:
            return
        self.file(path, FORMATS[format_of(path, format)].suffix)
        if not self._overwrite and _holds_labels(path, again):
            raise InputError(
                f"{path} holds labels or boxes, which would be lost. Choose a new name, or give "
                "--overwrite."
            )

    def fits(self, path: Path | None, format: str | None, again: Sequence[Record] = ()) -> None:
        """`annotations` that must not later be taken for the folder's boxes."""
        if path and path.name.lower() == "boxes.csv":
            raise InputError(f"{path} names an input or another output. Choose a new name.")
        self.annotations(path, format, again)


def check_folder(folder: Path) -> None:
    """Refuse a folder that files cannot be made in."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"Files cannot be written in {existing}. Choose another place.")


def _holds_labels(path: Path, again: Sequence[Record]) -> bool:
    """Whatever is not known to be a fit, or a copy of these labels, counts as someone's work."""
    if not (
        list_files(path, ONE_SHAPE) if path.is_dir() else path.is_file() and path.stat().st_size
    ):
        return False
    index = NameIndex([record.name for record in again])

    def copied(record: Record) -> bool:
        """To a rounding, and wherever y starts and whichever way it runs."""
        outlines = [
            abs(x.points - np.nanmean(x.points, 0))
            for x in (record, *(again[row] for row in index.find(record.name)))
        ]
        same = (x for x in outlines[1:] if x.shape == outlines[0].shape)
        rounding = 1.0 if path.suffix.lower() == ".xml" else 1e-6
        return any(np.allclose(x, outlines[0], 0, rounding, equal_nan=True) for x in same)

    try:
        ours = path.is_file() and format_of(path) == "csv" and not deeplabcut.find(path)
        records = landmark_csv.read(path, y_up=False) if ours else read_annotations(path).records
        return not all(
            x.status in FITTED or (x.status == "labelled" and x.placed and copied(x))
            for x in records
        )
    except InputError:
        return True


def _overlap(path: Path, other: Path, suffix: str) -> bool:
    """The same file; or, for formats with a file for each shape, one within the other's folder."""
    if not (path.exists() and other.exists()):
        return path == other
    holds = other.is_relative_to(path) and other.suffix.lower() == suffix
    return path.samefile(other) or (suffix in ONE_SHAPE and (holds or path.is_relative_to(other)))
