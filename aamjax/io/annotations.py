"""Reading annotations in any format: one file, or a folder of them."""

import collections
import functools
import itertools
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
from aamjax.io.provenance import verified
from aamjax.io.receipts import Receipt
from aamjax.io.records import Record
from aamjax.io.schemes import with_common_names
from aamjax.io.suffixes import OTHER_ANNOTATIONS

_LATER_OBJECT = re.compile(r"(.+)\.object[0-9]+")
_NOT_LABELS = re.compile(
    r"(.*/)?(classes|labels|readme.*|licen[sc]e|train|val|valid|test)\.txt", re.I
)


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
    files = _files_in(path) if path.is_dir() else [path.name]
    unnamed = suffix_of(files[0]) in (*ONE_SHAPE, ".txt")
    whole = path if unnamed or len(files) > 1 else folder / files[0]
    written_for = Receipt.of(whole).images

    reader, records = _Reader(folder, written_for or images, y_up, mistakes), []
    for file in files:
        with mistakes.noted():
            records += reader.records(file)
    records = with_common_names(reader.in_pixels(records), mistakes)
    records = list(map(verified, sidecar.with_statuses(whole, records, unnamed)))
    if written_for and any(record.status for record in records):
        records = [x._replace(image=x.image or written_for / x.name) for x in records]
    return Annotations(records, folder)


class _Reader:
    """Reads a folder's files, and names their images as seen from that folder."""

    def __init__(
        self, folder: Path, images: str | Path | None, y_up: bool | None, mistakes: Mistakes
    ) -> None:
        self._folder, self._images, self._y_up, self._mistakes = folder, images, y_up, mistakes
        self._dataset = functools.cache(yolo.dataset_of)
        self._fractions: dict[str, str] = {}
        """For each record in fractions, by its ``where``: another name that its image may have."""

    def records(self, file: str) -> list[Record]:
        text, stem = text_of(self._folder / file), file.rpartition(".")[0]
        if (read := reader_of(text, self._y_up)) is None:
            found = list(yolo.read(text, self._mistakes, self._dataset(text.path.parent)))
            name = re.sub(r"(^|.*/)labels/", r"\1images/", stem)
            self._fractions |= {record.where: stem for record in found}
            return [record._replace(name=name) for record in found]
        found = list(read(text, self._mistakes))
        if suffix_of(file) == ".asf":
            self._fractions[found[0].where] = found[0].name
        if suffix_of(file) in ONE_SHAPE:
            later = _LATER_OBJECT.fullmatch(stem)
            return [found[0]._replace(name=later[1] if later else stem)]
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


def _files_in(folder: Path) -> list[str]:
    files = collections.defaultdict(list)
    for name in list_files(folder):
        files[suffix_of(name)].append(name)
    if shapes := [name for suffix in ONE_SHAPE for name in files[suffix]]:
        twice, count = collections.Counter(x.rpartition(".")[0] for x in shapes).most_common(1)[0]
        if count > 1:
            raise InputError(f"{folder / twice} has landmarks in two formats. Keep only one.")
        return sorted(shapes, key=_object_order)
    if frames := [x for x in files[".csv"] if deeplabcut.is_labels(x)]:
        return _one_scorers(folder, [x for x in frames if "training-datasets/" not in x] or frames)
    if len(files[".json"]) > 1 and _any_read_by(folder, files[".json"], labelme.read):
        return files[".json"]
    whole = [name for x in (".tps", ".xml", ".json") for name in files[x] if "/" not in name]
    texts = list(itertools.filterfalse(_NOT_LABELS.fullmatch, files[".txt"]))
    labels = [name for name in texts if "/labels/" in f"/{name}"]
    if (labels or len(whole) != 1) and _any_read_by(folder, labels or texts, None):
        return labels or texts
    if len(whole) == 1:
        return whole
    others = whole + files[".csv"] + [x for suffix in OTHER_ANNOTATIONS for x in files[suffix]]
    raise InputError(
        f"{folder} holds no landmarks in .pts, .ljson, .asf, labelme, YOLO or DeepLabCut files. "
        f"Give their folder, or name one file{f', such as {others[0]}' if others else ''}."
    )


def _any_read_by(folder: Path, files: list[str], reader: object) -> bool:
    """Judged by a few of the files, from all over the list."""
    for name in files[:: len(files) // 10 + 1]:
        with Mistakes().noted():
            if reader_of(text := text_of(folder / name)) is reader and text.content.strip():
                return True
    return False


def _one_scorers(folder: Path, files: list[str]) -> list[str]:
    for first, second in itertools.pairwise(files):
        if Path(first).parent == Path(second).parent:
            raise InputError(
                f"{folder / first} and {Path(second).name} label the same frames. Name one file."
            )
    return files


def _object_order(file: str) -> tuple[str, int, str]:
    stem, _, suffix = file.rpartition(".")
    later = _LATER_OBJECT.fullmatch(stem)
    return f"{later[1] if later else stem}.{suffix}", len(stem), stem
