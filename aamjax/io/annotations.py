"""Annotations in any format, chosen by suffix: one file, or a folder with a file for each shape."""

import collections
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io import sidecar
from aamjax.io.files import atomic_text, list_files
from aamjax.io.formats import asf, coco, deeplabcut, dlib_xml, landmark_csv, ljson, pts, tps
from aamjax.io.images import image_size
from aamjax.io.names import ImageFolder, find_image, without_suffix
from aamjax.io.records import FAILED, Record

_SPREADSHEETS = {".h5", ".ods", ".xls", ".xlsx"}
_LATER_OBJECT = re.compile(r"(.+)\.object[0-9]+")


class Format(NamedTuple):
    """A format's reader and writer, and what it has room for."""

    suffix: str
    read: Callable[[Path], Iterator[Record]]
    write: Callable[..., None] | None
    one_shape: bool = False
    boxes: bool = False
    depth: bool = False


FORMATS = {
    "csv": Format(".csv", landmark_csv.read, landmark_csv.write, boxes=True, depth=True),
    "pts": Format(".pts", pts.read, pts.write, one_shape=True, depth=True),
    "ljson": Format(".ljson", ljson.read, ljson.write, one_shape=True, depth=True),
    "tps": Format(".tps", tps.read, tps.write, depth=True),
    "dlib": Format(".xml", dlib_xml.read, dlib_xml.write, boxes=True),
    "coco": Format(".json", coco.read, coco.write, boxes=True),
    "deeplabcut": Format(".csv", deeplabcut.read, deeplabcut.write),
    "asf": Format(".asf", asf.read, None, one_shape=True),
}
SUFFIXES = frozenset(each.suffix for each in FORMATS.values())
ONE_SHAPE = frozenset(each.suffix for each in FORMATS.values() if each.one_shape)


class Annotations(NamedTuple):
    """Every record of a file or folder, and the folder that their images' names start from."""

    records: list[Record]
    folder: Path


def format_of(path: Path, name: str | None = None) -> str:
    """The format to write: the one named, or else the suffix's. Any other suffix gets CSV."""
    suffix = path.suffix.lower()
    if name is None:
        labels = path.name.lower().startswith("collecteddata") and suffix == ".csv"
        known = (key for key, each in FORMATS.items() if each.suffix == suffix)
        name = "deeplabcut" if labels else next(known, "csv")
    if name not in FORMATS or FORMATS[name].write is None:
        written = ", ".join(key for key, each in FORMATS.items() if each.write)
        raise InputError(f"{path} cannot be written as {name}. Choose among {written}.")
    if suffix in (SUFFIXES | _SPREADSHEETS) - {FORMATS[name].suffix}:
        raise InputError(f"{path} would be written as {FORMATS[name].suffix}. Give it that suffix.")
    return name


