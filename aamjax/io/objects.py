"""The objects in a folder of images or in a video: one for each box, shape or picture."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.boxes import box_records, find_boxes
from aamjax.io.coordinates import geometry_if_readable, to_upright
from aamjax.io.folders import ImageFolder
from aamjax.io.images import image_geometry
from aamjax.io.names import stem_of
from aamjax.io.records import Record
from aamjax.io.suffixes import VIDEOS
from aamjax.io.video import Video, read_video

_log = logging.getLogger("aamjax")


class Objects(NamedTuple):
    """For each object: its image's name and path, and its box, if there are boxes.

    In a video, each has the video's name, and ``images`` holds its frame.
    """

    names: list[str]
    images: Sequence[Any]
    boxes: np.ndarray | None

    def chosen(self, rows: Sequence[int]) -> "Objects":
        """These of the objects, in this order."""
        boxes, images = None if self.boxes is None else self.boxes[list(rows)], self.images
        some = images.chosen(rows) if isinstance(images, Video) else [images[x] for x in rows]
        return Objects([self.names[x] for x in rows], some, boxes)

    def record(self, row: int) -> Record:
        """What says which image one of them is in."""
        if isinstance(self.images, Video):
            return Record(self.names[row], frame=self.images.frames[row])
        return Record(self.names[row], image=self.images[row])


class Pictures:
    """A folder's images, or a video's frames."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.video = read_video(path, colour=True) if is_video(self.path) else None
        self.folder = ImageFolder(self.path.parent if self.video else self.path)
        if not self.video:
            self.folder.report_unread()

    def every(self) -> Objects:
        """One object for each."""
        if self.video:
            return Objects([self.path.name] * len(self.video), self.video, None)
        names = list(self.folder.index.names)
        return Objects(names, [self.path / name for name in names], None)

    def boxed(
        self, boxes: str | Path | None, category: str | None = None, quiet: bool = False
    ) -> tuple[Objects, list[Record]]:
        """One object for each box, and the boxes' records; or without boxes, `every`."""
        path = find_boxes(self.folder.path, boxes)
        records = box_records(path, self.folder.path, category) if path else []
        if self.video and not boxes:  # Those beside a video may be any other pictures'.
            records = [
                record for record in records if stem_of(record.name) == stem_of(self.path.name)
            ]
        if not records:
            return self.every(), []
        objects, records = self.named(records, "box", quiet)
        return objects._replace(boxes=np.array([record.box for record in records])), records

    def named(
        self, records: Sequence[Record], source: str, quiet: bool
    ) -> tuple[Objects, list[Record]]:
        """The objects that records name, and each one's record. Unnamed images are reported."""
        if self.video:
            return self._in_video(self.video, records, source)
        present, found = self.every().names, self.folder.locate(x.picture for x in records)
        if not any(found.values()):
            raise InputError(
                f"No {source} names an image in {self.path}: the first names {records[0].picture}. "
                "Names must be relative to that folder."
            )
        if not quiet and (unnamed := set(present).difference(found.values())):
            example = self.path / min(unnamed)
            _log.warning(
                "%d images have no %s and are left out, such as %s.", len(unnamed), source, example
            )
        paths = {name: self.path / (actual or name) for name, actual in found.items()}
        names = [found[record.picture] or record.picture for record in records]
        return Objects(names, [paths[record.picture] for record in records], None), list(records)

    def shown(
        self, records: Sequence[Record], source: str, quiet: bool
    ) -> tuple[Objects, list[Record]]:
        """`named`, with the records in the upright pixels of these pictures and no namesakes'."""
        objects, records = self.named(records, source, quiet)
        frame = self.video and image_geometry(self.video[0])
        rows, kept, mistakes = [], [], Mistakes()
        for row, record in enumerate(records):
            record = record._replace(image=objects.record(row).image or self.path)
            with mistakes.noted():
                counted = record.upward or record.stored or record.size
                geometry = (frame or geometry_if_readable(record)) if counted else None
                kept.append(to_upright(record, geometry) if geometry else record)
                rows.append(row)
        mistakes.left_out(len(rows))
        return objects.chosen(rows), kept

    def _in_video(
        self, video: Video, records: Sequence[Record], source: str
    ) -> tuple[Objects, list[Record]]:
        """In the order of the frames, since a video is read forwards."""
        own = stem_of(self.path.name).rpartition(".")[0]
        numbered = re.compile(rf"(?:({re.escape(own)}_)|frame\D?|img)?([0-9]{{1,9}})")
        rows = []
        for record in records:
            if stem_of(record.name) == stem_of(self.path.name):
                rows += [
                    (x, record) for x in (video.frames if record.frame is None else [record.frame])
                ]
            elif (match := numbered.fullmatch(stem_of(record.name))) and (
                match[1] or Path(record.name).parent.name.casefold() in ("", own)
            ):
                rows.append((int(match[2]), record))
        if not rows:
            raise InputError(
                f"No {source} is of {self.path}: the first names {records[0].name}. Give the "
                "video's name as the image, and any frame's number, from 0, as frame."
            )
        frames, chosen = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
        if frames[-1] >= len(video):
            raise InputError(f"{chosen[-1].where}: {self.path} has frames 0 to {len(video) - 1}.")
        return Objects([self.path.name] * len(rows), video.chosen(frames), None), list(chosen)


def read_objects(
    folder: str | Path,
    boxes: str | Path | None = None,
    quiet: bool = False,
    category: str | None = None,
) -> Objects:
    """The objects in a folder and its subfolders, or a video: one for each box, or else each image.

    ``boxes`` defaults to the folder's boxes.csv, and ``category`` chooses among their classes. No
    landmark file is read. Images without a box are logged, unless ``quiet``.
    """
    return Pictures(folder).boxed(boxes, category, quiet)[0]


def is_video(path: Path) -> bool:
    """By its suffix."""
    return path.suffix.lower() in VIDEOS and not path.is_dir()
