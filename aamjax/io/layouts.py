"""Which of a folder's files are its annotations."""

import collections
import itertools
import re
from pathlib import Path

from aamjax.errors import InputError, Mistakes
from aamjax.io.files import suffix_of
from aamjax.io.formats import deeplabcut, labelme
from aamjax.io.formats.catalogue import ONE_SHAPE, reader_of, text_of
from aamjax.io.suffixes import OTHER_ANNOTATIONS

_LATER_OBJECT = re.compile(r"(.+)\.object[0-9]+")
_LISTS = re.compile(r"(.*/)?(classes|labels|readme.*|licen[sc]e|train|val|valid|test)\.txt", re.I)


def image_stem(file: str) -> str:
    """The image that a file of one image's shapes is named after."""
    later = _LATER_OBJECT.fullmatch(stem := file.rpartition(".")[0])
    return later[1] if later else stem


def annotation_files(folder: Path, names: list[str], mistakes: Mistakes) -> list[str]:
    """Among the folder's files, those of one kind. Labels of another kind are noted."""
    files = collections.defaultdict(list)
    for name in names:
        files[suffix_of(name)].append(name)
    if shapes := [name for suffix in ONE_SHAPE for name in files[suffix]]:
        twice, count = collections.Counter(x.rpartition(".")[0] for x in shapes).most_common(1)[0]
        if count > 1:
            raise InputError(f"{folder / twice} has landmarks in two formats. Keep only one.")
        if _any_read_by(folder, files[".json"], labelme.read):
            mistakes.add(f"{folder}: the labelme files, since it has {shapes[0]}. Keep one kind.")
        return sorted(shapes, key=_object_order)
    if frames := [x for x in files[".csv"] if deeplabcut.is_labels(x)]:
        for name in {f"{x[:-3]}.csv" for x in files[".h5"]} - set(frames):
            if deeplabcut.is_labels(name) and "training-datasets/" not in name:
                mistakes.add(f"{folder / name[:-4]}.h5 is HDF5, and has no CSV beside it.")
        return _one_scorers(folder, [x for x in frames if "training-datasets/" not in x] or frames)
    if len(files[".json"]) > 1 and _any_read_by(folder, files[".json"], labelme.read):
        return files[".json"]
    whole = [name for x in (".tps", ".xml", ".json") for name in files[x] if "/" not in name]
    texts = [x for x in files[".txt"] if not _LISTS.fullmatch(x) or _any_read_by(folder, [x], None)]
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
    return f"{image_stem(file)}{suffix_of(file)}", len(file), file
