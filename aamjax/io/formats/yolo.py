"""YOLO pose: a file for each image, with classes, boxes and points as fractions of its size."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
lazy import yaml

from aamjax.errors import InputError, Mistakes
from aamjax.io.contents import Contents
from aamjax.io.files import ONE_SHAPE_BYTES, Text, laid_out_as, relative_name
from aamjax.io.records import Record, as_box, as_points
from aamjax.io.tables import parse_number

DESCRIPTION = "data.yaml"
LINE = re.compile(r"\s*[0-9]+(\.0*)?([ \t]+-?([01]|[01]?[.,][0-9]*)([eE]-[0-9]+)?){4}(\s|$)")
"""How a line begins."""

_DECIMALS = 6


class Dataset(NamedTuple):
    """What a data set's YAML file says: (points, numbers for each), classes and points' names."""

    shape: tuple[int, int] | None = None
    classes: dict[int, str] = {}  # noqa: RUF012
    point_names: dict[Any, list[str]] = {}  # noqa: RUF012
    document: dict[str, Any] = {}  # noqa: RUF012
    others: dict[str, Any] = {}  # noqa: RUF012

    @property
    def description(self) -> str:
        return "YOLO's flip_idx" * ("flip_idx" in self.document)


class Datasets:
    """Finds descriptions, looking through each folder once."""

    def __init__(self) -> None:
        self._in = functools.cache(_described_in)

    def of(self, folder: Path) -> Dataset:
        """From the nearest YAML file with ``kpt_shape``, as far up as root/labels/train/day1."""
        places = (folder, *folder.resolve().parents[:3])
        return next(filter(None, map(self._in, places)), Dataset())


def read(text: Text, mistakes: Mistakes, dataset: Dataset) -> Iterator[Record]:
    """The fractions. A v under 0.1 is a missing point."""
    for number, line in enumerate(text.lines(), 1):
        with mistakes.noted():
            where = f"{text.path}, line {number}"
            if cells := line.partition("#")[0].split():
                yield _record([parse_number(cell, where) for cell in cells], dataset, where)


def write(file: TextIO, records: Iterable[Record], contents: Contents) -> None:
    """Ultralytics discards an image with any number outside 0 to 1, so such points are missing."""
    for record in records:
        points = _fractions(record)
        if record.extent:
            low, high = np.clip(np.reshape(record.extent, (2, 2)) / record.size, 0, 1)
            box = [f"{x:.{_DECIMALS}f}" for x in (*(low + high) / 2, *high - low)]
            triples = [
                "0 0 0" if np.isnan(x) else f"{x:.{_DECIMALS}f} {y:.{_DECIMALS}f} 2"
                for x, y in points.tolist()
            ]
            print(_numbers(contents)[record.category], *box, *triples, file=file)


def as_read(record: Record) -> np.ndarray:
    """The points as they will read back."""
    return _fractions(record) * (record.size or 1)


def description(contents: Contents) -> str:
    """The YAML file of a folder of labels."""
    images = relative_name(contents.images, contents.path) if contents.images else "../images"
    classes = dict(sorted((x, name or "object") for name, x in _numbers(contents).items()))
    kept = {
        x: y for x, y in _known(contents).document.items() if x not in ("path", "test", "download")
    }
    document = kept | {"train": images, "val": images, "names": classes}
    if count := contents.shape[0]:
        document["kpt_shape"] = [count, 3]  # type: ignore[assignment]
    if contents.point_names:
        document["kpt_names"] = {x: list(contents.point_names) for x in classes}  # type: ignore[misc]
    return yaml.safe_dump(document, allow_unicode=True, default_flow_style=None, sort_keys=False)


def remarks(contents: Contents) -> Iterator[str]:
    """Where Ultralytics will look."""
    if "labels" not in contents.path.absolute().parts:
        yield "Ultralytics looks for labels in a folder named labels, beside one named images."


def _described_in(folder: Path) -> Dataset | None:
    for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
        if "kpt_shape" in (content := Text(path, ONE_SHAPE_BYTES).content):
            return _dataset(content, path)
    return None


def _known(contents: Contents) -> Dataset:
    """The description that the labels will lie under; or else that of their source."""
    there = Datasets().of(contents.path if contents.path.suffix != ".txt" else contents.path.parent)
    return contents.native if isinstance(contents.native, Dataset) and not there.shape else there


@functools.lru_cache(1)
def _numbers(contents: Contents) -> dict[str, int]:
    """Each category's class. Those that have one keep it."""
    numbers = {"" if name == "object" else name: x for x, name in _known(contents).classes.items()}
    for name in contents.categories:
        if name.isdecimal() and len(name) < 6 and int(name) not in numbers.values():
            numbers.setdefault(name, int(name))
    free = (x for x in itertools.count() if x not in numbers.values())
    for name in contents.categories:
        numbers[name] = numbers[name] if name in numbers else next(free)
    return numbers


def _dataset(content: str, path: Path) -> Dataset:
    try:
        document = yaml.safe_load(content)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}") from error
    with laid_out_as("a YOLO data set", path):
        names, (count, numbers) = document.get("names") or {}, document["kpt_shape"]
        classes = dict(enumerate(names)) if isinstance(names, list) else names
        if not all(isinstance(x, str | int) for x in classes.values()) or numbers not in (2, 3):
            raise ValueError("see its names and kpt_shape")
        points = {
            kind: [str(name) for name in own if isinstance(name, str | int)]
            for kind, own in (document.get("kpt_names") or {}).items()
        }
        return Dataset(
            (int(count), numbers), {int(k): str(x) for k, x in classes.items()}, points, document
        )


def _record(values: list[float], dataset: Dataset, where: str) -> Record:
    if len(values) < 5 or not (values[0] >= 0 and values[0] % 1 == 0):
        raise InputError(f"{where} is not a class and a box, as in YOLO. Correct or remove it.")
    (kind, x, y, width, height), rest = values[:5], values[5:]
    count, numbers = dataset.shape or (len(rest) // 3, 3)
    count *= len(rest) > 1  # A detector's line has no points, but may end with its confidence.
    if not dataset.shape and count:
        flags = not len(rest) % 3 and (len(rest) % 2 or set(rest[2::3]) <= {0, 1, 2})
        if not flags:
            raise InputError(
                f"{where} could be points or an outline. Give its kpt_shape in {DESCRIPTION}."
            )
    if not 0 <= len(rest) - count * numbers <= 2:  # Predictions add a confidence and a track.
        raise InputError(f"{where} does not have the {count} points of kpt_shape. Correct it.")
    rows = np.reshape(rest[: count * numbers], (count, numbers))
    points = as_points(rows[:, :2], where, rows[:, 2] if numbers == 3 else None)
    if (abs(np.append(points, values[1:5]) - 0.5) > 1.5).any():
        raise InputError(f"{where} is not in fractions of the image's size. Correct it.")
    category = dataset.classes.get(int(kind), str(int(kind)))
    names = dataset.point_names.get(int(kind)) or dataset.point_names.get(category) or ()
    return Record(
        "",
        points,
        as_box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, where),
        tuple(names) if len(names) == count else (),
        where=where,
        category="" if category == "object" else category,
        native=dataset if dataset.shape else None,
    )


def _fractions(record: Record) -> np.ndarray:
    if not record.extent:
        return record.points
    if not record.size:
        raise InputError(f"YOLO needs the size of {record.name}. Give its folder with --images.")
    points = (record.points / record.size).round(_DECIMALS)
    return np.where((abs(points - 0.5) <= 0.5).all(1, keepdims=True), points, np.nan)
