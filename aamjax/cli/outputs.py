"""Checks on output files, made before any work so that none is lost."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from aamjax.errors import InputError
from aamjax.io.images import SUFFIXES
from aamjax.io.landmark_csv import read_landmark_csv

_KNOWN = SUFFIXES | {".aam", ".asf", ".csv", ".json", ".ljson", ".npz", ".pts", ".tps", ".xml"}


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other.

    Each is given under the suffix of what it will hold, and must not look like something else.
    """
    taken = [path.resolve() for path in inputs if path]
    for suffix, path in outputs.items():
        if path is None:
            continue
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a file's name.")
        same = (other == path.resolve() or _same_file(other, path) for other in taken)
        if any(same) or path.name.lower() == "boxes.csv":
            raise InputError(f"{path} names an input or another output. Choose a new name.")
        if path.suffix.lower() in _KNOWN - {suffix}:
            raise InputError(f"{path} would be written as {suffix}. Give it that suffix.")
        if path.is_file() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only. Choose a new name.")
        if path.is_file() or not path.exists():
            check_folder(path.resolve().parent)
        taken.append(path.resolve())


def check_no_labels(path: Path | None, rewritten: bool = False) -> None:
    """Refuse to write fits over someone's own landmarks, unless labelled rows will be rewritten."""
    try:
        status = set(read_landmark_csv(path).status) if path and path.is_file() else set()
    except InputError:
        return
    if "" in status or ("labelled" in status and not rewritten):
        raise InputError(
            f"{path} holds labels, which would be lost. Choose a new name, or delete it."
        )


def check_folder(folder: Path) -> None:
    """Refuse a folder that files cannot be made in."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"Files cannot be written in {existing}. Choose another place.")


def _same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)