def read_annotations(
    path: str | Path, images: str | Path | None = None, y_up: bool | None = None
) -> Annotations:
    """Read a file, or a folder of .pts, .ljson or .asf files, with nothing left out.

    Args:
        path: A folder without such files may instead hold one TPS, XML or JSON file.
        images: Where the images of .asf files are, if they are not beside them.
        y_up: Whether a CSV file counts y from the bottom edge. ml-morph's does.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of landmark files, or one file.")
    folder = path if path.is_dir() else path.parent
    files = _files_in(path) if path.is_dir() else [path.name]
    folders = [ImageFolder(Path(each)) for each in (folder, images) if each]
    records, mistakes = [], Mistakes()
    for file in files:
        with mistakes.noted():
            records += _read(folder, file, folders, y_up)
    mistakes.check()
    whole = path if Path(files[0]).suffix.lower() in ONE_SHAPE else folder / files[0]
    return Annotations(sidecar.with_statuses(whole, records), folder)


def write_annotations(
    path: str | Path,
    records: Iterable[Record],
    format: str | None = None,
    columns: set[str] | None = None,
) -> None:
    """Write records, whose y must already count as the format does. See `convert`.

    Where the format has no room for a status, a failed fit is written as missing points, and
    statuses go in NAME.status.csv. Several shapes in .pts or LJSON make ``path`` a folder.

    Args:
        path: The file, which is replaced if it exists.
        records: It is gone through more than once.
        format: A key of `FORMATS`. By default, the suffix decides.
        columns: The optional fields that any record fills. Without it, that is found out.
    """
    path, name = Path(path), format_of(Path(path), format)
    chosen = FORMATS[name]
    columns = landmark_csv.optional_columns(records) if columns is None else columns
    assert chosen.write is not None
    if name == "csv":
        with atomic_text(path) as file:
            chosen.write(file, records, columns)
        return
    sound = map(_sound, records)
    if not chosen.one_shape:
        with atomic_text(path) as file:
            chosen.write(
                file, _with_ids(sound, {x.id for x in records}) if name == "tps" else sound
            )
    else:
        stems = _shape_file_stems([record.name for record in records])
        alone = len(stems) == 1 and path.suffix and not path.is_dir()
        if not alone and path.is_file():
            path.unlink()
        for record, stem in zip(sound, stems, strict=True):
            target = path if alone else path / f"{stem}{chosen.suffix}"
            with atomic_text(target, durable=bool(alone)) as file:
                chosen.write(file, [record])
    if "status" in columns:
        whole = (x._replace(points=x.points.round()) for x in map(_sound, records))
        sidecar.write(path, records, whole if name == "dlib" else map(_sound, records))


def _sound(record: Record) -> Record:
    return record._replace(points=record.points * np.nan) if record.status in FAILED else record


def _with_ids(records: Iterable[Record], taken: set[str]) -> Iterator[Record]:
    free = (text for text in map(str, itertools.count()) if text not in taken)
    return (record._replace(id=record.id or next(free)) for record in records)


def _shape_file_stems(images: list[str]) -> list[str]:
    """Where each object's file lies in a folder: as its image does, but never outside."""
    paths = {name: PurePosixPath(name).parts for name in images}
    if any(".." in x or x[:1] == ("/",) or ":" in "".join(x[:1]) for x in paths.values()):
        levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
        shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
        paths = {name: parts[shared:] for name, parts in paths.items()}
    whole = {
        name: "/".join(filter(None, (x.strip("./:") for x in parts)))
        for name, parts in paths.items()
    }
    owners = collections.Counter(without_suffix(name).casefold() for name in whole.values())
    seen: collections.Counter[str] = collections.Counter()
    stems = []
    for name in map(whole.__getitem__, images):
        stem = without_suffix(name) if owners[without_suffix(name).casefold()] == 1 else name
        seen[stem.casefold()] += 1
        stems.append(
            (stem or "shape") + f".object{seen[stem.casefold()]}" * (seen[stem.casefold()] > 1)
        )
    return stems


def _files_in(folder: Path) -> list[str]:
    if files := list_files(folder, ONE_SHAPE):
        kinds = collections.Counter(Path(name).suffix.lower() for name in files)
        owners = collections.Counter(name.rpartition(".")[0] for name in files)
        if len(kinds) > 1 and (twice := owners.most_common(1)[0])[1] > 1:
            raise InputError(f"{folder / twice[0]} has landmarks in two formats. Keep only one.")
        return sorted(files, key=_object_order)
    whole = [x.name for x in sorted(folder.iterdir()) if x.name[0] != "." and x.is_file()]
    whole = [name for name in whole if Path(name).suffix.lower() in (".tps", ".xml", ".json")]
    if len(whole) != 1:
        raise InputError(
            f"{folder} holds no landmarks in .pts, .ljson or .asf files. Give the folder that has "
            f"them, or name one annotation file{f', such as {whole[0]}' if whole else ''}."
        )
    return whole


def _object_order(file: str) -> tuple[str, int, str]:
    stem, _, suffix = file.rpartition(".")
    later = _LATER_OBJECT.fullmatch(stem)
    return f"{later[1] if later else stem}.{suffix}", len(stem), stem


def _read(folder: Path, file: str, images: list[ImageFolder], y_up: bool | None) -> list[Record]:
    path, suffix = folder / file, Path(file).suffix.lower()
    chosen = next((each for each in FORMATS.values() if each.suffix == suffix), FORMATS["csv"])
    if chosen is FORMATS["csv"]:
        return list(
            deeplabcut.read(path) if deeplabcut.find(path) else landmark_csv.read(path, y_up)
        )
    if not chosen.one_shape:
        return list(chosen.read(path))
    (record,), stem = chosen.read(path), file.rpartition(".")[0]
    if chosen is not FORMATS["asf"]:
        later = _LATER_OBJECT.fullmatch(stem)
        return [record._replace(name=later[1] if later else stem)]
    if not (found := find_image(images, stem) or find_image(images, record.name)):
        raise InputError(f"{path} holds fractions of its image's size. Put that image beside it.")
    size = image_size(Path(*found))
    # Fractions start at the picture's edge, which is half a pixel before the first centre.
    return [record._replace(name=found[1], points=record.points * size - 0.5, size=size)]
