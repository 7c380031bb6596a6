"""Checks on output files, made before any work so that none is lost."""

import os
from collections.abc import Iterable
from pathlib import Path

from aamjax.errors import InputError
from aamjax.io.images import SUFFIXES

_NOT_OURS = SUFFIXES | {".asf", ".json", ".ljson", ".pts", ".tps", ".xml"}


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a file's name.")
        same = (other == path.resolve() or _same_file(other, path) for other in taken)
        if any(same) or path.name.lower() == "boxes.csv":
            raise InputError(f"{path} names an input or another output. Choose a new name.")
        if path.suffix.lower() in _NOT_OURS:
            raise InputError(f"Landmarks are written as .csv and models as .aam. Rename {path}.")
        if path.is_file() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only. Choose a new name.")
        if path.is_file() or not path.exists():
            check_folder(path.resolve().parent)
        taken.append(path.resolve())


def check_folder(folder: Path) -> None:
    """Refuse a folder that files cannot be made in."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"Files cannot be written in {existing}. Choose another place.")


def _same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)
