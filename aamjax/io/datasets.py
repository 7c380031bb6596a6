"""Folders of images, with their boxes and landmarks paired up."""

import collections
import functools
import logging
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError
from aamjax.io.boxes import Boxes, find_boxes, read_boxes
from aamjax.io.images import SUFFIXES, list_images
from aamjax.io.landmarks import Landmarks, NameIndex, read_landmarks

_log = logging.getLogger("aamjax")
_EXPECTED = SUFFIXES | {".aam", ".asf", ".csv", ".md", ".pts", ".tps", ".txt"}


class Objects(NamedTuple):
    """For each object: its image's name and path, and its box, if the folder has boxes."""

    names: list[str]
    images: list[Path]
    boxes: np.ndarray | None


class Labelled(NamedTuple):
    """Images, as arrays or files, with their landmarks and, if there are any, their boxes."""

    images: Sequence
    shapes: np.ndarray
    boxes: np.ndarray | None = None


def read_objects(folder: str | Path, boxes: str | Path | None = None) -> Objects:
    """The objects in a folder: one for each box, or else one for each image.

    ``boxes`` defaults to the folder's boxes.csv. No landmark file is read.
    """
    folder = Path(folder)
    names = list_images(folder)
    if (found := folder_boxes(folder, boxes)) is None:
        if not names:
            raise InputError(f"{folder} holds no images. Give the folder that has the image files.")
        others = (p for p in sorted(folder.iterdir()) if p.suffix.lower() not in _EXPECTED)
        if passed := [p for p in others if p.name[0] != "."]:
            _log.warning(
                "%d folders or other files are not read, such as %s.", len(passed), passed[0]
            )
        return Objects(names, locate(folder, names), None)
    return named_objects(folder, found.names, "box")._replace(boxes=found.corners)


def named_objects(folder: Path, names: Sequence[str], source: str) -> Objects:
    """The objects that boxes or starting shapes name. Images that they leave out are reported."""
    present, images = list_images(folder), locate(folder, names)
    if not any(image.is_file() for image in images):
        raise InputError(
            f"No {source} names an image in {folder}: the first names {names[0]}. Names must be "
            "relative to that folder."
        )
    if unnamed := sorted({folder / name for name in present} - set(images)):
        _log.warning(
            "%d images have no %s and are left out, such as %s.", len(unnamed), source, unnamed[0]
        )
    return Objects(list(names), images, None)


def spelled_out(images: Sequence[Path], names: Sequence[str]) -> list[str]:
    """The names, each ending as its file does."""
    pairs = zip(names, images, strict=True)
    return [str(PurePosixPath(name).with_name(image.name)) for name, image in pairs]


def read_labelled(
    path: str | Path, boxes: str | Path | None = None, among: Objects | None = None
) -> Labelled:
    """Landmarks with the images that lie beside them, and their boxes.

    ``boxes`` defaults to the boxes.csv beside them. An image that is not found there is looked
    for ``among`` other objects.
    """
    landmarks = read_landmarks(path)
    images = locate(landmarks.folder, landmarks.names)
    others = NameIndex(among.names if among else [])
    for index, name in enumerate(landmarks.names):
        if not images[index].is_file():
            if not (among and (same := others.find(name))):
                raise InputError(
                    f"{path}: the image of {name} is not in {landmarks.folder}. Add it. "
                    "Several objects in one image need a CSV file."
                )
            images[index] = among.images[same[0]]

    found = folder_boxes(landmarks.folder, boxes)
    if found is None:
        return Labelled(images, landmarks.shapes)
    corners = boxes_of(landmarks._replace(names=spelled_out(images, landmarks.names)), found)
    if np.isnan(corners).all():
        raise InputError(f"No box lies around any shape of {path}. Check the boxes' image names.")
    return Labelled(images, landmarks.shapes, corners)


def folder_boxes(folder: Path, path: str | Path | None = None) -> Boxes | None:
    """The boxes in ``path``, or else in the folder's boxes.csv. The path "none" means none."""
    if str(path) == "none":
        return None
    path = path or find_boxes(folder)
    return None if path is None else read_boxes(path)


def boxes_of(landmarks: Landmarks, boxes: Boxes) -> np.ndarray:
    """Each shape's box, or NaN where it has none."""
    chosen = pair_with_boxes(landmarks.names, landmarks.shapes, boxes.names, boxes.corners)
    if boxless := np.count_nonzero(chosen < 0):
        example = landmarks.folder / landmarks.names[chosen.argmin()]
        _log.warning("%d shapes have no box around them, such as that of %s.", boxless, example)
    return np.where(chosen[:, None] >= 0, boxes.corners[chosen], np.nan)


def locate(folder: Path, names: Sequence[str]) -> list[Path]:
    """Each name's file in a folder. Equal names share one `Path`, so it is decoded once."""

    @functools.cache
    def listing(parent: Path) -> NameIndex:
        return NameIndex(list_images(parent) if parent.is_dir() else [])

    def path(name: str) -> Path:
        given = folder / name
        present = listing(given.parent)
        found = present.find(given.name)
        return given.with_name(present.names[found[0]]) if found else given

    paths = {name: path(name) for name in dict.fromkeys(names)}
    return [paths[name] for name in names]


def pair_with_boxes(
    names: Sequence[str], shapes: np.ndarray, box_names: Sequence[str], boxes: np.ndarray
) -> np.ndarray:
    """`pair`, but a box that is not around its shape belongs to another object."""
    corners = boxes.reshape(-1, 2, 2)
    chosen = pair(names, shapes, box_names, corners)
    distance = abs(np.nanmean(shapes, 1) - corners[chosen].mean(1))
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
