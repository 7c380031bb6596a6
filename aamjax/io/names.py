"""Matching the names that different files give to one image, and the objects in it."""

import collections
import functools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aamjax.errors import InputError
from aamjax.io.images import SUFFIXES, list_images


class NameIndex:
    """Finds the entries that name one image, though files may spell it differently.

    An exact match wins. Then letter case and accents' encoding are ignored, then the suffix, and
    then the folders that only one of the two names has, as long as that leaves only one image.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._levels: dict[int, dict[str, list[int]]] = {}

    def find(self, name: str) -> list[int]:
        """The indices of the entries for this image; none if it is not there."""
        for level in range(5):
            found = self._level(level).get(_spelling(name, level), [])
            if level >= 3:
                found = [index for index in found if _same_ending(name, self.names[index])]
            if len(different := sorted({self.names[index] for index in found})) > 1:
                raise InputError(f"{name} could mean {different[0]} or {different[1]}. Rename one.")
            if found:
                return found
        return []

    def _level(self, level: int) -> dict[str, list[int]]:
        if level not in self._levels:
            entries = self._levels[level] = collections.defaultdict(list)
            for index, name in enumerate(self.names):
                entries[_spelling(name, level)].append(index)
        return self._levels[level]


def without_suffix(name: str) -> str:
    """An image's name without its suffix. Any other name stays as it is."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


class ImageFolder:
    """A folder's images, listed once, and found by any of their names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._claims: dict[str, str] = {}
        self._listings: dict[str, NameIndex] = {}

    @functools.cached_property
    def index(self) -> NameIndex:
        """Its images, with those of its subfolders."""
        return NameIndex(list_images(self.path))

    def find(self, name: str, anywhere: bool = True) -> str | None:
        """The name of the file that is meant, relative to the folder.

        If it is not where the name says, it may be ``anywhere`` that ends in the same way.
        """
        parent, _, file = name.rpartition("/")
        if os.path.isfile(self.path / name):
            found = name
        elif beside := self._within(parent).find(file):
            found = name.removesuffix(file) + self._within(parent).names[beside[0]]
        elif not (anywhere and name and (entries := self.index.find(name))):
            return None
        else:
            found = self.index.names[entries[0]]
            # A subfolder that is here, but lacks the image, does not mean its namesake above.
            if parent and ".." not in parent and self._within(parent).names:
                return None
        rival = self._claims.setdefault(found, name)
        if rival != name and not _same_ending(rival, name):
            raise InputError(f"{found} could be {rival} or {name}. Keep the images' folders.")
        return found

    def locate(self, names: Sequence[str]) -> list[Path]:
        """Each name's file, or where it would be. Equal names share a `Path`, decoded once."""
        paths = {name: self.path / (self.find(name) or name) for name in dict.fromkeys(names)}
        return [paths[name] for name in names]

    def _within(self, parent: str) -> NameIndex:
        if parent not in self._listings:
            names = os.listdir(self.path / parent) if os.path.isdir(self.path / parent) else []
            images = sorted(x for x in names if x[0] != "." and without_suffix(x) != x)
            self._listings[parent] = NameIndex(images)
        return self._listings[parent]


def find_image(folders: Sequence[ImageFolder], name: str) -> tuple[Path, str] | None:
    """The first folder that has an image where its name says, and its name there.

    Failing that, the last folder that has it anywhere: the one that a user named comes last.
    """
    for anywhere, ordered in ((False, folders), (True, folders[::-1])):
        for folder in ordered:
            if found := folder.find(name, anywhere):
                return folder.path, found
    return None


def pair_with_boxes(
    names: Sequence[str], shapes: np.ndarray, box_names: Sequence[str], boxes: np.ndarray
) -> np.ndarray:
    """`pair`, but a box that is not around its shape belongs to another object."""
    corners = boxes.reshape(-1, 2, 2)
    chosen = pair(names, shapes, box_names, corners)
    distance = abs(_centres(shapes) - corners[chosen].mean(1))
    return np.where((distance <= 0.75 * np.ptp(corners[chosen], axis=1)).all(1), chosen, -1)


def pair(
    names: Sequence[str], points: np.ndarray, other_names: Sequence[str], other_points: np.ndarray
) -> np.ndarray:
    """For each object, the index of the same object among the others, or -1.

    Objects are (points, 2) in a named image. Within an image, the nearest are paired one to one.
    """
    index, chosen = NameIndex(other_names), np.full(len(names), -1)
    claims: dict[int, str] = {}
    by_image = collections.defaultdict(list)
    for number, name in enumerate(names):
        by_image[name].append(number)
    for name, ours in by_image.items():
        theirs = index.find(name)
        if theirs and (rival := claims.setdefault(theirs[0], name)) != name:
            raise InputError(
                f"{other_names[theirs[0]]} could mean {rival} or {name}. Use the same names, with "
                "their folders, in both files."
            )
        if len(ours) == len(theirs) == 1:
            chosen[ours] = theirs
        elif theirs:
            from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

            first, second = (_centres(x) for x in (points[ours], other_points[theirs]))
            rows, columns = linear_sum_assignment(np.linalg.norm(first[:, None] - second, axis=-1))
            chosen[np.array(ours)[rows]] = np.array(theirs)[columns]
    return chosen


def _centres(points: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(points).mean(1).filled(1e9)


def _spelling(name: str, level: int) -> str:
    name = unicodedata.normalize("NFC", name).casefold().strip() if level > 0 else name
    name = without_suffix(name) if level in (2, 4) else name
    return name.rpartition("/")[2] if level > 2 else name


def _same_ending(first: str, second: str) -> bool:
    shorter, longer = sorted((f"/{_spelling(name, 2)}" for name in (first, second)), key=len)
    return longer.endswith(shorter)
