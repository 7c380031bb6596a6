"""Reading annotations in any format: one file, or a folder of them."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from aamjax.errors import InputError, Mistakes
from aamjax.io import sidecar
from aamjax.io.files import list_files, suffix_of
from aamjax.io.folders import Finder
from aamjax.io.formats import deeplabcut, labelme, yolo
from aamjax.io.formats.catalogue import ONE_SHAPE, reader_of, text_of
from aamjax.io.images import image_size
from aamjax.io.layouts import annotation_files, image_stem
from aamjax.io.provenance import verified
from aamjax.io.receipts import Receipt
from aamjax.io.records import Record
from aamjax.io.schemes import with_common_names


class Annotations(NamedTuple):
    """Every record of a file or folder, and the folder that their images' names start from."""

    records: list[Record]
    folder: Path


def read_annotations(
    path: str | Path, images: str | Path | None = None, y_up: bool | None = None
) -> Annotations:
    """Read every record, in its format's own coordinates. Those that cannot be read are named.

    Args:
        path: A file; a folder with a file for each image; a DeepLabCut project or YOLO data set;
            or a folder with a single TPS, XML or JSON file.
        images: Where the images of .asf and YOLO files are, if they are not beside them.
        y_up: Whether a CSV file counts y from the bottom edge. ml-morph's does.
    """
    mistakes = Mistakes()
    found = read_noting(Path(path), mistakes, images, y_up)
    mistakes.left_out(len(found.records))
    return found


def read_noting(
    path: Path, mistakes: Mistakes, images: str | Path | None = None, y_up: bool | None = None
) -> Annotations:
    """`read_annotations`, which notes what it leaves out in place of saying it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of landmark files, or one file.")
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():  # It stands for its project.
        path = path.parent
    folder = path if path.is_dir() else path.parent
    listed = list_files(path) if path.is_dir() else []
    files = annotation_files(path, listed, mistakes) if path.is_dir() else [path.name]
    unnamed = suffix_of(files[0]) in (*ONE_SHAPE, ".txt")
    whole = path if unnamed or len(files) > 1 else folder / files[0]
    below = [path / name for name in listed if name.endswith(sidecar.SUFFIX)]

    def read(images: str | Path | None, noted: Mistakes) -> list[Record]:
        reader, records = _Reader(folder, images, y_up, noted), []
        for file in files:
            with noted.noted():
                records += reader.records(file, alone=len(files) == 1)
        records = with_common_names(reader.in_pixels(records), noted)
        return sidecar.with_statuses(whole, records, unnamed, below)

    # A receipt names the images of what aamjax wrote, but another file may have taken its place.
    receipt, noted = Receipt.of(whole), Mistakes()
    if (fitted := receipt.images) and receipt.speaks_of(records := read(fitted, noted)):
        records = [x._replace(image=x.image or fitted / x.name) for x in records]
        mistakes.add("\n".join(noted))
    else:
        records = read(images, mistakes)
    return Annotations(list(map(verified, records)), folder)


class _Reader:
    """Reads a folder's files, and names their images as seen from that folder."""

    def __init__(
        self, folder: Path, images: str | Path | None, y_up: bool | None, mistakes: Mistakes
    ) -> None:
        self._folder, self._images, self._y_up, self._mistakes = folder, images, y_up, mistakes
        self._dataset = yolo.Datasets()
        self._fractions: dict[str, str] = {}
        """For each record in fractions, by its ``where``: another name that its image may have."""

    def records(self, file: str, alone: bool) -> list[Record]:
        text, stem = text_of(self._folder / file), file.rpartition(".")[0]
        if (read := reader_of(text, self._y_up)) is None:
            found = list(yolo.read(text, self._mistakes, self._dataset.of(text.path.parent)))
            name = re.sub(r"(^|.*/)labels/", r"\1images/", stem)
            self._fractions |= {record.where: stem for record in found}
            return [record._replace(name=name) for record in found]
        if suffix_of(file) == ".json" and read is not labelme.read and not alone:
            raise InputError(f"{text.path} is not labelme's, as the other files are.")
        found = list(read(text, self._mistakes))
        if suffix_of(file) == ".asf":
            self._fractions[found[0].where] = found[0].name
        if suffix_of(file) in ONE_SHAPE:
            return [found[0]._replace(name=image_stem(file))]
        if read is labelme.read or (deeplabcut.is_labels(file) and "/" in file):
            return [x._replace(name=self._beside(file, x.name or Path(stem).name)) for x in found]
        return found

    def in_pixels(self, records: list[Record]) -> list[Record]:
        if not self._fractions:
            return records
        finder, size_of = Finder(self._folder, self._images), functools.cache(image_size)
        found = finder.find_all(record.name for record in records)
        lost = (x for x in records if isinstance(found[x.name], InputError))
        spare = finder.find_all(self._fractions.get(record.where, "") for record in lost)

        def scaled(record: Record) -> Iterator[Record]:
            with self._mistakes.noted():
                image = found[record.name]
                if not isinstance(image, Path):
                    record = record._replace(name=self._fractions[record.where])
                    if not isinstance(image := spare[record.name], Path):
                        raise InputError(f"{record.where} is in fractions of a size, but {image}")
                size, parent = size_of(image), record.name.rpartition("/")[0]
                # IMM's fractions start at the picture's edge, half a pixel before the first centre.
                yield record._replace(
                    name=f"{parent}/{image.name}".removeprefix("/"),
                    points=record.points * size - (0 if record.box else 0.5),
                    box=record.box
                    and tuple(x * y for x, y in zip(record.box, size * 2, strict=True)),
                    size=size,
                    image=image,
                )

        return [y for x in records for y in (scaled(x) if x.where in self._fractions else [x])]

    def _beside(self, file: str, name: str) -> str:
        """These files lie with their images, whatever folders they had when they were made."""
        parent = file.removesuffix(Path(file).name)
        near = parent + name.rpartition("/")[2]
        moved = (self._folder / near).is_file() and not (self._folder / parent / name).is_file()
        if deeplabcut.FRAME.fullmatch(name):
            return near if moved and not name.endswith(near) else name
        return near if moved else name if re.match(r"/|\w:", name) else parent + name
