"""Folders of images, with their boxes and landmarks paired up."""

import collections
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError
from aamjax.io.boxes import Boxes, find_boxes, read_boxes
from aamjax.io.images import list_images
from aamjax.io.landmarks import Landmarks, NameIndex, read_landmarks

_log = logging.getLogger("aamjax")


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
        return Objects(names, locate(folder, names), None)
    images = locate(folder, found.names)
    if not any(image.is_file() for image in images):
        raise InputError(
            f"None of the boxes' images, such as {found.names[0]}, is in {folder}. "
            "Their names must be relative to that folder."
        )
    if boxless := sorted({folder / name for name in names} - set(images)):
        _log.warning(
            "%d images have no box and are left out, such as %s.", len(boxless), boxless[0]
        )
    return Objects(found.names, images, found.corners)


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
                    f"{path}: the image of {name} is not in {landmarks.folder}. Add it."
                )
            images[index] = among.images[same[0]]

    found = folder_boxes(landmarks.folder, boxes)
    if found is None:
        return Labelled(images, landmarks.shapes)
    return Labelled(images, landmarks.shapes, boxes_of(landmarks, found))


def folder_boxes(folder: Path, path: str | Path | None = None) -> Boxes | None:
    """The boxes in ``path``, or else in the folder's boxes.csv. The path "none" means none."""
    if str(path) == "none":
        return None
    path = path or find_boxes(folder)
    return None if path is None else read_boxes(path)


def boxes_of(landmarks: Landmarks, boxes: Boxes) -> np.ndarray:
    """Each shape's box, or NaN where it has none."""
    centres = boxes.corners.reshape(-1, 2, 2)
    chosen = pair(landmarks.names, landmarks.shapes, boxes.names, centres)
    if (chosen < 0).all():
        raise InputError(
            f"No box names the image of any landmarks in {landmarks.folder}, such as "
            f"{landmarks.names[0]}. Correct the names in the boxes' file."
        )
    return np.where(chosen[:, None] >= 0, boxes.corners[chosen], np.nan)


def locate(folder: Path, names: Sequence[str]) -> list[Path]:
    """Each name's file in a folder. Equal names share one `Path`, so it is decoded once."""
    present = NameIndex(list_images(folder))

    def path(name: str) -> Path:
        found = [] if "/" in name else present.find(name)
        return folder / (present.names[found[0]] if found else name)

    paths = {name: path(name) for name in dict.fromkeys(names)}
    return [paths[name] for name in names]


def pair(
    names: Sequence[str], points: np.ndarray, other_names: Sequence[str], other_points: np.ndarray
) -> np.ndarray:
    """For each object, the index of the same object among the others, or -1.

    Objects are (points, 2) in a named image. Within an image, the nearest are paired one to one.
    """
    index, chosen = NameIndex(other_names), np.full(len(names), -1)
    by_image = collections.defaultdict(list)
    for number, name in enumerate(names):
        by_image[name].append(number)
    for name, ours in by_image.items():
        theirs = index.find(name)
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
