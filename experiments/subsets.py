"""Choosing among labelled objects, and folders of them. Importing this defines no flag."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

import aamjax
from aamjax import Labelled

EVERY_SET = "snails,mice,lips,spines,runners,faces,lungs,skulls,wings,imm"

_SPLITS = ("prior", "train", "test")
_PRIOR = 20


def rows_of(data: Labelled, rows: np.ndarray) -> Labelled:
    """Some of the objects."""
    boxes = None if data.boxes is None else data.boxes[rows]
    return Labelled([data.images[row] for row in rows.tolist()], data.shapes[rows], boxes)


def some(data: Labelled, count: int, seed: int = 0) -> Labelled:
    """Up to so many of the objects, drawn at random. A smaller draw lies within a larger one."""
    return rows_of(data, np.sort(np.random.default_rng(seed).permutation(len(data.shapes))[:count]))


def joined(*parts: Labelled) -> Labelled:
    """Several sets as one."""
    boxes = [part.boxes for part in parts if part.boxes is not None]
    return Labelled(
        [image for part in parts for image in part.images],
        np.concatenate([part.shapes for part in parts]),
        np.concatenate(boxes) if len(boxes) == len(parts) else None,
    )


def chosen(data: Labelled, count: int) -> Labelled:
    """The first ``count`` objects, starting over when they run out."""
    return rows_of(data, np.resize(np.arange(len(data.shapes)), count))


def splits(data: str | None, scratch: Path, counts: Sequence[int], seed: int) -> Path:
    """A folder with prior, train and test: ``data``, or else generated ones of these sizes."""
    if data is not None:
        return Path(data).resolve()
    for offset, (name, count) in enumerate(zip(_SPLITS, counts, strict=True)):
        write_folder(scratch / name, aamjax.synthetic.generate(count, seed=seed + offset))
    return scratch


@contextmanager
def named_sets(
    data: str | None, names: Sequence[str], counts: Sequence[int], seed: int
) -> Iterator[dict[str, Path]]:
    """Those folders in ``data``; or without it, one of generated fish, until the block ends."""
    with tempfile.TemporaryDirectory() as scratch:
        top = splits(data, Path(scratch), counts, len(_SPLITS) * seed)
        yield {x: top / x for x in names} if data else {"fish": top}


def read_splits(folder: Path) -> list[Labelled]:
    """Its prior, train and test."""
    return [aamjax.read_labelled(folder / name) for name in _SPLITS]


def parts_of(folder: Path) -> list[Labelled]:
    """Prior, train and test. An unsplit folder gives its first 20, and the rest in halves."""
    if (folder / "prior").is_dir():
        return read_splits(folder)
    every = aamjax.read_labelled(folder)
    rows = np.arange(len(every.images))
    return [rows_of(every, x) for x in (rows[:_PRIOR], *np.array_split(rows[_PRIOR:], 2))]


def write_folder(folder: Path, data: Labelled) -> None:
    """Images with their .pts files and boxes.csv. Images that are files already are linked."""
    folder.mkdir(parents=True, exist_ok=True)
    names = []
    for index, (image, shape) in enumerate(zip(data.images, data.shapes, strict=True)):
        if isinstance(image, np.ndarray):
            names.append(f"{index:05}.jpg")
            Image.fromarray(image).save(folder / names[-1], quality=92)
        else:
            names.append(f"{index:05}{Path(image).suffix}")
            (folder / names[-1]).symlink_to(Path(image).resolve())
        np.savetxt(folder / f"{index:05}.pts", shape + 1, "%.4f")
    if data.boxes is not None:
        aamjax.write_boxes(folder / "boxes.csv", names, data.boxes)
