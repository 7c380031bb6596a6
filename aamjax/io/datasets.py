"""Folders of images, with their boxes and landmarks paired up."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io import annotations
from aamjax.io.annotations import Annotations
from aamjax.io.boxes import Boxes, find_boxes, read_boxes
from aamjax.io.images import SUFFIXES, image_size
from aamjax.io.landmarks import counted, read_shapes, stacked
from aamjax.io.names import ImageFolder, NameIndex, find_image, pair_with_boxes
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")
_EXPECTED = SUFFIXES | annotations.SUFFIXES | {".aam", ".checkpoint", ".html", ".md", ".txt"}


class Objects(NamedTuple):
    """For each object: its image's name and path, and its box, if the folder has boxes."""

    names: list[str]
    images: list[Path]
    boxes: np.ndarray | None

    def chosen(self, rows: Sequence[int]) -> "Objects":
        """These of the objects, in this order."""
        boxes = None if self.boxes is None else self.boxes[list(rows)]
        return Objects([self.names[x] for x in rows], [self.images[x] for x in rows], boxes)


class Labelled(NamedTuple):
    """Images, as arrays or files, with their landmarks and, if there are any, their boxes."""

    images: Sequence
    shapes: np.ndarray
    boxes: np.ndarray | None = None


def read_objects(
    folder: str | Path, boxes: str | Path | None = None, quiet: bool = False
) -> Objects:
    """The objects in a folder and its subfolders: one for each box, or else one for each image.

    ``boxes`` defaults to the folder's boxes.csv. No landmark file is read. Images without a box
    are logged, unless ``quiet``.
    """
    present = ImageFolder(Path(folder))
    names, folder = list(present.index.names), present.path
    if found := folder_boxes(folder, boxes):
        return named_objects(present, found.names, "box", quiet)._replace(boxes=found.corners)
    if not names:
        raise InputError(f"{folder} holds no images. Give the folder that has the image files.")
    others = (p for p in folder.iterdir() if p.suffix.lower() not in _EXPECTED)
    if passed := [p for p in others if p.name[0] != "." and p.is_file()]:
        _log.warning(
            "%d files are not images, and are not read: %s is one.", len(passed), passed[0]
        )
    return Objects(names, [folder / name for name in names], None)


def named_objects(folder: ImageFolder, names: Sequence[str], source: str, quiet: bool) -> Objects:
    """The objects that boxes or starting shapes name. Images that they leave out are reported."""
    present, found = folder.index.names, {name: folder.find(name) for name in names}
    if not any(found.values()):
        raise InputError(
            f"No {source} names an image in {folder.path}: the first names {names[0]}. Names must "
            "be relative to that folder."
        )
    if not quiet and (unnamed := set(present).difference(found.values())):
        example = folder.path / min(unnamed)
        _log.warning(
            "%d images have no %s and are left out, such as %s.", len(unnamed), source, example
        )
    paths = {name: folder.path / (actual or name) for name, actual in found.items()}
    return Objects([found[name] or name for name in names], [paths[name] for name in names], None)


def read_labelled(
    path: str | Path,
    boxes: str | Path | None = None,
    images: str | Path | None = None,
    y_up: bool | None = None,
) -> Labelled:
    """Landmarks with their images, which lie beside them or else in ``images``, and their boxes.

    ``boxes`` defaults to the boxes.csv beside them, and then to those inside the file.
    """
    return labelled_from(read_shapes(path, images, y_up), boxes, images)


def labelled_from(
    shapes: Annotations, boxes: str | Path | None, images: str | Path | None
) -> Labelled:
    """`read_labelled`, once the shapes have been read."""
    folders = [ImageFolder(Path(each)) for each in (shapes.folder, images) if each]
    records, paths, mistakes = [], {}, Mistakes()
    for record in shapes.records:
        if image := find_image(folders, record.name):
            records.append(record._replace(name=image[1]))
            paths[image[1]] = Path(*image)
        else:
            mistakes.add(
                f"{record.where}: the image of {record.name or 'this shape'} is not in "
                f"{folders[-1].path}. Add it, or give its folder with --images."
            )
    mistakes.check(most=3)
    records = counted(records, False, shapes.folder, images)
    files = [paths[record.name] for record in records]
    found = folder_boxes(shapes.folder, boxes)
    if found is None and (boxes or all(map(_whole_image, records, files))):
        return Labelled(files, stacked(records))
    corners = boxes_of(records, found)
    if np.isnan(corners).all():
        raise InputError(
            f"No box lies around any shape in {shapes.folder}. Check the boxes' image names."
        )
    return Labelled(files, stacked(records), corners)


def read_examples(shapes: Annotations, boxed: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Example shapes, in 2D or 3D, and if wanted their boxes. They need no images."""
    records, folder = shapes
    found = folder_boxes(folder) if boxed else None
    if records[0].points.shape[1] == 3:
        return np.stack([record.points for record in records]), None
    if records[0].upward:
        beside = ImageFolder(folder)
        if not (found and all(beside.find(record.name) for record in records)):
            return stacked([record.turned_over(1) for record in records]), None
        records = counted(records, False, folder)
    inside = boxed and any(record.box for record in records)
    return stacked(records), boxes_of(records, found) if found or inside else None


def folder_boxes(folder: Path, path: str | Path | None = None) -> Boxes | None:
    """The boxes in ``path``, or else in the folder's boxes.csv. The path "none" means none."""
    if str(path) == "none":
        return None
    path = path or find_boxes(folder)
    return None if path is None else read_boxes(path)


def boxes_of(records: Sequence[Record], boxes: Boxes | None) -> np.ndarray:
    """Each shape's box among these, or without them its own. NaN where it has none."""
    if boxes is None:
        corners = np.array([record.box or [np.nan] * 4 for record in records])
    else:
        chosen = pair_with_boxes([x.name for x in records], stacked(records), *boxes)
        corners = np.where(chosen[:, None] >= 0, boxes.corners[chosen], np.nan)
    if (boxless := np.isnan(corners[:, 0])).any():
        example = records[boxless.argmax()].where
        _log.warning("%d shapes have no box around them, such as %s.", boxless.sum(), example)
    return corners


def specimens_of(names: Sequence[str], records: Sequence[Record]) -> np.ndarray:
    """For each object, its record's index, or -1. Objects in one image are taken in order."""
    index, taken = NameIndex([record.name for record in records]), set()

    def first_free(name: str) -> int:
        row = next((row for row in index.find(name) if row not in taken), -1)
        taken.add(row)
        return row

    return np.array([first_free(name) for name in names])


def _whole_image(record: Record, image: Path) -> bool:
    """True without a box, and for the frame that some tools write where they need one."""
    if record.box is None or max(record.box[:2]) > 2:
        return record.box is None
    return bool((abs(np.subtract(record.box[2:], record.size or image_size(image))) <= 3).all())
