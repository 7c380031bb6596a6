"""Landmarks from a folder of .pts or .asf files, or from one file, with their images' names."""

import collections
import logging
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from aamjax.checks import shape_fault
from aamjax.errors import InputError
from aamjax.io.asf import read_asf
from aamjax.io.images import SUFFIXES, image_size, list_images
from aamjax.io.landmark_csv import read_landmark_csv
from aamjax.io.pts import read_pts

_log = logging.getLogger("aamjax")
_FAILED = ("diverged", "flat", "outside")


class Landmarks(NamedTuple):
    """Shapes, (objects, points, 2) with NaN for missing points, and where their images are.

    A name is relative to ``folder``. That of a .pts file has no suffix, since it names no image.
    """

    names: list[str]
    shapes: np.ndarray
    folder: Path


def read_landmarks(path: str | Path) -> Landmarks:
    """Read a folder of landmark files, or one file. Empty rows and failed fits are left out."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of landmark files, or a CSV file.")
    folder = path if path.is_dir() else path.parent
    if path.is_file() and path.suffix.lower() not in (".pts", ".asf"):
        table = read_landmark_csv(path)
        rows = zip(table.names, table.shapes, table.places, table.status, strict=True)
        placed = [row for row in rows if not np.isnan(row[1]).all()]
        found = [row[:3] for row in placed if row[3] not in _FAILED]
        if failed := len(placed) - len(found):
            _log.warning(
                "%s: %d failed fits are left out. Clear a status to use its row.", path, failed
            )
    else:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        files = [f for f in files if f.suffix.lower() in (".pts", ".asf") and f.name[0] != "."]
        images = NameIndex(list_images(folder))
        found = [(*_read_one(file, images), str(file)) for file in files]
    if not found:
        raise InputError(
            f"{path} holds no landmarks. Give the folder that has the .pts or .asf files "
            "(subfolders are not read), or name a CSV file."
        )

    usual = collections.Counter(len(shape) for _, shape, _ in found).most_common(1)[0][0]
    for _, shape, place in found:
        if len(shape) != usual:
            raise InputError(
                f"{place} has {len(shape)} points, and the rest {usual}. Correct or remove it."
            )
        if fault := shape_fault(shape):
            raise InputError(f"{place}: {fault}. Correct or remove it.")
    shapes = np.stack([shape for _, shape, _ in found])
    shapes[np.isnan(shapes).any(-1)] = np.nan
    return Landmarks([name for name, _, _ in found], shapes, folder)


class NameIndex:
    """Finds the entries that name one image, though files may spell it differently.

    An exact match wins. Then letter case and accents' encoding are ignored, then the suffix, and
    then the folders, as long as that leaves only one image.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._entries: dict[tuple[int, str], list[int]] = collections.defaultdict(list)
        for index, name in enumerate(names):
            for key in enumerate(_spellings(name)):
                self._entries[key].append(index)

    def find(self, name: str) -> list[int]:
        """The indices of the entries for this image; none if it is not there."""
        for key in enumerate(_spellings(name)):
            found = self._entries.get(key, [])
            # Two files with folders of their own are different files, whatever they are called.
            found = [i for i in found if key[0] < 3 or "/" not in name or "/" not in self.names[i]]
            if len(different := sorted({self.names[index] for index in found})) > 1:
                raise InputError(f"{name} could mean {different[0]} or {different[1]}. Rename one.")
            if found:
                return found
        return []


def _spellings(name: str) -> tuple[str, ...]:
    folded = unicodedata.normalize("NFC", name).casefold().strip()
    stem, dot, suffix = folded.rpartition(".")
    stem = stem if dot + suffix in SUFFIXES else folded
    return name, folded, stem, PurePosixPath(stem).name


def _read_one(file: Path, images: NameIndex) -> tuple[str, np.ndarray]:
    if file.suffix.lower() == ".pts":
        return file.stem, read_pts(file)
    fractions, host = read_asf(file)
    if not (beside := images.find(file.stem) or images.find(host)):
        raise InputError(f"{file} holds fractions of its image's size. Put that image beside it.")
    name = images.names[beside[0]]
    # Fractions are measured from the picture's edge, which is half a pixel before the first centre.
    return name, fractions * image_size(file.parent / name) - 0.5
